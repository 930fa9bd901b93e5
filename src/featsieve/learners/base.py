"""Learners: models that are trained in every fold, again and again on fewer features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from featsieve.adapters.model import Ensemble, Model
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.encoding import Encoded
from featsieve.learners.fold_data import FoldData
from featsieve.learners.workers import Workers

Encode = Callable[[np.ndarray | None], Encoded]
"""From a fold's raw columns, or with None from all its own rows, to a model's inputs."""


@dataclass(frozen=True, eq=False)
class FoldFit:
    """A model of one fold. The last four arrays have an entry for each input position."""

    model: Model
    encode: Callable[[np.ndarray], Batch]  # From the fold's raw columns.
    held_out: Batch
    predictions: np.ndarray
    columns: np.ndarray  # Of the fold's table.
    features: np.ndarray
    date_parts: np.ndarray
    importances: np.ndarray  # From the fold's training rows alone.

    @classmethod
    def of(
        cls,
        model: Model,
        importances: np.ndarray,
        data: FoldData,
        encode: Encode,
        held_out: Encoded,
        positions: np.ndarray,
    ) -> "FoldFit":
        """The model reads these `positions` of the encoding."""
        inputs = held_out.take(positions)
        for date in np.unique(inputs.owner[inputs.date_part > 0]):
            # Each cycle of a date fits some noise, which must not add up to a signal.
            own = inputs.owner == date
            importances = np.where(own & (importances < importances[own].max()), 0, importances)
        batch = Batch.encoded(inputs.values, data.table.padding)
        return cls(
            model=model,
            encode=lambda raw: Batch.encoded(encode(raw).values[:, positions], data.table.padding),
            held_out=batch,
            predictions=model.predict_all(batch),
            columns=inputs.owner,
            features=data.feature_of_column[inputs.owner],
            date_parts=inputs.date_part,
            importances=importances,
        )

    @classmethod
    def combined(
        cls, fits: Sequence["FoldFit"], weights: np.ndarray, baseline: np.ndarray
    ) -> "FoldFit":
        """A weighted mean of the fits. The baseline gets the weight that is left over."""
        used = np.flatnonzero(weights) if weights.any() else np.array([0])
        fits = [fits[i] for i in used.tolist()]
        model = Ensemble([fit.model for fit in fits], weights[used], baseline)
        return cls(
            model=model,
            encode=lambda raw: Batch.joined([fit.encode(raw) for fit in fits]),
            held_out=Batch.joined([fit.held_out for fit in fits]),
            predictions=model.combine([fit.predictions for fit in fits]),
            columns=np.concatenate([fit.columns for fit in fits]),
            features=np.concatenate([fit.features for fit in fits]),
            date_parts=np.concatenate([fit.date_parts for fit in fits]),
            importances=np.concatenate([fit.importances for fit in fits]),
        )

    def positions(self, features: np.ndarray) -> FeaturePositions:
        return [np.flatnonzero(self.features == feature) for feature in features]


class Learner(ABC):
    is_flexible = True  # Whether it can learn any shape.

    @abstractmethod
    def start(self, active: Sequence[np.ndarray], workers: Workers) -> Callable[[], list[FoldFit]]:
        """Begin fitting each fold on its active features. The result waits for them all."""


class FoldByFoldLearner(Learner):
    """A learner that starts afresh in each fold and at each size."""

    def __init__(self, dataset: Dataset, folds: Sequence[FoldData]) -> None:
        self._dataset = dataset.without_table()
        self._folds = folds
        self._encoded = [self._encoding(data)(None) for data in folds]

    @abstractmethod
    def _encoding(self, data: FoldData) -> Encode: ...

    @abstractmethod
    def _trainer(self, k: int, positions: np.ndarray) -> Callable[[], tuple[Model, np.ndarray]]:
        """Gives fold k's model of these positions, and their importances."""

    def start(self, active: Sequence[np.ndarray], workers: Workers) -> Callable[[], list[FoldFit]]:
        positions = [
            np.flatnonzero(np.isin(data.feature_of_column[encoded.owner], features))
            for data, encoded, features in zip(self._folds, self._encoded, active, strict=True)
        ]
        trained = workers.anywhere([self._trainer(k, at) for k, at in enumerate(positions)])
        return partial(self._finish, trained, positions)

    def _finish(
        self, trained: Callable[[], list[tuple[Model, np.ndarray]]], positions: list[np.ndarray]
    ) -> list[FoldFit]:
        fits = []
        for k, (model, importances) in enumerate(trained()):
            data, encoded = self._folds[k], self._encoded[k]
            held_out = replace(encoded, values=encoded.values[data.fold.test])
            encode = self._encoding(data)
            fits.append(FoldFit.of(model, importances, data, encode, held_out, positions[k]))
        return fits
