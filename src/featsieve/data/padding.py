"""Sequences of unequal length, filled out to one length."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from featsieve.data.folds import thinned
from featsieve.data.table import Table

ROWS_LOOKED_AT = 2000
FEWEST_LENGTHS = 3
STRAY_SHARE = 0.01


@dataclass(frozen=True)
class Padding:
    """The steps at one end of a sequence where every channel holds `value`, which may be NaN."""

    channel_axis: int
    value: float
    at_end: bool

    @classmethod
    def find(cls, values: Any, channel_axis: int) -> "Padding | None":
        if not (isinstance(values, np.ndarray) and values.ndim == 3 and values.dtype.kind in "iuf"):
            return None
        sample = values[thinned(len(values), ROWS_LOOKED_AT)]
        for at_end in (True, False):
            outermost = np.moveaxis(sample, channel_axis, 2)[:, -1 if at_end else 0, 0]
            distinct, counts = np.unique(outermost, return_counts=True)
            padding = cls(channel_axis, float(distinct[counts.argmax()]), at_end)
            # In a series of rare events, such steps also lie in the middle.
            strays = padding._blank_steps(sample) & ~padding.steps(sample)
            n_lengths = len(np.unique(padding.lengths(sample)))
            if n_lengths >= FEWEST_LENGTHS and strays.any(axis=1).mean() <= STRAY_SHARE:
                return padding
        return None

    def steps(self, values: np.ndarray) -> np.ndarray:
        """(rows, steps): which are padding."""
        inward = -1 if self.at_end else 1
        return np.logical_and.accumulate(self._blank_steps(values)[:, ::inward], 1)[:, ::inward]

    def cells(self, values: np.ndarray) -> np.ndarray:
        """The same, shaped to broadcast against `values`."""
        return np.expand_dims(self.steps(values), self.channel_axis)

    def lengths(self, values: np.ndarray) -> np.ndarray:
        return (~self.steps(values)).sum(axis=1)

    def is_described_by(self, other: Any, values: np.ndarray) -> bool:
        """Whether another input is just the lengths of these sequences, or their mask."""
        if not (isinstance(other, np.ndarray) and other.dtype.kind in "biuf"):
            return False
        flat, steps = other.reshape(len(other), -1), self.steps(values)
        if flat.shape == steps.shape:
            is_set = flat != 0
            agrees = np.array_equal(is_set, steps) or np.array_equal(is_set, ~steps)
            return other is not values and agrees and len(np.unique(flat)) == 2
        return np.array_equal(flat, self.lengths(values)[:, None])

    def fitted(self, donor: np.ndarray, base: np.ndarray) -> np.ndarray:
        """The donors' latest steps in the base rows' real ones. A short donor is mirrored."""
        step_axis = 3 - self.channel_axis
        n_steps = base.shape[step_axis]
        base_length, donor_length = self.lengths(base)[:, None], self.lengths(donor)[:, None]
        base_end, donor_end = (base_length, donor_length) if self.at_end else (n_steps, n_steps)
        age = (base_end - 1 - np.arange(n_steps)) % np.maximum(2 * donor_length, 1)
        index = donor_end - 1 - np.minimum(age, 2 * donor_length - 1 - age)
        index = np.expand_dims(index.clip(0, n_steps - 1), self.channel_axis)
        stays = self.cells(base) | (donor_length == 0)[..., None]
        return np.where(stays, base, np.take_along_axis(donor, index, step_axis))

    def _blank_steps(self, values: np.ndarray) -> np.ndarray:
        is_blank = np.isnan(values) if np.isnan(self.value) else values == self.value
        return is_blank.all(axis=self.channel_axis)


def without_padding(table: Table, padding: Padding | None = None) -> Table:
    """With NaN in the place of this padding, or of any that is found."""
    if (padding := padding or Padding.find(table.values, 1)) is None:
        return table
    cells = replace(padding, channel_axis=1).cells(table.values)
    return replace(table, values=np.where(cells, np.nan, table.values))
