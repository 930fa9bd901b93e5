"""What the methods need of a model: predictions for a batch, with or without swaps."""

from abc import ABC, abstractmethod

import numpy as np

from featsieve.data.batches import Batch, Features

CELLS_PER_PASS = 2_000_000
MOST_ROWS_PER_PASS = 65_536


class Model(ABC):
    @abstractmethod
    def predict(self, batch: Batch) -> np.ndarray:
        """(rows, outputs)."""

    def predict_swapped(self, base: Batch, donor: Batch, features: Features) -> np.ndarray:
        """(features, rows, outputs): `base` with each feature in turn taken from `donor`."""
        return self.predict(base.swapped(donor, features)).reshape(len(features), len(base), -1)

    def rows_per_pass(self, batch: Batch) -> int:
        return int(np.clip(CELLS_PER_PASS // batch.cells_per_row, 1, MOST_ROWS_PER_PASS))

    def ignores(self, features: Features) -> np.ndarray:
        """Which features are known to have no effect, so that they need no pass."""
        return np.zeros(len(features), dtype=bool)

    def predict_all(self, batch: Batch, rows: np.ndarray | None = None) -> np.ndarray:
        """For these rows or all, a pass at a time. Each pass gets a copy, which it may change."""
        rows = np.arange(len(batch)) if rows is None else rows
        size = min(self.rows_per_pass(batch), Model.rows_per_pass(self, batch))
        starts = range(0, len(rows), size)
        return np.concatenate([self.predict(batch.take(rows[i : i + size])) for i in starts])
