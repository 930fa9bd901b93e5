"""Whether a column holds numbers, dates or the levels of a category."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api import types

MOST_NUMBERED_LEVELS = 100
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


def type_column(column: pd.Series, name: str) -> Column:
    """Type a column by what it holds, so that the storage type does not change the answer."""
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
    typed = _type_distinct(pd.Series(distinct), isinstance(column.dtype, pd.CategoricalDtype))
    return replace(typed, values=np.append(typed.values, np.nan)[codes])


def _type_distinct(distinct: pd.Series, declared_category: bool) -> Column:
    holds = types.infer_dtype(distinct)
    if holds in ("date", "datetime", "datetime64"):
        return Column(_seconds(distinct), is_date=True)
    if holds == "period":
        return Column(_seconds(distinct.map(lambda period: period.start_time)), is_date=True)
    if holds in ("time", "timedelta"):
        return Column(pd.to_timedelta(distinct.astype(str)).dt.total_seconds().to_numpy())
    numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float, na_value=np.nan)
    are_codes = declared_category and holds == "integer" and len(distinct) <= MOST_NUMBERED_LEVELS
    text = distinct.map(str).astype(object)
    words = text[np.isnan(numbers)]
    only_gaps = len(words) < len(text) and words.str.strip().str.lower().isin(NOT_A_NUMBER).all()
    if not are_codes and (words.empty or only_gaps):
        return Column(finite(numbers))
    if holds == "string" and text.str.match(r"\d{4}-\d\d(-\d\d|$)").all():
        moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if moments.notna().all():
            return Column(_seconds(moments), is_date=True)
    codes, levels = pd.factorize(text, sort=True)
    return Column(codes.astype(float), levels=tuple(levels))


def _seconds(moments: pd.Series) -> np.ndarray:
    naive = pd.to_datetime(moments, utc=True).dt.tz_localize(None)
    return (naive - EPOCH).dt.total_seconds().to_numpy(float, na_value=np.nan)
