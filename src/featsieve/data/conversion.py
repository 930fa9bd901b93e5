"""Users' frames, arrays and tensors as pandas or NumPy, and their columns as numbers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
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


def as_narwhals(X: Any) -> nw.DataFrame | None:
    """X wrapped, if it is any library's frame."""
    if isinstance(X, np.ndarray):
        return None
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first, for example with X.collect().")
    return frame if isinstance(frame, nw.DataFrame) else None


def as_pandas(X: Any) -> pd.DataFrame | None:
    """X as a pandas frame, if it is any library's frame."""
    if isinstance(X, pd.DataFrame):
        return X
    frame = as_narwhals(X)
    return None if frame is None else frame.to_pandas()


def is_uniform_pandas(X: Any) -> bool:
    """Whether X is a pandas frame that one NumPy array of numbers can hold unchanged."""
    if not isinstance(X, pd.DataFrame) or X.dtypes.nunique() != 1:
        return False
    return isinstance(dtype := X.dtypes.iloc[0], np.dtype) and dtype.kind in "biuf"


def as_array(X: Any) -> np.ndarray:
    if hasattr(X, "detach"):  # A tensor; half-precision kinds have no NumPy type.
        X = X.detach().cpu()
        return (X.float() if X.is_floating_point() and X.itemsize < 4 else X).numpy()
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        return np.array(X, dtype=object)  # Else numbers beside text would turn into text.
    return np.asarray(X)


def as_block(X: Any) -> np.ndarray:
    """One input, with all its rows, as an array."""
    if any(kind.__module__.startswith("torch.utils.data") for kind in type(X).__mro__):
        raise ValueError(
            f"X is a {type(X).__name__}. Give the rows themselves, or a DataLoader of them."
        )
    if is_ragged(X):
        raise ValueError(
            "X holds sequences of unequal length. Pad them into one array, as with "
            "torch.nn.utils.rnn.pad_sequence(X, batch_first=True); padding is left as it is."
        )
    return as_array(X)


def is_ragged(X: Any) -> bool:
    if hasattr(X, "batch_sizes"):  # A PackedSequence.
        return True
    return isinstance(X, list) and len({len(x) for x in X if getattr(x, "ndim", 0) > 1}) > 1


def as_series(values: Any, role: str, n_rows: int) -> pd.Series:
    """One value per row, matched by position."""
    if (frame := as_pandas(values)) is not None and frame.shape[1] == 1:
        values = frame.iloc[:, 0]
    elif not isinstance(values, pd.Series):
        series = nw.from_native(values, series_only=True, pass_through=True)
        values = series.to_pandas() if isinstance(series, nw.Series) else values
    if not isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        values = as_array(values)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{role} should hold one value for each of the {n_rows:,} rows, but has shape "
                f"{values.shape}. Pass a single column."
            )
        values = values.reshape(-1)
    if len(values) != n_rows:
        raise ValueError(f"{role} has {len(values):,} values, but X has {n_rows:,} rows.")
    return pd.Series(values).reset_index(drop=True)


def order_warning(X: Any, y: Any, others: dict[str, Any]) -> tuple[str, ...]:
    """Only a warning: a shuffled frame with `pd.Series(values)` looks the same, and is right."""
    if not (isinstance(X, pd.DataFrame) and X.index.is_unique):
        return ()
    return tuple(
        f"{role} has the index of X in another order, but rows are matched by position. If the "
        f"index says which row is which, give {role}.loc[X.index]."
        for role, values in ({"y": y} | others).items()
        if isinstance(values, pd.Series | pd.DataFrame)
        and not values.index.equals(X.index)
        and X.index.isin(values.index).all()
    )


def feature_axis_of(shape: Sequence[int], feature_axis: int | None) -> int:
    if len(shape) < 2:
        raise ValueError(
            f"X should have rows and features, but has shape {tuple(shape)}. "
            "Reshape your data with X.reshape(-1, 1) if it is a single feature."
        )
    if feature_axis is None and len(shape) > 2:
        raise ValueError(
            f"X has {len(shape)} dimensions, shape {tuple(shape)}, so feature_axis must say which "
            "one holds the features: 1 for (rows, channels, ...), -1 for (rows, ..., channels)."
        )
    axis = 1 if feature_axis is None else feature_axis
    if not 0 < (axis + len(shape) if axis < 0 else axis) < len(shape):
        raise ValueError(
            f"feature_axis={axis} does not fit X of shape {tuple(shape)}. Axis 0 holds the rows; "
            f"choose from 1 to {len(shape) - 1}."
        )
    return axis % len(shape)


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
