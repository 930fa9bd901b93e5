"""The times of records: in a zone, and rounded to a step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featsieve.spatial.layout import Layout
from featsieve.spatial.time_columns import are_days, parsed

DAY = pd.Timedelta(days=1)


@dataclass(frozen=True, eq=False)
class Times:
    distinct: pd.Index  # In order.
    of_record: np.ndarray
    are_days: bool = False  # They were given as dates, with no time of day.

    @classmethod
    def of(cls, moments: pd.Index, codes: np.ndarray, are_days: bool) -> "Times":
        """`moments` may repeat, and be in any order. `codes` picks each record's, and is reused."""
        place, ordered = pd.factorize(moments, sort=True)
        return cls(ordered, place.take(codes, out=codes, mode="clip"), are_days)

    def by_day(self, zone: Any) -> "Times":
        local = self.distinct.tz_convert(zone).tz_localize(None) if zone else self.distinct
        return Times.of(_in_zone(local.normalize(), zone), self.of_record.copy(), are_days=True)


def read_times(column: pd.Series, layout: Layout, where: str) -> Times:
    codes, distinct = pd.factorize(column)
    if codes.min() < 0:
        raise ValueError(f"{where}: the time is missing in row {(codes < 0).argmax() + 1}.")
    if (given := parsed(distinct)) is None:
        raise ValueError(
            f"{where}: `{column.name}` should hold numbers, or dates as in 2024-12-31 08:00, but "
            f"holds text such as {str(distinct[-1])[:40]!r}."
        )
    moments = _in_zone(given, layout.time_zone) if given.dtype.kind == "M" else given
    is_daily = are_days(moments if getattr(given, "tz", None) else given)
    if layout.step is not None:
        moments = _rounded_up(moments, as_period(layout.step, moments))
    return Times.of(moments, codes, is_daily)


def as_period(length: Any, times: pd.Index) -> Any:
    """A positive length of time, in the same terms as `times`."""
    are_dates = times.dtype.kind == "M"
    try:
        period = pd.Timedelta(length) if are_dates else float(length)
    except (ValueError, TypeError):
        period = None
    if period is None or not period > (pd.Timedelta(microseconds=1) if are_dates else 0):
        example = "'1h' or '1D'" if are_dates else "2, since the times are plain numbers"
        raise ValueError(f"{length!r} is not a length of time, such as {example}.")
    return period


def _rounded_up(moments: pd.Index, size: Any) -> pd.Index:
    """Up, so that a step never holds a reading from after its own time."""
    if getattr(moments, "tz", None) and size >= DAY:  # By the clock, as a day may have 23 hours.
        return _in_zone(_rounded_up(moments.tz_localize(None), size), moments.tz)
    origin = 0
    if moments.dtype.kind == "M":
        origin = _in_zone(moments[[moments.argmin()]].tz_localize(None).normalize(), moments.tz)[0]
    return origin - (origin - moments) // size * size


def _in_zone(moments: pd.Index, zone: Any) -> pd.Index:
    """The hour that autumn's change of clocks repeats counts as its first."""
    if zone is None or moments.tz is not None:
        return moments if zone is None else moments.tz_convert(zone)
    first = np.ones(len(moments), dtype=bool)
    return moments.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")
