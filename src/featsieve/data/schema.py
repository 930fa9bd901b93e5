"""What is inferred about a table: its columns' types, the constants and identifiers among them,
and which rows depend on each other.

Copies and overlapping windows must stay on one side of a split, or even noise predicts.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from featsieve.data.order import hash64, hash_rows, ranks
from featsieve.data.rows import RowMetadata, codes
from featsieve.data.table import BLOCK_CELLS, Table
from featsieve.data.target import MAX_CLASSES

FEWEST_ROWS_TO_TELL = 20
NEARLY_ALL = 0.95
YEARS = (1500, 2200)
THINGS = "user|customer|client|patient|order|row|record|member|subject|account|case|sample|employee"
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|key|u?uid|no|nr)\.?$|^(id[\W_]|unnamed|(row|index|ref|serial|seq|#|)$)"
    rf"|({THINGS}|serial|ref)[\W_]?(id|no|num|number|index|ref)$)|[a-z]I[dD]$"
)

ColumnType = Literal["number", "category", "date"]

FEWEST_PATTERNS = 20
MOST_COMPARED_COLUMNS = 2000
CHANCE_OF_A_COPY = 0.01
MOST_DISAGREEMENT = 0.2  # Between the targets of equal rows, as a share of that between any rows.
ALL_BUT_A_FEW = 0.98
FEWEST_BESIDE_A_STAMP = 3
MANY_COPIES = 0.1  # Of the rows. Among many columns, one will always make a few rows equal.

FEWEST_STEPS = 3
MOSTLY = 0.5
LARGE_MAJORITY = 0.8
FEWEST_WINDOWS = 10
LONG_SERIES = 30  # Windows.
LONG_RUN = 10  # Windows of one class in a row.
FEWEST_RUNS = 3
LAG_COUNTS = (12, 6, 3)
MOST_FAMILIES, MOST_CHANNELS, MOST_STARTS = 8, 8, 24
PROBE_ROWS = 100


@dataclass(frozen=True)
class SetAside:
    verdict: Literal["constant", "identifier"]
    reason: str


GROUP_LABEL = SetAside("identifier", "It names the groups, and models are tested on other groups.")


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


def independent_units(
    table: Table, row_hash: np.ndarray, y: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """A code per row. Rows of one group, and copies of one row, share a code."""
    options = [_copies(table, row_hash, y)]
    if table.is_flat and not sparse.issparse(table.values) and _are_distinct(row_hash):
        options += [_copies(rest, hashes, y) for rest, hashes in _without_stamps(table)]
    copies = min(options, key=np.max)
    if groups is None:
        return copies
    size = len(table)
    links = sparse.coo_array((np.ones(size), (groups, size + copies)), shape=(2 * size, 2 * size))
    joined = codes(connected_components(links, directed=False)[1][groups])
    # A row found in most groups is a default, not a leak, and would chain them all into one.
    return joined if 2 * joined.max() >= groups.max() else groups


def _copies(table: Table, row_hash: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Equal rows are copies if chance cannot explain them, and their targets are equal too."""
    _, first, pattern, sizes = np.unique(
        row_hash, return_index=True, return_inverse=True, return_counts=True
    )
    rows = np.arange(len(table))
    if not FEWEST_PATTERNS <= len(first) < len(table):
        return rows
    suspect = (sizes > 1) & _are_unlikely(table, first)
    differs = y != y[first[pattern]]
    # After a join with a lookup table, equal rows have unlike targets, or equal ones by chance.
    label = codes(y)
    others = suspect[pattern] & (rows != first[pattern])
    by_chance = 1 - np.bincount(label)[label[first[pattern]]] / len(y)
    is_mixed = np.bincount(pattern, differs) > 0
    mixed_by_chance = 1 - np.exp(np.bincount(pattern, others * np.log1p(-by_chance)))
    if is_mixed[suspect].sum() > MOST_DISAGREEMENT * mixed_by_chance[suspect].sum():
        return rows
    return codes(np.where((suspect & ~is_mixed)[pattern], first[pattern], rows))


def _are_unlikely(table: Table, rows: np.ndarray) -> np.ndarray:
    """Which of these distinct rows would not recur, were each column drawn on its own."""
    log_chance = np.zeros(len(rows))
    # Leaving columns out can only make a repeat look likelier, and a few thousand are plenty.
    fullest = np.arange(len(table.names))
    if sparse.issparse(table.values):
        fullest = np.argsort(-np.diff(table.values.indptr), kind="stable")
    for chunk in table.take(rows, fullest[:MOST_COMPARED_COLUMNS]).column_chunks():
        doubled = (2 * ranks(np.nan_to_num(chunk.values, nan=np.inf))).astype(int)
        for column in doubled.T:
            log_chance += np.log(np.bincount(column)[column] / len(rows))
    is_unlikely = log_chance + np.log(len(table)) < np.log(CHANCE_OF_A_COPY)
    # Two measured columns and few distinct rows never fall below that bound, yet leak as much.
    return is_unlikely | (log_chance < -1.5 * np.log(len(rows)))


def _without_stamps(table: Table) -> list[tuple[Table, np.ndarray]]:
    """The table and its row hashes without the dates, and without one more column too.

    That column is the one whose absence makes the most rows equal, such as a batch number.
    """
    columns = np.flatnonzero([name not in table.dates for name in table.names])
    if not len(columns) or sum(_are_distinct(table.values[:, c]) for c in columns[:8]) > 1:
        return []
    bits = np.nan_to_num(table.values[:, columns] + 0.0, nan=np.inf).view(np.uint64)
    cells = hash64(bits + hash64(columns))
    found = [(columns, whole := cells.sum(axis=1))]
    if len(columns) > FEWEST_BESIDE_A_STAMP:
        without_each = whole[:, None] - cells
        stamp = np.count_nonzero(np.diff(np.sort(without_each, axis=0), axis=0), axis=0).argmin()
        if not _are_distinct(without_each[:, stamp], 1 - MANY_COPIES):
            found.append((np.delete(columns, stamp), without_each[:, stamp]))
    return [(table.take(columns=c), hashes) for c, hashes in found if not _are_distinct(hashes)]


def _are_distinct(values: np.ndarray, share: float = ALL_BUT_A_FEW) -> bool:
    return len(np.unique(values)) >= share * len(values)


def with_window_order(metadata: RowMetadata, sequences: np.ndarray, y: np.ndarray) -> RowMetadata:
    """If (rows, steps, channels) overlap by half or more: each row's place in its series or,
    where series are short, the series."""
    if (found := _series(sequences)) is None:
        return metadata
    series, to_go = found
    length = 1 + pd.Series(to_go).groupby(series).transform("max").to_numpy()
    kind = "The rows are overlapping windows, so"
    if np.median(length) < LONG_SERIES:
        return replace(
            metadata,
            groups=series,
            notes=(
                *metadata.notes,
                f"{kind} each series stayed in one fold.",
            ),
        )
    time = -to_go / length
    same_series = series[1:] == series[:-1]
    if same_series.any() and np.mean(np.diff(time)[same_series] < 0) > LARGE_MAJORITY:
        time = -1 - time  # Lags count backwards, but the file runs forwards.
    label = codes(y)
    order = np.lexsort((time, series))
    changes = (np.diff(label[order]) != 0) | (np.diff(series[order]) != 0)
    run = np.cumsum(np.r_[0, changes])[np.argsort(order)]
    has_a_late_class = len(set(label[time <= np.quantile(time, 1 / 6)])) <= label.max()
    if has_a_late_class and np.median(np.bincount(run)) >= LONG_RUN and label.max() < MAX_CLASSES:
        if pd.Series(run).groupby(label).nunique().min() >= FEWEST_RUNS:
            note = f"{kind} each unbroken stretch of one class stayed in one fold."
            return replace(
                metadata,
                groups=run,
                notes=(
                    *metadata.notes,
                    note,
                ),
            )
        time = pd.Series(time).groupby(label).rank(pct=True).to_numpy()
        kind += " within each class"
    note = f"{kind} models were tested on later windows than they were trained on."
    return replace(
        metadata,
        time=time,
        notes=(
            *metadata.notes,
            note,
        ),
    )


def are_windows(sequences: np.ndarray) -> bool:
    """Whether (rows, steps, channels) overlap by half or more."""
    return _series(sequences) is not None


def lag_columns(table: Table) -> list[int]:
    """Three or more columns that hold one series, each a step on from the last; or none.

    Names and places only suggest which to try. The rows must overlap as windows do.
    """
    cells = np.sort(table.values, axis=None)
    if np.count_nonzero(cells[1:] == cells[:-1]) < len(table) / 2:  # Lags repeat each other.
        return []
    numbers = [c for c, name in enumerate(table.names) if name not in table.levels]
    families: dict[str, list[int]] = {}
    for column in sorted(numbers, key=lambda c: (len(table.names[c]), table.names[c])):
        families.setdefault(re.sub(r"\d+", "", table.names[column]), []).append(column)
    orders = [*sorted(families.values(), key=len, reverse=True)[:MOST_FAMILIES], numbers]
    values = table.values
    ordered = cache(lambda column: np.sort(values[:, column]))

    def shares_values(a: int, b: int) -> bool:
        probe = values[-PROBE_ROWS:, a]
        at = np.searchsorted(ordered(b), probe).clip(max=len(values) - 1)
        return bool(np.mean(ordered(b)[at] == probe) > MOSTLY / 2)

    tried = set()
    for stride, order in product(range(1, MOST_CHANNELS + 1), orders):
        starts = range(min(len(order) - 2 * stride, MOST_STARTS))
        start = next((s for s in starts if shares_values(order[s], order[s + stride])), None)
        for n_steps in LAG_COUNTS if start is not None else ():
            columns = tuple(order[start::stride][:n_steps])
            if columns not in tried and _are_lags(values[:, columns]):
                return list(columns)
            tried.add(columns)
    return []


def _are_lags(lags: np.ndarray) -> bool:
    """Where many rows share each window, the lags were joined on from another table.

    Columns beside a shuffled copy of themselves overlap by exactly half, so more is needed.
    """
    found = _series(lags[..., None], longest_shift=(lags.shape[1] - 1) // 2)
    return found is not None and pd.DataFrame(lags).duplicated().mean() < MOSTLY


def _series(
    sequences: np.ndarray, longest_shift: int | None = None
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each window's series, and how many windows follow it there; None if they do not overlap."""
    if sequences.shape[1] < FEWEST_STEPS or not sequences.size:
        return None
    step = max(1, BLOCK_CELLS // sequences[0].size)
    parts = [_stretch_hashes(sequences[i : i + step]) for i in range(0, len(sequences), step)]
    stretches = np.vstack(parts)
    # Distinct windows, in an order made from their content.
    _, first, window = np.unique(
        stretches[:, 0] + hash64(stretches[:, -1]), return_index=True, return_inverse=True
    )
    if (
        len(first) < FEWEST_WINDOWS
        or (successor := _successors(stretches[first], longest_shift)) is None
    ):
        return None
    series, to_go = _chains(successor)
    return series[window], to_go[window]


def _successors(stretches: np.ndarray, longest_shift: int | None) -> np.ndarray | None:
    """Each window's next, or -1: the nearest that begins within it, and agrees to its end."""
    openings, owners = np.unique(stretches[:, 0], return_index=True)
    if len(openings) < LARGE_MAJORITY * len(stretches):  # So few patterns would match by chance.
        return None
    lookup = pd.Index(openings)
    successor = np.full(len(stretches), -1)
    for shift in reversed(range(1, stretches.shape[1])[:longest_shift]):
        found = lookup.get_indexer(stretches[:, shift])
        other = owners[found]
        follows = (found >= 0) & (stretches[other, -1 - shift] == stretches[:, -1])
        successor = np.where(follows & (other != np.arange(len(other))), other, successor)
    return successor if len(np.unique(successor)) > MOSTLY * len(successor) else None


def _chains(successor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last window of each one's series, and how many steps away that is."""
    everyone = np.arange(len(successor))
    last = np.where(successor < 0, everyone, successor)
    to_go = (successor >= 0).astype(int)
    for _ in range(len(successor).bit_length()):  # Each round doubles the reach.
        to_go = to_go + to_go[last]
        last = last[last]
    return last, to_go


def _stretch_hashes(sequences: np.ndarray) -> np.ndarray:
    """(rows, starts): a hash of each run of half a window's steps."""
    steps = hash64(hash_rows(sequences.reshape(-1, sequences.shape[2]))).reshape(len(sequences), -1)
    totals = hash64(steps[:, :-1] + hash64(steps[:, 1:])).cumsum(axis=1)
    totals = np.pad(totals, ((0, 0), (1, 0)))
    n_pairs = max(sequences.shape[1] // 2 - 1, 1)
    return totals[:, n_pairs:] - totals[:, :-n_pairs]
