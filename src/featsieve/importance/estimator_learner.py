"""The user's kind of model as a learner."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from featsieve.adapters.model import Model
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import Encoded
from featsieve.importance.engine import PermutationPlan, loss_increase
from featsieve.learners.base import Encode, FoldByFoldLearner, FoldData
from featsieve.learners.estimators import (
    Schedule,
    fit_estimator,
    fit_module,
    inner_split,
    is_scikit_learn,
)
from featsieve.stats.scoring import row_loss

RANKING_ROWS = 500
MOST_REPEATS = 5


class EstimatorLearner(FoldByFoldLearner):
    """Importance is what shuffling costs on a held-back part of the fold's training rows."""

    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[FoldData],
        estimator: Any,
        feature_axis: int | None,
        device: torch.device,
    ) -> None:
        self._estimator = estimator
        self._axis = feature_axis or 1
        self._device = device
        self._is_scikit_learn = is_scikit_learn(estimator)
        super().__init__(dataset, folds)

    def encoding(self, data: FoldData) -> Encode:
        encode = partial(data.encoder.for_network, scaled=not self._is_scikit_learn)
        return lambda raw: encode(data.table.values if raw is None else raw)

    def trainer(self, k: int, positions: np.ndarray) -> Callable[[], tuple[Model, np.ndarray]]:
        inputs = self.encoded[k].take(positions)
        inputs = replace(inputs, owner=self._folds[k].feature_of_column[inputs.owner])
        return partial(_train, self.dataset, k, self._estimator, self._axis, self._device, inputs)


def _train(
    dataset: Dataset, k: int, estimator: Any, axis: int, device: torch.device, inputs: Encoded
) -> tuple[Model, np.ndarray]:
    rng = dataset.rng(Stream.ESTIMATOR, k)
    split = inner_split(dataset, dataset.folds[k].train, rng)
    if is_scikit_learn(estimator):
        model = fit_estimator(estimator, inputs.values, dataset, split.train)
    else:
        make = partial(_module, estimator, axis, inputs.values.shape[1])
        model = fit_module(make, inputs.values, dataset, split, Schedule(), rng, device)
    rows = rng.permutation(split.test)[:RANKING_ROWS]
    held = Batch.encoded(inputs.values[rows], dataset.table.padding)
    weights = dataset.rows.weights[rows]
    _, owner, widths = np.unique(inputs.owner, return_inverse=True, return_counts=True)
    features = [np.flatnonzero(owner == feature) for feature in range(len(widths))]
    n_repeats = min(RANKING_ROWS // len(rows), MOST_REPEATS)
    plan = PermutationPlan.draw(weights, np.zeros(len(rows), dtype=int), rng, n_repeats=n_repeats)
    loss = row_loss(dataset.objective, dataset.y_encoded[rows])
    rise = loss_increase(model, held, features, loss, model.predict_all(held), plan)
    return model, np.sqrt(np.maximum(rise.value, 0) / widths)[owner]


def _module(make: Any, axis: int, n_features: int) -> Any:
    module = make(n_features)
    if isinstance(module, torch.nn.Module) and axis != 1:
        return torch.nn.Sequential(_FeaturesTo(axis), module)
    return module


class _FeaturesTo(torch.nn.Module):
    """Puts the features back on the axis where the user's data has them."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.movedim(1, self._axis).contiguous()
