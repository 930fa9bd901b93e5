"""The two flexible default learners: a gated network, and boosted trees."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from featsieve.adapters.model import Model
from featsieve.adapters.torch_model import TorchModel
from featsieve.data.axes import FeatureIndex, PositionIndex
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import Encoded
from featsieve.learners.base import Encode, FoldByFoldLearner, FoldData, FoldFit, Learner
from featsieve.learners.trees import Trees
from featsieve.nn.gated import FoldNetworks, default_kl_weight
from featsieve.nn.hardware import Workers

FIRST_STEPS = 240
LATER_STEPS = 36
# A network that began among so many features has learned much noise, and misses interactions. It is
# started afresh once few are left.
MANY_FEATURES, FEW_FEATURES = 128, 32


def kl_weight_scale(dataset: Dataset) -> float:
    """With a rare class the whole loss is small, so the gates' penalty follows its entropy."""
    if not dataset.target.is_binary:
        return 1.0
    share = np.clip(dataset.y_encoded[dataset.folds[0].train].mean(), 1e-3, 1 - 1e-3)
    return float(-share * np.log2(share) - (1 - share) * np.log2(1 - share))


class NetworkLearner(Learner):
    """Each size is fine-tuned from the next larger one. Importance is gate information."""

    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[FoldData],
        device: torch.device,
        steps: int = FIRST_STEPS,
    ) -> None:
        self._folds, self._device, self._first_steps = folds, device, steps
        encoded = [data.for_network(None) for data in folds]
        self._held_out = [
            replace(one, values=one.values[data.fold.test])
            for data, one in zip(folds, encoded, strict=True)
        ]
        networks = FoldNetworks(
            [one.values for one in encoded],
            dataset.y_encoded,
            dataset.objective,
            [data.fold for data in folds],
            dataset.rows.weights,
            dataset.rng(Stream.NETWORK),
            device,
        )
        self._untrained = (networks, [np.arange(len(one.owner)) for one in encoded])
        self._trained: dict[int, tuple[FoldNetworks, list[np.ndarray], Sequence[FeatureIndex]]] = {}
        # More rows can pay for more steps.
        self._effort = float(np.clip((len(folds[0].fold.train) / 1500) ** 0.4, 0.5, 2.5))
        self._kl_weight_scale = kl_weight_scale(dataset)

    def start(
        self, active: Sequence[FeatureIndex], workers: Workers
    ) -> Callable[[], list[FoldFit]]:
        return workers.here(partial(self.fit, active))

    def fit(self, active: Sequence[FeatureIndex]) -> list[FoldFit]:
        size = max(map(len, active))
        larger = [
            other
            for other, (_, _, held) in self._trained.items()
            if other > size and all(np.isin(*pair).all() for pair in zip(active, held, strict=True))
        ]
        is_near = bool(larger) and size >= 0.45 * min(larger) and size not in self._trained
        if is_near and size <= FEW_FEATURES < min(larger) and max(larger) > MANY_FEATURES:
            larger = []
        networks, positions = self._trained[min(larger)][:2] if larger else self._untrained
        kept = [
            np.flatnonzero(np.isin(data.feature_of_column[encoded.owner[at]], features))
            for data, encoded, at, features in zip(
                self._folds, self._held_out, positions, active, strict=True
            )
        ]
        networks = networks.narrowed(kept)
        positions = [old[new] for old, new in zip(positions, kept, strict=True)]
        # The first size ends like the later ones, or its training alone would set it apart.
        rounds = [self._first_steps, LATER_STEPS]
        if larger:  # A set that was bought may have lost most of what its network leaned on.
            rounds = [LATER_STEPS * (1 if is_near or min(larger) == size + 1 else 3)]
        for steps in rounds:
            networks.train(
                round(steps * self._effort), self._kl_weight_scale * default_kl_weight(size)
            )
        self._trained.setdefault(size, (networks, positions, active))
        return [
            FoldFit.of(
                TorchModel(networks.frozen(k), self._device, link=networks.links[k]),
                networks.information(k),
                data,
                data.for_network,
                self._held_out[k],
                positions[k],
            )
            for k, data in enumerate(self._folds)
        ]


class TreeLearner(FoldByFoldLearner):
    """A small LightGBM. Importance is the square root of gain."""

    def encoding(self, data: FoldData) -> Encode:
        return data.for_trees

    def trainer(self, k: int, positions: PositionIndex) -> Callable[[], tuple[Model, np.ndarray]]:
        return partial(_train_trees, self.dataset, k, self.encoded[k].take(positions))


def _train_trees(dataset: Dataset, k: int, inputs: Encoded) -> tuple[Model, np.ndarray]:
    trees = Trees.of_dataset(dataset, dataset.folds[k].train, inputs, dataset.seed + k)
    return trees, np.sqrt(trees.gain)
