"""A feature's readings in ranges that follow its tails, so that a rare event has its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from featsieve.report.summary import shown

TAILS = (0.01, 0.04, 0.1, 0.3, 0.7, 0.9, 0.96, 0.99)
LOW, HIGH = 0.1, 0.9
USUAL_SHARE = 0.4  # An end value this common, such as no rain or clear sight, is the usual state.
AWAY_FROM_USUAL = (0.5, 0.8, 0.95)
FEW_VALUES = 6
LEAST_BUCKET = 0.02


@dataclass(frozen=True, eq=False)
class Ranges:
    """`number` is each pair's range, or one past the last where there is no reading."""

    feature: str
    level: str | None
    number: np.ndarray
    values: np.ndarray  # (ranges, 3): the least, the middle and the largest reading.
    low: np.ndarray  # The ranges that count as low,
    high: np.ndarray  # and as high.

    @classmethod
    def of(
        cls, feature: str, level: str | None, readings: np.ndarray, buckets: Sequence[float]
    ) -> Ranges | None:
        known = np.sort(readings[~np.isnan(readings)])
        if not len(known) or known[0] == known[-1]:
            return None
        tops, most_low, most_not_high = _edges(known)
        for edge in buckets:
            ends = np.searchsorted(known, [edge, *tops, -np.inf, np.inf], side="right")
            if np.abs(ends[1:] - ends[0]).min() > LEAST_BUCKET * len(known):
                tops = np.append(tops, known[ends[0] - 1])
        tops = np.unique([*tops, known[-1]])
        ends = np.append(0, np.searchsorted(known, tops, side="right"))
        values = known[np.column_stack([ends[:-1], (ends[:-1] + ends[1:]) // 2, ends[1:] - 1])]
        low, high = np.flatnonzero(tops <= most_low), np.flatnonzero(tops > most_not_high)
        return cls(feature, level, np.searchsorted(tops, readings), values, low, high)

    def __len__(self) -> int:
        return len(self.values)

    def words(self, ranges: np.ndarray) -> str:
        """For neighbouring ranges."""
        least, most = self.values[ranges[0], 0], self.values[ranges[-1], 2]
        if self.level is not None:
            return f"{self.level}" if least > 0 else f"not {self.level}"
        if least == most:
            return shown(least)
        if ranges[0] == 1 and ranges[-1] == len(self) - 1 and not np.ptp(self.values[0]):
            return f"above {shown(self.values[0, 0])}"
        if ranges[0] == 0:
            return f"{shown(most)} or less"
        is_last = ranges[-1] == len(self) - 1
        return f"{shown(least)} or more" if is_last else f"{shown(least)} to {shown(most)}"


def _edges(known: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The ranges' largest values; the largest that is low; and the largest that is not high."""
    distinct = np.unique(known)
    above, below = known[known > known[0]], known[known < known[-1]]
    shares = np.array(AWAY_FROM_USUAL)
    if len(above) < (1 - USUAL_SHARE) * len(known):
        tops = np.append(known[0], _at(above, shares))
        most_low = most_not_high = known[0]
    elif len(below) < (1 - USUAL_SHARE) * len(known):
        tops = np.append(below[-1], _at(below, 1 - shares))
        most_low = most_not_high = below[-1]
    else:
        tops, most_low = _at(known, TAILS), min(_at(known, LOW), below[-1])
        most_not_high = min(_at(known, HIGH), below[-1])
    tops = distinct if len(distinct) <= FEW_VALUES else np.append(tops, [most_low, most_not_high])
    return tops, most_low, most_not_high


def _at(ordered: np.ndarray, shares: float | Sequence[float] | np.ndarray) -> Any:
    return ordered[(np.asarray(shares) * len(ordered)).astype(int)]
