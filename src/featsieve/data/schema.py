"""What each column is: its type, and whether it is set aside as a constant or an identifier."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from featsieve.data.table import Table

FEWEST_ROWS_TO_TELL = 20
NEARLY_ALL = 0.95
YEARS = (1500, 2200)
THINGS = "user|customer|client|patient|order|row|record|member|subject|account|case|sample|employee"
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|key|u?uid|no|nr)\.?$|^(id[\W_]|unnamed|(row|index|ref|serial|seq|#|)$)"
    rf"|({THINGS}|serial|ref)[\W_]?(id|no|num|number|index|ref)$)|[a-z]I[dD]$"
)

ColumnType = Literal["number", "category", "date"]


@dataclass(frozen=True)
class SetAside:
    verdict: Literal["constant", "identifier"]
    reason: str


@dataclass(frozen=True)
class Schema:
    types: dict[str, ColumnType]  # Of all columns, in input order.
    set_aside: dict[str, SetAside]
    notes: tuple[str, ...]


def infer_schema(
    table: Table,
    not_identifiers: Collection[str],
    read_all_rows: Callable[[list[str]], Iterable[Table]] | None,
) -> Schema:
    """If `table` lacks some of the user's rows, what it suggests is checked on all of them."""
    found = _constants(table)
    whole_numbers = []
    for name, values in _distinct_columns(table):
        if name in not_identifiers or name in table.dates:
            continue
        if name in table.levels:
            reason = "Text that differs from row to row, as in a name or a code."
            found[name] = SetAside("identifier", reason)
        elif not (values % 1).any():
            whole_numbers.append(name)
    parts: Iterable[Table] = [table.select(whole_numbers)]
    if read_all_rows is not None:
        constants = [name for name in found if found[name].verdict == "constant"]
        parts = read_all_rows([*constants, *whole_numbers])
        found = {name: why for name, why in found.items() if why.verdict != "constant"}
    for part in parts:
        found |= _constants(part)
        for name, values in _distinct_columns(part):
            if name in whole_numbers and (why := _why_identifier(name, values)):
                found[name] = SetAside("identifier", why)
    types: dict[str, ColumnType] = {
        name: "category" if name in table.levels else "date" if name in table.dates else "number"
        for name in table.names
    }
    return Schema(types, found, _stray_text_notes(table))


def _constants(table: Table) -> dict[str, SetAside]:
    sparse_columns, dense_columns = table.sparse_and_dense_columns()
    found = {}
    if len(sparse_columns):
        zeros = sparse_columns[np.diff(table.values.indptr)[sparse_columns] == 0]
        found = {table.names[column]: "Zero in every row." for column in zeros}
        table = table.take(columns=dense_columns)
    for part in table.column_chunks() if table.is_flat else [table]:
        cells = np.nan_to_num(part.values, nan=np.inf)
        is_same = (cells == cells[:1]).all(axis=(0, *range(2, cells.ndim)))
        for column in np.flatnonzero(is_same):
            is_empty = np.isinf(cells[0, column]).all()
            found[part.names[column]] = f"{'Empty' if is_empty else 'The same'} in every row."
    return {name: SetAside("constant", reason) for name, reason in found.items()}


def _distinct_columns(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """Columns that are mostly filled and hardly ever repeat, each with its sorted values."""
    dense_columns = table.sparse_and_dense_columns()[1]
    table = table if len(dense_columns) == len(table.names) else table.take(columns=dense_columns)
    for chunk in table.column_chunks() if table.is_flat else ():
        ordered = np.sort(chunk.values, axis=0)
        n_present = (~np.isnan(ordered)).sum(axis=0)
        n_distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
        is_filled = n_present >= max(FEWEST_ROWS_TO_TELL, len(table) / 2)
        for column in np.flatnonzero(is_filled & (n_distinct >= NEARLY_ALL * n_present)):
            yield chunk.names[column], ordered[: n_present[column], column]


def _why_identifier(name: str, ordered: np.ndarray) -> str | None:
    steps = np.diff(ordered)
    if not steps.all():
        return None
    if ID_NAME.search(name.strip()):
        return "Whole numbers that differ in every row, under the name of an id."
    are_years = YEARS[0] <= ordered[0] and ordered[-1] <= YEARS[1]
    return "Whole numbers that count the rows." if (steps == 1).all() and not are_years else None


def _stray_text_notes(table: Table) -> tuple[str, ...]:
    notes = []
    for name in sorted(table.levels.keys() & set(table.names)):
        levels = pd.Series(table.levels[name][:1000] + table.levels[name][1000:][-20:])
        words = levels[pd.to_numeric(levels, errors="coerce").isna()]
        with_units = len(levels) > 20 and words.str.fullmatch(r"\W?-?[\d.,]+ ?\D{0,6}").all()
        if len(words) and (with_units or (len(levels) > 3 and len(words) < len(levels) / 2)):
            notes.append(
                f"`{name}` is mostly numbers, but text such as {words.iloc[0][:40]!r} "
                "makes it a category."
            )
    return tuple(notes)
