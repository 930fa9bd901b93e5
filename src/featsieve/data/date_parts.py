"""The parts of a date that models learn from. A date is held as seconds since 1970."""

import numpy as np

DAY = 86_400.0
CYCLES = {"time of day": 24.0, "weekday": 7.0, "season": 366.0}  # Each with its length.
DATE_PARTS = ("trend", *CYCLES)


def date_part(seconds: np.ndarray, part: str) -> np.ndarray:
    """Days since 1970; hours since midnight; the weekday, from 0 on Monday; the day of the year."""
    if part == "trend":
        return seconds / DAY
    if part == "time of day":
        return seconds % DAY / 3600
    if part == "weekday":
        return (seconds // DAY + 3) % 7  # 1970 began on a Thursday.
    days = np.nan_to_num(seconds // DAY).astype(int).astype("datetime64[D]")
    day_of_year = (days - days.astype("datetime64[Y]")).astype(float) + 1
    return np.where(np.isnan(seconds), np.nan, day_of_year)
