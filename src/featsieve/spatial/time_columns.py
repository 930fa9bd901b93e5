"""Times that are spread over several columns, such as a date and an hour."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from featsieve.data.dates import ZONED
from featsieve.data.names import listed
from featsieve.spatial.layout import PLACE, Layout, named

DATE_PARTS = ("year", "month", "day")
# A workbook stores a time of day on its first date, and pandas writes a length of time with days.
CLOCK = (
    r"(?i)^(?:(?:1899|1900)-\S+ |0 days )?(?P<hour>[01]?\d|2[0-4])"
    r"(?::(?P<minute>\d\d))?(?::(?P<second>\d\d))?(?:\.0+)? ?(?P<half>[ap]m)?$"
)


@dataclass(frozen=True)
class TimeColumns:
    date: list[str]  # One column, or the year, the month and the day.
    clock: list[str]  # None; a time of day; or the hour and the minute.

    @classmethod
    def find(cls, frame: pd.DataFrame, layout: Layout) -> "TimeColumns | None":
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
    except (ValueError, TypeError):
        return None


def are_days(moments: pd.Index | None) -> bool:
    return moments is not None and moments.dtype.kind == "M" and bool(moments.is_normalized)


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
