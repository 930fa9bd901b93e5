"""Whether a column holds numbers, dates or the levels of a category."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

from featsieve.data.dates import as_dates

CODE = r"^0\d|^\d{19,}$"  # Digits that a number would not keep.
NOT_A_NUMBER = (
    *("", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing", "?", "-", "--", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
EPOCH = pd.Timestamp(0).as_unit("s")


def finite(values: np.ndarray) -> np.ndarray:
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


@dataclass(frozen=True, eq=False)
class Column:
    values: np.ndarray
    levels: tuple[str, ...] | None = None
    is_date: bool = False


def type_column(column: pd.Series, name: str, *, may_be_codes: bool = True) -> Column:
    """Type a column by what it holds. A declared category, and codes such as 007, stay labels."""
    kind = column.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: split `{name}` into two real columns.")
    if kind == "M":
        return Column(_seconds(column), is_date=True)
    if kind == "m":
        return Column(pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan))
    if kind in "biuf":
        return Column(finite(column.to_numpy(float)))
    try:
        codes, distinct = pd.factorize(column.astype(object))
    except TypeError as error:
        raise ValueError(
            f"Column `{name}` holds lists or other nested values. Flatten it or leave it out."
        ) from error
    is_declared = isinstance(column.dtype, pd.CategoricalDtype) or "dictionary" in str(column.dtype)
    typed = None if is_declared and may_be_codes else _as_numbers(pd.Series(distinct), may_be_codes)
    if typed is None:
        level, levels = pd.factorize(pd.Series(distinct).map(str).astype(object), sort=True)
        typed = Column(level.astype(float), levels=tuple(levels))
    return replace(typed, values=np.append(typed.values, np.nan)[codes])


def _as_numbers(distinct: pd.Series, may_be_codes: bool) -> Column | None:
    """None if these are neither numbers nor dates."""
    holds = types.infer_dtype(distinct)
    if holds in ("date", "datetime", "datetime64"):
        return Column(_seconds(distinct), is_date=True)
    if holds == "period":
        return Column(_seconds(distinct.map(lambda period: period.start_time)), is_date=True)
    if holds in ("time", "timedelta"):
        return Column(pd.to_timedelta(distinct.astype(str)).dt.total_seconds().to_numpy())
    numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float, na_value=np.nan)
    text = distinct.map(str).astype(object)
    words = text[np.isnan(numbers)]
    only_gaps = len(words) < len(text) and words.str.strip().str.lower().isin(NOT_A_NUMBER).all()
    if words.empty or only_gaps:
        are_codes = may_be_codes and holds == "string" and text.str.match(CODE).any()
        return None if are_codes else Column(finite(numbers))
    if holds == "string":
        with suppress(ValueError):  # Dates that could be read two ways stay labels.
            if (moments := as_dates(text.str.strip().replace("", None), "")) is not None:
                return Column(_seconds(moments), is_date=True)
    return None


def _seconds(moments: pd.Series) -> np.ndarray:
    """On the clock of their own time zone, if they share one, so that noon stays noon."""
    has_one_zone = isinstance(moments.dtype, pd.DatetimeTZDtype)
    naive = (moments if has_one_zone else pd.to_datetime(moments, utc=True)).dt.tz_localize(None)
    return (naive - EPOCH).dt.total_seconds().to_numpy(float, na_value=np.nan)
