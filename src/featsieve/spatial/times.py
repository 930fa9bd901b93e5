"""The times of records: joined from their columns, put in a zone, and rounded to a step."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.dates import ZONED, zone_of_offsets
from featsieve.data.names import listed
from featsieve.spatial.layout import PLACE, Layout, named

DAY = pd.Timedelta(days=1)

DATE_PARTS = ("year", "month", "day")
# A workbook stores a time of day on its first date, and pandas writes a length of time with days.
CLOCK = (
    r"(?i)^(?:(?:1899|1900)-\S+ |0 days )?(?P<hour>[01]?\d|2[0-4])"
    r"(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))?(?:\.0+)? ?(?P<half>[ap]m)?$"
)


@dataclass(frozen=True, eq=False)
class Times:
    distinct: pd.Index  # In order.
    of_record: np.ndarray
    are_days: bool = False  # They were given as dates, with no time of day.

    @classmethod
    def of(cls, moments: pd.Index, codes: np.ndarray, are_days: bool) -> Times:
        """`moments` may repeat, and be in any order. `codes` picks each record's, and is reused."""
        place, ordered = pd.factorize(moments, sort=True)
        return cls(ordered, place.take(codes, out=codes, mode="clip"), are_days)

    def by_day(self, zone: Any) -> Times:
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
        moments = _rounded_up(moments, as_period(layout.step, moments), layout.first_day)
    return Times.of(moments, codes, is_daily)


def as_period(length: Any, times: pd.Index) -> Any:
    """A positive length of time, in the same terms as `times`."""
    are_dates = times.dtype.kind == "M"
    try:
        period = pd.Timedelta(length) if are_dates else float(length)
    except ValueError, TypeError:
        period = None
    if period is None or not period > (pd.Timedelta(microseconds=1) if are_dates else 0):
        example = "'1h' or '1D'" if are_dates else "2, since the times are plain numbers"
        raise ValueError(f"{length!r} is not a length of time, such as {example}.")
    return period


def wall_clock(moments: pd.Index) -> pd.Index:
    """As local clocks show them. Unlike zoned times, these have a midnight on every day."""
    return moments.tz_localize(None)


def _rounded_up(moments: pd.Index, size: Any, first_day: Any) -> pd.Index:
    """Up, so that a step never holds a reading from after its own time."""
    if getattr(moments, "tz", None) and size >= DAY:  # By the clock, as a day may have 23 hours.
        return _in_zone(_rounded_up(wall_clock(moments), size, first_day), moments.tz)
    origin = 0
    if moments.dtype.kind == "M":
        first = wall_clock(moments[[moments.argmin()]])[0] if first_day is None else first_day
        origin = _in_zone(pd.DatetimeIndex([first]).normalize(), moments.tz)[0]
    return origin - (origin - moments) // size * size


def _in_zone(moments: pd.Index, zone: Any) -> pd.Index:
    """The hour that autumn's change of clocks repeats counts as its first."""
    if zone is None or moments.tz is not None:
        return moments if zone is None else moments.tz_convert(zone)
    first = np.ones(len(moments), dtype=bool)
    return moments.tz_localize(zone, ambiguous=first, nonexistent="shift_forward")


@dataclass(frozen=True)
class TimeColumns:
    date: list[str]  # One column, or the year, the month and the day.
    clock: list[str]  # None; a time of day; or the hour and the minute.

    @classmethod
    def find(cls, frame: pd.DataFrame, layout: Layout) -> TimeColumns | None:
        given, candidates = layout.given("time", frame), layout.candidates("time", frame)
        hours = named(frame, ["hour", "minute"]) if named(frame, ["hour"]) else []
        if len(given) >= len(DATE_PARTS):
            return cls(given[: len(DATE_PARTS)], given[len(DATE_PARTS) :])
        parts = named(frame, DATE_PARTS)
        if len(candidates) == 1 and not (hours or parts):
            return cls(candidates, [])
        clocks = [name for name in candidates if _is_clock(frame[name])][:1]
        dates = [name for name in candidates if name not in clocks][:1]
        if not dates and len(parts) == len(DATE_PARTS):
            return cls(parts, clocks or hours)
        if dates and (clocks or hours or len(given) > 1) and _holds_days(frame[dates[0]]):
            if clocks or len(given) > 1:
                return cls(dates, clocks or given[1:])
            # With one row a day for each place, an `hour` is something that was measured.
            place = [name for role in PLACE if (name := layout.column(role, frame))]
            if frame.duplicated([*dates, *place]).any():
                return cls(dates, hours)
        return cls(candidates[:1], []) if candidates else None

    @property
    def names(self) -> list[str]:
        return [*self.date, *self.clock]

    def joined(self, frame: pd.DataFrame) -> pd.Series:
        if len(self.names) == 1:
            return frame[self.date[0]]
        try:
            if len(self.date) == 1:
                moments = pd.to_datetime(frame[self.date[0]], format="ISO8601")
            else:
                moments = pd.to_datetime(frame[self.date].set_axis(DATE_PARTS, axis=1))
            if self.clock:
                moments = moments + _time_of_day(frame[self.clock[0]])
            if self.clock[1:]:
                moments = moments + pd.to_timedelta(frame[self.clock[1]], unit="min")
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"Cannot make times from {listed(self.names)}. Give a date, or the year, month "
                "and day as numbers; and then the hour, or a time such as 08:30."
            ) from error
        return moments


def parsed(distinct: pd.Index) -> pd.Index | None:
    """As numbers or dates; None if they are neither."""
    is_plain_date = distinct.dtype.kind == "M" and not isinstance(distinct.dtype, pd.ArrowDtype)
    moments = distinct if is_plain_date else pd.Index(list(distinct))
    if moments.dtype.kind in "iufM":
        return moments
    has_zone = bool(moments.astype(str).str.contains(ZONED).all())
    try:
        return pd.to_datetime(moments, format="ISO8601", utc=has_zone)
    except ValueError, TypeError:
        return None


def local_zone(frame: pd.DataFrame, layout: Layout) -> Any:
    """The zone of its times, or of their offsets, which `read_table` notes as it drops them."""
    if not (clock := TimeColumns.find(frame, layout)) or len(clock.names) > 1:
        return None
    column = frame[clock.names[0]]
    if column.dtype.kind in "iufM":
        zone = getattr(column.dtype, "tz", None)
        return (str(zone) == "UTC" and frame.attrs.get("zones", {}).get(column.name)) or zone
    texts = pd.Series(column.dropna().unique()).astype(str)
    moments = parsed(pd.Index(texts)) if texts.str.contains(ZONED).all() else None
    return None if moments is None else zone_of_offsets(texts, pd.Series(moments))


def are_days(moments: pd.Index | None) -> bool:
    return (
        moments is not None
        and moments.dtype.kind == "M"
        and bool(wall_clock(moments).is_normalized)
    )


def _holds_days(column: pd.Series) -> bool:
    return are_days(parsed(pd.Index(column.dropna().unique())))


def _is_clock(column: pd.Series) -> bool:
    """By its first cells, since a column of moments can be long."""
    return bool(column[:1000].dropna().astype(str).str.strip().str.match(CLOCK).all())


def _time_of_day(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    parts = pd.Series(distinct).astype(str).str.strip().str.extract(CLOCK)
    if parts.hour.isna().any():
        raise ValueError(f"{distinct[parts.hour.isna().argmax()]!r} is no time of day.")
    hour, minute, second = parts.iloc[:, :3].astype(float).fillna(0).to_numpy().T
    hour = np.where(parts.half.isna(), hour, hour % 12 + 12 * parts.half.isin(["pm", "PM"]))
    seconds = np.append(3600 * hour + 60 * minute + second, np.nan)
    return pd.to_timedelta(seconds, unit="s").to_numpy()[codes]
