"""Judges: models that are trained in every fold, again and again on fewer features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from featsieve.adapters.model import Model
from featsieve.adapters.torch_model import TorchModel
from featsieve.data.batches import Batch, Features
from featsieve.data.dataset import Dataset
from featsieve.data.encoding import Encoded, Encoder
from featsieve.data.folds import Fold
from featsieve.learners.trees import Trees
from featsieve.learners.workers import Workers
from featsieve.nn.fold_networks import FoldNetworks
from featsieve.nn.gates import gate_price

FIRST_STEPS = 240
LATER_STEPS = 36


class FoldData:
    """The columns that one fold starts with, and the encoder learned from its training rows."""

    def __init__(self, dataset: Dataset, fold: Fold, features: np.ndarray) -> None:
        self.fold = fold
        self.columns = dataset.columns_of(features)
        table = dataset.table
        if len(self.columns) < len(table.names):
            table = table.take(columns=self.columns)
        self.table = replace(table, values=table.dense())
        self.feature_of_column = dataset.feature_of_column[self.columns]
        self.encoder = Encoder(self.table, fold.train)

    def owners(self, encoded: Encoded) -> np.ndarray:
        """The feature at each encoded position."""
        return self.feature_of_column[encoded.owner]


@dataclass(frozen=True, eq=False)
class FoldFit:
    """One judge in one fold at one size."""

    model: Model
    held_out: Batch
    predictions: np.ndarray
    columns: np.ndarray  # The fold's column at each input position,
    owners: np.ndarray  # and that column's feature.
    worth: np.ndarray  # Of each position, from the fold's training rows alone.
    encode: Callable[[np.ndarray], np.ndarray]  # From the fold's raw columns to inputs.

    @classmethod
    def of(
        cls,
        model: Model,
        held_out: np.ndarray,
        data: FoldData,
        columns: np.ndarray,
        worth: np.ndarray,
        encode: Callable[[np.ndarray], Encoded],
        positions: np.ndarray,
    ) -> "FoldFit":
        batch = Batch.encoded(held_out, data.table.padding)

        def inputs(raw: np.ndarray) -> np.ndarray:
            return encode(raw).values[:, positions]

        own = columns[positions]
        for date in np.flatnonzero([name in data.table.dates for name in data.table.names]):
            # Each cycle of a date fits some noise, which must not add up to a signal.
            is_lesser = (own == date) & (worth < worth[own == date].max(initial=0))
            worth = np.where(is_lesser, 0, worth)
        owners = data.feature_of_column[own]
        return cls(model, batch, model.predict_all(batch), own, owners, worth, inputs)

    def positions(self, features: np.ndarray) -> Features:
        return [np.flatnonzero(self.owners == feature) for feature in features]


class Learner(ABC):
    @abstractmethod
    def start(self, active: Sequence[np.ndarray], workers: Workers) -> Callable[[], list[FoldFit]]:
        """Begin fitting each fold on its active features. The result waits for them all."""


def price_share(dataset: Dataset) -> float:
    """A rare class leaves few nats to pay for gates with, so their price follows its entropy."""
    if dataset.target.task != "binary":
        return 1.0
    share = np.clip(dataset.guess(dataset.folds[0])[0], 1e-3, 1 - 1e-3)
    return float(-share * np.log2(share) - (1 - share) * np.log2(1 - share))


class NetworkLearner(Learner):
    """Gated networks, fine-tuned from one size to the next. Worth is gate information."""

    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[FoldData],
        device: torch.device,
        steps: int = FIRST_STEPS,
    ) -> None:
        self._folds, self._device = folds, device
        encoded = [data.encoder.for_network(data.table.values) for data in folds]
        self._owners = [data.owners(e) for data, e in zip(folds, encoded, strict=True)]
        self._columns = [e.owner for e in encoded]
        self._positions = [np.arange(len(owners)) for owners in self._owners]
        self._networks = FoldNetworks(
            [e.values for e in encoded],
            dataset.truth,
            dataset.target.task,
            [data.fold for data in folds],
            dataset.rows.weights,
            dataset.rng(1),
            device,
        )
        # More rows can pay for more steps.
        self._effort = float(np.clip((len(folds[0].fold.train) / 1500) ** 0.4, 0.5, 2.5))
        self._steps = steps
        self._price_share = price_share(dataset)

    def start(self, active: Sequence[np.ndarray], workers: Workers) -> Callable[[], list[FoldFit]]:
        return workers.here(partial(self.fit, active))

    def fit(self, active: Sequence[np.ndarray]) -> list[FoldFit]:
        kept = [
            np.flatnonzero(np.isin(owners[positions], features))
            for owners, positions, features in zip(
                self._owners, self._positions, active, strict=True
            )
        ]
        self._positions = [old[new] for old, new in zip(self._positions, kept, strict=True)]
        self._networks.keep(kept)
        price = self._price_share * gate_price(len(active[0]))
        self._networks.train(round(self._steps * self._effort), price)
        self._steps = LATER_STEPS
        return [
            FoldFit.of(
                TorchModel(self._networks.frozen(k), self._device),
                self._networks.inputs(k, data.fold.test),
                data,
                self._columns[k],
                self._networks.information(k),
                data.encoder.for_network,
                self._positions[k],
            )
            for k, data in enumerate(self._folds)
        ]


class FoldByFoldLearner(Learner):
    """A judge that starts afresh in each fold and at each size."""

    def __init__(self, dataset: Dataset, folds: Sequence[FoldData]) -> None:
        self._dataset = dataset.without_table()
        self._folds = folds
        self._encoded = [self._encoding(data.encoder)(data.table.values) for data in folds]

    @abstractmethod
    def _encoding(self, encoder: Encoder) -> Callable[[np.ndarray], Encoded]: ...

    @abstractmethod
    def _trainer(self, k: int) -> Callable[[Encoded], tuple[Model, np.ndarray]]:
        """Gives fold k's model and the worth of each position. It may run on another machine."""

    def start(self, active: Sequence[np.ndarray], workers: Workers) -> Callable[[], list[FoldFit]]:
        positions, jobs = [], []
        for k, (data, encoded) in enumerate(zip(self._folds, self._encoded, strict=True)):
            owners = data.owners(encoded)
            positions.append(at := np.flatnonzero(np.isin(owners, active[k])))
            inputs = Encoded(encoded.values[:, at], owners[at], encoded.is_category[at])
            jobs.append(partial(self._trainer(k), inputs))
        trained = workers.anywhere(jobs)

        def finish() -> list[FoldFit]:
            return [
                FoldFit.of(
                    model,
                    e.values[data.fold.test][:, at],
                    data,
                    e.owner,
                    worth,
                    self._encoding(data.encoder),
                    at,
                )
                for (model, worth), data, e, at in zip(
                    trained(), self._folds, self._encoded, positions, strict=True
                )
            ]

        return finish


class TreeLearner(FoldByFoldLearner):
    """A small LightGBM. Worth is the square root of gain."""

    def _encoding(self, encoder: Encoder) -> Callable[[np.ndarray], Encoded]:
        return encoder.for_trees

    def _trainer(self, k: int) -> Callable[[Encoded], tuple[Model, np.ndarray]]:
        return partial(_train_trees, self._dataset, k)


def _train_trees(dataset: Dataset, k: int, inputs: Encoded) -> tuple[Model, np.ndarray]:
    trees = Trees.of_dataset(dataset, dataset.folds[k].train, inputs, dataset.seed + k)
    return trees, np.sqrt(trees.gain)
