"""From typed cells back to the user's own container and column types, for their estimator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.axes import Cells
from featsieve.data.conversion import as_narwhals, as_pandas, feature_axis_of, is_uniform_pandas
from featsieve.data.table import Table

Restore = Callable[[Cells], Any]


@dataclass(frozen=True, eq=False)
class _Lookup:
    """A column's distinct cells, sorted with NaN last, and the user's value for each."""

    cells: np.ndarray
    values: Any

    def __call__(self, cells: np.ndarray) -> Any:
        return self.values[np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)]


class UserColumns:
    """`part` is some of the user's rows and columns, and `typed` the same as a table. `head` has a
    few rows of all columns, whose `names` are given."""

    def __init__(
        self, names: Sequence[str], head: Any, part: Any, typed: Table, feature_axis: int | None
    ) -> None:
        self._place = {name: column for column, name in enumerate(names)}
        self._head, self._axis = head, feature_axis_of(head.shape, feature_axis)
        self._lookups: dict[int, _Lookup] = {}
        is_numbers = isinstance(head, np.ndarray) and head.dtype.kind in "biuf"
        if is_numbers or sparse.issparse(head) or is_uniform_pandas(head):
            return
        for name, cells, values in zip(typed.names, typed.values.T, _columns(part), strict=True):
            distinct, first = np.unique(cells, return_index=True)
            self._lookups[self._place[name]] = _Lookup(distinct, values[first])

    def restorer(self, names: Sequence[str], holds_others: bool) -> Restore:
        """For cells of these columns. The result has them in the user's order, either alone or
        with all others at a constant value."""
        head, given = self._head, np.array([self._place[name] for name in names])
        wanted = np.arange(len(self._place)) if holds_others else np.sort(given)
        if not self._lookups:
            return partial(_as_block, head[:1], self._axis, given, wanted)
        lookups = {column: self._lookups[column] for column in given.tolist()}
        if holds_others:
            is_present = pd.notna(head if isinstance(head, np.ndarray) else as_pandas(head))
            constants = zip(_columns(head), np.asarray(is_present).argmax(axis=0), strict=True)
            held = [_Lookup(np.zeros(1), values[np.array([row])]) for values, row in constants]
            lookups = dict(enumerate(held)) | lookups
        return partial(_as_columns, head[:0], given.tolist(), dict(sorted(lookups.items())))


def _columns(data: Any) -> list[Any]:
    """Each as something that an array of rows can index."""
    if isinstance(data, pd.DataFrame):
        return [column.array for _, column in data.items()]
    frame = as_narwhals(data)
    return list(data.T if frame is None else frame.iter_columns())


def _as_columns(empty: Any, given: list[int], lookups: dict[int, _Lookup], cells: Cells) -> Any:
    typed, unused = dict(zip(given, cells.T, strict=True)), np.zeros(len(cells))
    columns = [lookup(typed.get(column, unused)) for column, lookup in lookups.items()]
    if isinstance(empty, pd.DataFrame):
        # Without a dtype, pandas would turn objects that are text into its own string type.
        pairs = zip(columns, empty.dtypes.iloc[list(lookups)], strict=True)
        series = [pd.Series(values, dtype=dtype, copy=False) for values, dtype in pairs]
        return pd.concat(series, axis=1).set_axis(empty.columns[list(lookups)], axis=1)
    if isinstance(empty, np.ndarray):
        return np.column_stack(columns)
    return nw.concat([column.to_frame() for column in columns], how="horizontal").to_native()


def _as_block(first: Any, axis: int, given: np.ndarray, wanted: np.ndarray, cells: Cells) -> Any:
    """For numbers of one type. A held column is zero if sparse, or as in the `first` row."""
    if isinstance(first, pd.DataFrame):
        block = _as_block(first.to_numpy(), axis, given, wanted, cells)
        return pd.DataFrame(block, columns=first.columns[wanted], copy=False)
    places = np.searchsorted(wanted, given).astype(np.int32)
    if sparse.issparse(first):
        stored = sparse.coo_array(cells)
        entries = (stored.data.astype(first.dtype), (stored.row, places[stored.col]))
        return type(first)(entries, shape=(len(cells), len(wanted)))
    block = np.repeat(np.nan_to_num(first).take(wanted, axis), len(cells), axis=0)
    np.moveaxis(block, axis, 1)[:, places] = cells
    return block
