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
from featsieve.data.rows import Fold
from featsieve.data.several import SeveralTargets
from featsieve.data.user_columns import Restore
from featsieve.importance.engine import PermutationPlan, loss_increase
from featsieve.learners.base import Encode, FoldByFoldLearner, FoldData
from featsieve.learners.estimator_setup import EstimatorSetup
from featsieve.learners.estimators import (
    fit_estimator,
    inner_split,
    is_scikit_learn,
)
from featsieve.learners.modules import Schedule, fit_module
from featsieve.stats.scoring import row_loss

RANKING_ROWS = 500
MOST_REPEATS = 5

Fit = Callable[[np.ndarray, Dataset, Fold, np.random.Generator], Model]


class EstimatorLearner(FoldByFoldLearner):
    """Importance is what shuffling costs on a held-back part of the fold's training rows."""

    def __init__(
        self,
        dataset: Dataset,
        folds: Sequence[FoldData],
        setup: EstimatorSetup,
        device: torch.device,
    ) -> None:
        self._setup, self._device, self._columns = setup, device, setup.user_columns(dataset)
        super().__init__(dataset, folds)

    def encoding(self, data: FoldData) -> Encode:
        return self._setup.encoding(data)

    def trainer(self, k: int, positions: np.ndarray) -> Callable[[], tuple[Model, np.ndarray]]:
        setup, data, inputs = self._setup, self._folds[k], self.encoded[k].take(positions)
        fit: Fit = partial(
            _fit_module, setup.estimator, setup.source.feature_axis or 1, self._device
        )
        if is_scikit_learn(setup.estimator):
            restore = setup.restorer(self._columns, [data.table.names[c] for c in inputs.owner])
            fit = partial(_fit_estimator, setup.estimator, restore)
        inputs = replace(inputs, owner=data.feature_of_column[inputs.owner])
        return partial(_train, self.dataset, k, fit, inputs)


def _fit_estimator(
    estimator: Any, restore: Restore, values: np.ndarray, dataset: Dataset, split: Fold, _: Any
) -> Model:
    return fit_estimator(estimator, values, restore, dataset, split)


def _fit_module(
    make: Any,
    axis: int,
    device: torch.device,
    values: np.ndarray,
    dataset: Dataset,
    split: Fold,
    rng: Any,
) -> Model:
    build = partial(_module, make, axis, values.shape[1])
    return fit_module(build, values, dataset, split, Schedule(), rng, device)


def _train(dataset: Dataset, k: int, fit: Fit, inputs: Encoded) -> tuple[Model, np.ndarray]:
    rng = dataset.rng(Stream.ESTIMATOR, k)
    split = inner_split(dataset, dataset.folds[k].train, rng)
    model = fit(inputs.values, dataset, split, rng)
    rows = rng.permutation(split.test)[:RANKING_ROWS]
    held = Batch.encoded(inputs.values[rows], dataset.table.padding)
    weights = dataset.rows.weights[rows]
    _, owner, widths = np.unique(inputs.owner, return_inverse=True, return_counts=True)
    features = [np.flatnonzero(owner == feature) for feature in range(len(widths))]
    n_repeats = min(RANKING_ROWS // len(rows), MOST_REPEATS)
    plan = PermutationPlan.draw(weights, np.zeros(len(rows), dtype=int), rng, n_repeats=n_repeats)
    objective, y, predictions = dataset.objective, dataset.y_encoded[rows], model.predict_all(held)
    if isinstance(objective, SeveralTargets):
        objective = objective.in_units_of(
            dataset.y_encoded[split.train], dataset.rows.weights[split.train]
        )
    loss = row_loss(objective.held_at(y, predictions, weights), y)
    rise = loss_increase(model, held, features, loss, predictions, plan)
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
