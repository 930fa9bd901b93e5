"""What the methods need of a model: predictions for a batch, with or without swaps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from featsieve.data.axes import FeaturePositions, Outputs, PerFeature, RowIndex, SwappedOutputs
from featsieve.data.batches import Batch

CELLS_PER_PASS = 2_000_000
MOST_ROWS_PER_PASS = 65_536


class Model(ABC):
    @abstractmethod
    def predict(self, batch: Batch) -> Outputs: ...

    def predict_swapped(
        self, base: Batch, donor: Batch, features: FeaturePositions
    ) -> SwappedOutputs:
        """`base` with each feature in turn taken from `donor`."""
        return self.predict(base.swapped(donor, features)).reshape(len(features), len(base), -1)

    def rows_per_pass(self, batch: Batch) -> int:
        return int(np.clip(CELLS_PER_PASS // batch.cells_per_row, 1, MOST_ROWS_PER_PASS))

    def ignores(self, features: FeaturePositions) -> PerFeature:
        """Which features are known to have no effect, so that they need no pass."""
        return np.zeros(len(features), dtype=bool)

    def predict_all(self, batch: Batch, rows: RowIndex | None = None) -> Outputs:
        """For these rows or all, a pass at a time. Each pass gets a copy, which it may change."""
        rows = np.arange(len(batch)) if rows is None else rows
        size = min(self.rows_per_pass(batch), Model.rows_per_pass(self, batch))
        starts = range(0, len(rows), size)
        return np.concatenate([self.predict(batch.take(rows[i : i + size])) for i in starts])


class SideBySide(Model):
    """Models of the same inputs, each for some of the outputs."""

    def __init__(self, models: Sequence[Model]) -> None:
        self._models = models

    def predict(self, batch: Batch) -> Outputs:
        return np.hstack([model.predict(batch) for model in self._models])


class Ensemble(Model):
    """A mean of models that each read one input, with `weights` of (models, outputs). The baseline
    gets the rest."""

    def __init__(self, models: Sequence[Model], weights: np.ndarray, baseline: np.ndarray) -> None:
        self._models, self._weights, self._baseline = models, weights, baseline

    def combine(self, each: Sequence[np.ndarray]) -> np.ndarray:
        rest = (1 - self._weights.sum(axis=0)) * self._baseline
        return sum((weight * one for weight, one in zip(self._weights, each, strict=True)), rest)

    def predict(self, batch: Batch) -> np.ndarray:
        pairs = zip(self._models, batch.parts, strict=True)
        return self.combine([model.predict(Batch((part,))) for model, part in pairs])

    def predict_swapped(self, base: Batch, donor: Batch, features: FeaturePositions) -> np.ndarray:
        each, start = [], 0
        for model, part, other in zip(self._models, base.parts, donor.parts, strict=True):
            inside = [f[(f >= start) & (f < start + part.shape[1])] - start for f in features]
            start += part.shape[1]
            used = np.flatnonzero(~model.ignores(inside))
            swapped = np.empty((len(features), len(base), len(self._baseline)))
            if len(used) < len(features):
                swapped[:] = model.predict(Batch((part,)))
            if len(used):
                moved = [inside[feature] for feature in used]
                swapped[used] = model.predict_swapped(Batch((part,)), Batch((other,)), moved)
            each.append(swapped)
        return self.combine(each)

    def rows_per_pass(self, batch: Batch) -> int:
        pairs = zip(self._models, batch.parts, strict=True)
        return min(model.rows_per_pass(Batch((part,))) for model, part in pairs)
