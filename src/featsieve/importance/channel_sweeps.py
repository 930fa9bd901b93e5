"""Response curves for the channels of sequences and images, which keep their shape as they move.

Setting a channel to one value throughout would erase its motion, which a model may read more than
its level. So it is shifted to each mean, and stretched to each spread, that real rows have.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from featsieve.data.axes import RowIndex
from featsieve.data.batches import Batch
from featsieve.data.encoding import quantiles
from featsieve.importance.engine import Sampler

KINDS = ("mean", "spread")
FEW_VALUES = 21


def channel_statistic(values: np.ndarray, kind: str) -> np.ndarray:
    """Of (rows, channels, *cells) with NaN for padding, in a shape that broadcasts against it."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An empty row is NaN.
        return (np.nanmean if kind == "mean" else np.nanstd)(
            values, tuple(range(2, values.ndim)), keepdims=True
        )


def statistic_grid(values: np.ndarray, kind: str, n_points: int) -> np.ndarray:
    """(points, channels)."""
    found = channel_statistic(values, kind).reshape(values.shape[:2])
    return quantiles(np.sort(found, axis=0), np.linspace(0, 1, n_points))


def can_move(values: np.ndarray) -> np.ndarray:
    """For each channel. A switch or a code has few values, and only those can occur."""
    return np.array([len(np.unique(channel)) > FEW_VALUES for channel in values.swapaxes(0, 1)])


@dataclass(frozen=True, eq=False)
class ChannelSampler(Sampler):
    """A donor is a point of `grid`. `finish` makes a batch of the moved values and their rows."""

    values: np.ndarray
    kind: str
    grid: np.ndarray
    finish: Callable[[np.ndarray, RowIndex], Batch]

    def sample(self, rows: RowIndex, donors: RowIndex) -> Batch:
        values = self.values[rows]
        mean = channel_statistic(values, "mean")
        wanted = self.grid[donors].reshape(mean.shape)
        if self.kind == "mean":
            return self.finish(values - mean + wanted, rows)
        spread = channel_statistic(values, "spread")
        return self.finish(
            mean + (values - mean) * wanted / np.where(spread > 0, spread, np.inf), rows
        )
