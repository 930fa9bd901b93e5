"""Sequences of unequal length, filled out to one length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from featsieve.data.rows import subsample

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
    def find(cls, values: Any, channel_axis: int, others: Sequence[Any] = ()) -> Padding | None:
        """Where the values leave no doubt, or one of the `others` inputs gives its lengths."""
        if not (isinstance(values, np.ndarray) and values.ndim == 3 and values.dtype.kind in "iuf"):
            return None
        sample = values[subsample(len(values), ROWS_LOOKED_AT)]
        for at_end in (True, False) if values.size else ():
            outermost = np.moveaxis(sample, channel_axis, 2)[:, -1 if at_end else 0, 0]
            distinct, counts = np.unique(outermost, return_counts=True)
            padding = cls(channel_axis, float(distinct[counts.argmax()]), at_end)
            if len(np.unique(padding.lengths(sample))) < FEWEST_LENGTHS:
                continue
            if padding._is_evident(sample) or any(
                padding.is_described_by(o, values) for o in others
            ):
                return padding
        return None

    @property
    def note(self) -> str:
        return (
            f"Took steps at the {'end' if self.at_end else 'start'} where every channel is "
            f"{self.value:g} for padding, and left them as they are. padding=None turns that off."
        )

    def steps(self, values: np.ndarray) -> np.ndarray:
        """(rows, steps): which are padding."""
        inward = -1 if self.at_end else 1
        is_blank = np.all(self._blank(values), axis=self.channel_axis)
        return np.logical_and.accumulate(is_blank[:, ::inward], 1)[:, ::inward]

    def cells(self, values: np.ndarray) -> np.ndarray:
        """The same, shaped to broadcast against `values`."""
        return np.expand_dims(self.steps(values), self.channel_axis)

    def lengths(self, values: np.ndarray) -> np.ndarray:
        return (~self.steps(values)).sum(axis=1)

    def is_described_by(self, other: Any, values: np.ndarray) -> bool:
        """Whether another input is just the lengths of these sequences, or their mask."""
        if other is values or not (isinstance(other, np.ndarray) and other.dtype.kind in "biuf"):
            return False
        flat, steps = other.reshape(len(other), -1), self.steps(values)
        if flat.shape == steps.shape:
            is_set = flat != 0
            agrees = np.array_equal(is_set, steps) or np.array_equal(is_set, ~steps)
            return agrees and len(np.unique(flat)) == 2
        return np.array_equal(flat, self.lengths(values)[:, None])

    def fitted(self, donor: np.ndarray, base: np.ndarray) -> np.ndarray:
        """The donors' latest steps in the base rows' real ones. A short donor is mirrored."""
        step_axis = 3 - self.channel_axis
        n_steps = base.shape[step_axis]
        length = self.lengths(donor)[:, None]
        # A step's age is 0 at the last real one. Past a donor's first step, ages turn back.
        age = self._last_steps(base) - np.arange(n_steps)
        age = age % np.maximum(2 * length, 1)
        age = np.where(age < length, age, 2 * length - 1 - age)
        index = np.expand_dims(
            (self._last_steps(donor) - age).clip(0, n_steps - 1), self.channel_axis
        )
        stays = self.cells(base) | (length == 0)[..., None]
        return np.where(stays, base, np.take_along_axis(donor, index, step_axis))

    def _last_steps(self, values: np.ndarray) -> np.ndarray:
        n_steps = values.shape[3 - self.channel_axis]
        return (self.lengths(values) if self.at_end else np.full(len(values), n_steps))[:, None] - 1

    def _is_evident(self, values: np.ndarray) -> bool:
        """Several channels that are measured, and so hardly ever take this value by chance.

        A switch, a count of rare events or a dark margin also begins with a run of zeros.
        """
        real = np.moveaxis(values, self.channel_axis, 2)[~self.steps(values)]
        is_blank = self._blank(real)
        if np.isnan(self.value):
            return bool(is_blank.all(axis=1).mean() <= STRAY_SHARE)
        is_measured = (is_blank.mean(axis=0) <= STRAY_SHARE) & (real % 1 > 0).any(axis=0)
        return bool(is_measured.sum() >= 2)

    def _blank(self, values: np.ndarray) -> np.ndarray:
        return np.isnan(values) if np.isnan(self.value) else values == self.value
