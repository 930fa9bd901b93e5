"""Any frame, array or tensor as one typed matrix of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.conversion import as_array, as_pandas, feature_axis_of, finite, type_column
from featsieve.data.dates import show_date
from featsieve.data.names import given_names, require_distinct
from featsieve.data.padding import Padding

MAX_COLUMNS = 200_000
BLOCK_CELLS = 2_000_000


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

    def take(self, rows: Any = slice(None), columns: Any = None) -> Table:
        if columns is None:
            return replace(self, values=self.values[rows])
        names = tuple(self.names[column] for column in columns)
        return replace(self, names=names, values=self.values[:, columns][rows])

    def select(self, names: Sequence[str]) -> Table:
        place = {name: column for column, name in enumerate(self.names)}
        return self.take(columns=[place[name] for name in names])

    def column(self, column: int) -> np.ndarray:
        return self.take(columns=[column]).dense()[:, 0]

    def renamed(self, names: Sequence[str]) -> Table:
        if tuple(names) == self.names:
            return self
        new = dict(zip(self.names, given_names(names, len(self.names)), strict=True))
        levels = {new[name]: found for name, found in self.levels.items() if name in new}
        dates = frozenset(new[name] for name in self.dates if name in new)
        return replace(self, names=tuple(new.values()), levels=levels, dates=dates)

    def coded_like(self, other: Table) -> Table:
        """With the levels of another part of the same columns. What it lacks becomes missing."""
        names = [n for n in self.names if n in self.levels or n in other.levels]
        values = self.values.copy(order="F") if names else self.values
        for name in names:
            column = values[:, self.names.index(name)]
            codes, levels = np.nan_to_num(column, nan=-1).astype(int), self.levels.get(name)
            if levels is None:  # These rows happen to hold only numbers.
                codes, numbers = pd.factorize(column)
                levels = tuple(f"{number:.15g}" for number in numbers)
            if name in other.levels:
                found = pd.Index(other.levels[name]).get_indexer(levels)
                column[:] = np.append(np.where(found < 0, np.nan, found), np.nan)[codes]
            else:
                column[:] = np.append(pd.to_numeric(list(levels), errors="coerce"), np.nan)[codes]
        return replace(self, values=values, levels=other.levels, dates=other.dates)

    def dense(self) -> np.ndarray:
        return self.values.toarray() if sparse.issparse(self.values) else self.values

    def without_padding(self) -> Table:
        """With NaN in its place."""
        if self.padding is None:
            return self
        values = np.where(self.padding.cells(self.values), np.nan, self.values)
        return replace(self, values=values, padding=None)

    def sparse_and_dense_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """A sparse table's columns that are mostly zeros, and all the others."""
        is_sparse = np.zeros(len(self.names), dtype=bool)
        if sparse.issparse(self.values):
            is_sparse = 2 * np.diff(self.values.indptr) < len(self) - 1
        return np.flatnonzero(is_sparse), np.flatnonzero(~is_sparse)

    def column_chunks(self) -> Iterator[Table]:
        """A few columns at a time, each as one dense number per row."""
        width = max(1, BLOCK_CELLS // len(self))
        for start in range(0, len(self.names), width):
            cut = slice(start, start + width)
            chunk = replace(self, names=self.names[cut], values=self.values[:, cut])
            values = chunk.dense()
            if not self.is_flat:
                values = np.nan_to_num(values).mean(axis=tuple(range(2, values.ndim)))
            yield replace(chunk, values=values)

    def show(self, column: int, value: float) -> str | None:
        """A category's level or a date as text; None for a plain number."""
        name = self.names[column]
        if name in self.levels:
            return self.levels[name][int(value)]
        return show_date(value) if name in self.dates else None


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
        values.data = finite(values.data)
        return Table(default_names(width), values)
    floats = np.asarray(data, dtype=float if data.ndim == 2 else np.float32)
    return Table(default_names(width), finite(np.moveaxis(floats, axis, 1)))


def _frame_table(frame: pd.DataFrame, names: tuple[str, ...]) -> Table:
    require_distinct(names)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        return Table(names, finite(frame.to_numpy(dtype=float)))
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
