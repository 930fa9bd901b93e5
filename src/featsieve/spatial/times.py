"""The times of records: from one column or several, in a zone, and rounded to a step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featsieve.spatial.layout import Layout, named

DATE_PARTS = ("year", "month", "day")
CLOCK_NAMES = ("hour", "hr", "hour of day", "time of day")
# A workbook stores a time of day on its first date.
CLOCK = r"^(?:(?:1899|1900)-\S+ )?([01]?\d|2[0-4])(?::(\d\d))?(?::(\d\d))?(?:\.0+)?$"
ZONED = r"\d:\d\d.*(?:Z|[-+]\d\d:?\d\d)$"
DAY = pd.Timedelta(days=1)


@dataclass(frozen=True, eq=False)
class Times:
    distinct: pd.Index  # In order.
    of_record: np.ndarray
    are_days: bool = False  # They were given as dates, with no time of day.

    def moved(self, moments: pd.Index) -> "Times":
        """With each distinct time replaced by one of these, which may coincide."""
        place, ordered = pd.factorize(moments, sort=True)
        return Times(ordered, place.take(self.of_record), self.are_days)


def time_columns(frame: pd.DataFrame, layout: Layout) -> list[str]:
    """One column; or a date's column or three, and then any with the time of day."""
    candidates = layout.candidates("time", frame)
    others = list(dict.fromkeys([*candidates, *named(frame, CLOCK_NAMES)]))
    parts = named(frame, DATE_PARTS)
    has_parts = len(parts) == len(DATE_PARTS)
    if len(others) < 2 and not has_parts:
        return candidates
    clocks = [name for name in others if _clock(frame[name]) is not None][:1]
    if dates := [name for name in candidates if name not in clocks]:
        if clocks and _are_days(_parsed(pd.Index(frame[dates[0]].dropna().unique()))):
            return [dates[0], *clocks]
        return candidates[:1]
    return [*parts, *clocks] if has_parts else candidates[:1]


def read_times(frame: pd.DataFrame, columns: list[str], layout: Layout, where: str) -> Times:
    codes, distinct = pd.factorize(_joined(frame, columns).array)
    if codes.min() < 0:
        raise ValueError(f"{where}: the time is missing in row {(codes < 0).argmax() + 1}.")
    if (moments := _parsed(distinct)) is None:
        raise ValueError(
            f"{where}: `{columns[0]}` should hold numbers, or dates as in 2024-12-31 08:00, but "
            f"holds text such as {str(distinct[-1])[:40]!r}."
        )
    if layout.time_zone is not None and moments.dtype.kind == "M":
        moments = _in_zone(moments, layout.time_zone)
    are_days = _are_days(moments)
    if layout.step is not None:
        size = as_period(layout.step, moments)
        origin = moments.min().normalize() if moments.dtype.kind == "M" else 0
        # Up, so that a step never holds a reading from after its own time.
        moments = origin - (origin - moments) // size * size
    place, ordered = pd.factorize(moments, sort=True)
    return Times(ordered, place.take(codes, out=codes, mode="clip"), are_days)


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


def _joined(frame: pd.DataFrame, columns: list[str]) -> pd.Series:
    if len(columns) == 1:
        return frame[columns[0]]
    if len(columns) >= len(DATE_PARTS):
        days = pd.to_datetime(frame[columns[: len(DATE_PARTS)]].set_axis(DATE_PARTS, axis=1))
    else:
        days = pd.to_datetime(frame[columns[0]], format="ISO8601")
    return days if len(columns) == len(DATE_PARTS) else days + _clock(frame[columns[-1]])


def _clock(column: pd.Series) -> np.ndarray | None:
    """Hours, or times such as 08:30, as lengths of time; None for any other column."""
    codes, distinct = pd.factorize(column)
    parts = pd.Series(distinct).astype(str).str.strip().str.extract(CLOCK).astype(float)
    if parts[0].isna().any():
        return None
    seconds = np.append(parts.fillna(0) @ np.array([3600, 60, 1]), np.nan)
    return pd.to_timedelta(seconds, unit="s").to_numpy()[codes]


def _parsed(distinct: Any) -> pd.Index | None:
    is_plain_date = distinct.dtype.kind == "M" and not isinstance(distinct.dtype, pd.ArrowDtype)
    moments = pd.Index(distinct if is_plain_date else list(distinct))
    if moments.dtype.kind in "iufM":
        return moments
    has_zone = bool(moments.astype(str).str.contains(ZONED).all())
    try:
        return pd.to_datetime(moments, format="ISO8601", utc=has_zone)
    except (ValueError, TypeError):
        return None


def _in_zone(moments: pd.Index, zone: str) -> pd.Index:
    """The hour that autumn's change of clocks repeats counts as its first."""
    if moments.tz is not None:
        return moments.tz_convert(zone)
    first = np.ones(len(moments), dtype=bool)
    return moments.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")


def _are_days(moments: pd.Index | None) -> bool:
    return moments is not None and moments.dtype.kind == "M" and bool(moments.is_normalized)
