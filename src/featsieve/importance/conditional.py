"""Conditional permutation: new values that are plausible beside a row's other features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.importance.engine import Sampler
from featsieve.stats.correlation import rank_basis


class RankRegression:
    """Each column's ranks as a linear function of the other columns' ranks."""

    def __init__(self, dataset: Dataset) -> None:
        n_rows, feature_of_column = len(dataset.table), dataset.feature_of_column
        self._ranks = rank_basis(dataset.table, np.ones(n_rows), dataset.target)
        width = self._ranks.shape[1]
        ridge = 1e-4 + 0.1 * (width / n_rows) ** 2
        precision = np.linalg.inv(self._ranks.T @ self._ranks + ridge * np.eye(width))
        self._residuals = self._ranks @ (precision / np.diag(precision)).astype(np.float32)
        self._order = np.argsort(self._ranks, axis=0, kind="stable")
        self._sorted = np.take_along_axis(self._ranks, self._order, axis=0).T.copy()
        self._midpoints = (self._sorted[:, 1:] + self._sorted[:, :-1]) / 2
        self._lone_columns = np.flatnonzero(np.bincount(feature_of_column)[feature_of_column] == 1)

    def draw(
        self, raw: np.ndarray, rows: np.ndarray, donors: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The real values nearest to each row's predicted rank plus its donor's residual.

        The columns of a feature group come from the donor as they are.
        """
        drawn = raw[donors]
        wanted = self._ranks[rows] - self._residuals[rows] + self._residuals[donors]
        for column in self._lone_columns:
            ordered = self._sorted[column]
            nearest = ordered[np.searchsorted(self._midpoints[column], wanted[:, column])]
            ties = np.searchsorted(ordered, nearest), np.searchsorted(ordered, nearest, "right")
            drawn[:, column] = raw[self._order[rng.integers(*ties), column], column]
        return drawn


@dataclass(frozen=True, eq=False)
class ConditionalSampler(Sampler):
    """For a model of one fold, whose inputs are the `held_out` rows of `raw`, encoded."""

    regression: RankRegression
    raw: np.ndarray
    held_out: np.ndarray
    encode: Callable[[np.ndarray], Batch]
    rng: np.random.Generator

    def sample(self, rows: np.ndarray, donors: np.ndarray) -> Batch:
        pairs = self.held_out[rows], self.held_out[donors]
        return self.encode(self.regression.draw(self.raw, *pairs, self.rng))
