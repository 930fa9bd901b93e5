"""Any frame, array or tensor as one typed matrix of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse

from featsieve.data.names import given_names, require_distinct
from featsieve.data.padding import Padding

MAX_COLUMNS = 200_000
BLOCK_CELLS = 2_000_000
MOST_NUMBERED_LEVELS = 100
NOT_A_NUMBER = (
    *("", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "missing", "?", "-", "--", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
EPOCH = pd.Timestamp(0).as_unit("s")


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers as they are, dates as seconds, categories as codes, and NaN for missing.

    `values` is (rows, columns), dense or sparse, or (rows, channels, *positions) for sequences
    and images.
    """

    names: tuple[str, ...]
    values: Any
    levels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    dates: frozenset[str] = frozenset()
    padding: Padding | None = None

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_flat(self) -> bool:
        return bool(self.values.ndim == 2)

    def take(self, rows: Any = slice(None), columns: Any = None) -> "Table":
        if columns is None:
            return replace(self, values=self.values[rows])
        names = tuple(self.names[column] for column in columns)
        return replace(self, names=names, values=self.values[:, columns][rows])

    def renamed(self, names: Sequence[str]) -> "Table":
        new = dict(zip(self.names, given_names(names, len(self.names)), strict=True))
        levels = {new[name]: found for name, found in self.levels.items() if name in new}
        dates = frozenset(new[name] for name in self.dates if name in new)
        return replace(self, names=tuple(new.values()), levels=levels, dates=dates)

    def dense(self) -> np.ndarray:
        return self.values.toarray() if sparse.issparse(self.values) else self.values

    def without_padding(self) -> "Table":
        """With NaN in its place."""
        if self.padding is None:
            return self
        values = np.where(self.padding.cells(self.values), np.nan, self.values)
        return replace(self, values=values, padding=None)

    def thin_and_crowded(self) -> tuple[np.ndarray, np.ndarray]:
        """A sparse table's columns that are mostly zeros, and all the others."""
        is_thin = np.zeros(len(self.names), dtype=bool)
        if sparse.issparse(self.values):
            is_thin = 2 * np.diff(self.values.indptr) < len(self) - 1
        return np.flatnonzero(is_thin), np.flatnonzero(~is_thin)

    def slabs(self) -> Iterator["Table"]:
        """A few columns at a time, each as one dense number per row."""
        width = max(1, BLOCK_CELLS // len(self))
        for start in range(0, len(self.names), width):
            cut = slice(start, start + width)
            slab = replace(self, names=self.names[cut], values=self.values[:, cut])
            values = slab.dense()
            if not self.is_flat:
                values = np.nan_to_num(values).mean(axis=tuple(range(2, values.ndim)))
            yield replace(slab, values=values)

    def show(self, column: int, value: float) -> str | None:
        """A category's level or a date as text; None for a plain number."""
        name = self.names[column]
        if name in self.levels:
            return self.levels[name][int(value)]
        if name in self.dates:
            return str(pd.Timestamp(round(value), unit="s")).removesuffix(" 00:00:00")
        return None


def as_narwhals(X: Any) -> nw.DataFrame | None:
    """X wrapped, if it is any library's frame."""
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
            f"X is a {type(X).__name__}, but should hold the rows themselves. Gather them first, "
            "as in X, y = map(torch.cat, zip(*loader))."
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
            several = ": of several targets, one at a time or their mean" if role == "y" else ""
            raise ValueError(
                f"{role} should hold one value for each of the {n_rows:,} rows, but has shape "
                f"{values.shape}. Pass a single column{several}."
            )
        values = values.reshape(-1)
    if len(values) != n_rows:
        raise ValueError(f"{role} has {len(values):,} values, but X has {n_rows:,} rows.")
    return pd.Series(values).reset_index(drop=True)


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


def default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{position}" for position in range(count))


def as_table(X: Any, feature_axis: int | None = None) -> Table:
    """Type every column of X. X itself is never changed."""
    frame = as_pandas(X)
    data = frame if frame is not None else X if sparse.issparse(X) else as_array(X)
    axis = feature_axis_of(data.shape, feature_axis)
    width = data.shape[axis]
    if not 0 < width <= MAX_COLUMNS:
        raise ValueError(
            f"X has {width} feature(s) (shape={data.shape}) while a minimum of 1 is required, "
            f"and at most {MAX_COLUMNS:,} are supported."
        )
    if frame is not None:
        return _frame_table(frame, tuple(map(str, frame.columns)))
    if data.dtype.kind not in "biuf":
        if data.ndim > 2:
            raise ValueError(f"Sequences and images must hold numbers, but X is {data.dtype}.")
        return _frame_table(pd.DataFrame(data), default_names(width))
    if sparse.issparse(data):
        values = sparse.csc_array(data, dtype=float, copy=True)
        values.sum_duplicates()
        values.eliminate_zeros()
        values.data = _finite(values.data)
        return Table(default_names(width), values)
    floats = np.asarray(data, dtype=float if data.ndim == 2 else np.float32)
    return Table(default_names(width), _finite(np.moveaxis(floats, axis, 1)))


def _finite(values: np.ndarray) -> np.ndarray:
    infinite = np.isinf(values)
    return np.where(infinite, np.nan, values) if infinite.any() else values


def _frame_table(frame: pd.DataFrame, names: tuple[str, ...]) -> Table:
    require_distinct(names)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        return Table(names, _finite(frame.to_numpy(dtype=float)))
    values = np.empty(frame.shape, order="F")
    levels, dates = {}, set()
    for position, (name, (_, column)) in enumerate(zip(names, frame.items(), strict=True)):
        typed = type_column(column, name)
        values[:, position] = typed.values
        if typed.levels is not None:
            levels[name] = typed.levels
        if typed.is_date:
            dates.add(name)
    return Table(names, values, levels, frozenset(dates))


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
        return Column(_finite(column.to_numpy(float)))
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
        return Column(_finite(numbers))
    if holds == "string" and text.str.match(r"\d{4}-\d\d(-\d\d|$)").all():
        moments = pd.to_datetime(text, format="ISO8601", errors="coerce", utc=True)
        if moments.notna().all():
            return Column(_seconds(moments), is_date=True)
    codes, levels = pd.factorize(text, sort=True)
    return Column(codes.astype(float), levels=tuple(levels))


def _seconds(moments: pd.Series) -> np.ndarray:
    naive = pd.to_datetime(moments, utc=True).dt.tz_localize(None)
    return (naive - EPOCH).dt.total_seconds().to_numpy(float, na_value=np.nan)
