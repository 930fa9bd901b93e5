"""Dates: read from text, held as seconds since 1970, and split into the parts that models use."""

import re
import warnings
import zoneinfo
from datetime import date, timedelta
from shlex import quote

import numpy as np
import pandas as pd

from featsieve.data.names import bad_cell

CLOCK = (
    r"(?:[ T,]+\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?\s*(?:[ap]m)?\s*(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
)
ZONED = r"(?i)\d:\d\d.*(?:z|utc|[-+]\d\d:?(?:\d\d)?)$"
OFFSET = r"([-+])(\d\d):?(\d\d)?$"
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
YEAR = r"(?:\d{4}|\d\d)"
VERSION = r"(?:\d\.\d+|\d+\.\d)\.\d\d$"  # As in 1.2.10.
DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?(?P<day>\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}"
    rf"|(?!{VERSION})(?P<first>\d{{1,2}})(?P<mark>[-/.])(?P<second>\d{{1,2}})[-/.]{YEAR}"
    rf"|\d{{1,2}}(?:st|nd|rd|th|\.)?[- ]?{MONTH}[-, ]*{YEAR}"
    rf"|{MONTH}[- ]\d{{1,2}}(?:st|nd|rd|th)?,?[- ]{YEAR}"
    rf"|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|{MONTH}[- ]\d{{4}}){CLOCK}",
    re.IGNORECASE,
)
OFFSETS_CHECKED = 2000
YEARS_AHEAD = 20  # How far a two-digit year may lie in the future, when the format is given.

DAY = 86_400.0
CYCLES = {"time of day": 24.0, "weekday": 7.0, "season": 366.0}  # Each with its length.
DATE_PARTS = ("trend", *CYCLES)


def as_dates(text: pd.Series, name: str, form: str = "") -> pd.Series | None:
    """None if the column is not one of dates, unless `form` says so: "date", or a format."""
    codes, distinct = pd.factorize(text)
    values = pd.Series(distinct)
    if "%" in form:
        moments = pd.to_datetime(values, format=form, errors="coerce", utc=True)
        moments = _in_one_century(moments) if "%y" in form and moments.notna().all() else moments
    elif form or any(map(DATE.fullmatch, values[:20])):
        found = [DATE.fullmatch(value) for value in values]
        if not form and found.count(None) > 0.1 * len(found):
            return None
        moments = _parse_any(values, found, name)
    else:
        return None
    if moments.isna().mean() > 0.1 and not form:
        return None
    if len(odd := values[moments.isna()]):
        raise bad_cell(name, f"holds dates, but {odd.iloc[0][:40]!r} is not one")
    moments = moments if values.str.contains(ZONED).any() else moments.dt.tz_localize(None)
    return pd.Series(moments.dt.as_unit("us").array.take(codes, allow_fill=True))


def _parse_any(values: pd.Series, found: list[re.Match[str] | None], name: str) -> pd.Series:
    dates = [match for match in found if match]
    in_digits = [match for match in dates if match["first"]]
    first, second = (max((int(m[n]) for m in in_digits), default=0) for n in ("first", "second"))
    day_first = first > 12 or (second <= 12 and all(m["mark"] == "." for m in in_digits))
    if min(first, second) > 31:  # No dates at all, such as sort codes.
        return pd.Series(pd.NaT, values.index)
    if short := [match for match in dates if not re.search(r"\d{4}", match["day"])]:
        latest = date.today().year % 100 + 1
        years = [int(match["day"][-2:]) for match in short]
        year_may_lead = in_digits and first <= latest and second <= 12 and min(years) > 0
        if max(years) > latest or year_may_lead:
            raise _ambiguous(name, f"the year in {short[np.argmax(years)][0]!r} has two digits")
    is_settled = day_first != (second > 12) or all(m["first"] == m["second"] for m in in_digits)
    if not is_settled:
        raise _ambiguous(name, f"{in_digits[0][0]!r} may have the day or the month first")
    has_order = pd.Series([bool(match and match["first"]) for match in found])
    others = pd.Series([bool(match) for match in found]) & ~has_order
    parts = [_parse(values[has_order], day_first), _parse(values[others], False)]
    return pd.concat(parts).reindex(values.index)


def _parse(values: pd.Series, day_first: bool) -> pd.Series:
    """By the first value's format, which is quick, and the rest one by one."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        quick = pd.to_datetime(values, dayfirst=day_first, errors="coerce", utc=True)
        rest = values[quick.isna()]
        slow = pd.to_datetime(rest, dayfirst=day_first, errors="coerce", utc=True, format="mixed")
    return quick.dt.as_unit("us").fillna(slow.dt.as_unit("us"))


def _in_one_century(moments: pd.Series) -> pd.Series:
    """Two-digit years run on from the widest gap between them: 55, 99 and 04 end in 2004."""
    years = np.unique(moments.dt.year % 100)
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    limit = date.today().year + YEARS_AHEAD
    last = limit - (limit - last) % 100
    return moments.map(lambda moment: moment.replace(year=last - (last - moment.year) % 100))


def _ambiguous(name: str, cause: str) -> ValueError:
    return ValueError(
        f"Column `{name}` is ambiguous: {cause}. Give its format, as in "
        f"--type {quote(name)}=%d/%m/%Y (%y is a year of two digits), or "
        f"--type {quote(name)}=category (in Python, types=)."
    )


def zone_of_offsets(texts: pd.Series, moments: pd.Series) -> str | None:
    """A zone whose clocks match those of times written with offsets such as +01:00 and +02:00."""
    rows = np.flatnonzero(moments.dt.year.between(1900, 2200))  # Not placeholders, such as 9999.
    rows = rows[:: len(rows) // OFFSETS_CHECKED + 1]
    sign, hours, minutes = texts.iloc[rows].astype(str).str.extract(OFFSET).fillna(0).to_numpy().T
    offsets = np.where(sign == "-", -60, 60) * (60 * hours.astype(int) + minutes.astype(int))
    if not offsets.any():
        return None
    instants = pd.DatetimeIndex(moments.iloc[rows]).to_pydatetime()
    expected = [(at, timedelta(seconds=int(s))) for at, s in zip(instants, offsets, strict=True)]
    for name in sorted(zoneinfo.available_timezones()):
        zone = zoneinfo.ZoneInfo(name)
        if all(at.astimezone(zone).utcoffset() == offset for at, offset in expected):
            return name
    return None


def show_date(seconds: float) -> str:
    return str(pd.Timestamp(round(seconds), unit="s")).removesuffix(" 00:00:00")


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
