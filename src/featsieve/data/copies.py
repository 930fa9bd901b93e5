"""Rows that were entered more than once, which must not be split between training and testing."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from featsieve.data.folds import codes
from featsieve.data.order import hash64, ranks
from featsieve.data.table import Table

FEWEST_PATTERNS = 20
MOST_COLUMNS = 2000
CHANCE_OF_A_COPY = 0.01
MOST_DISAGREEMENT = 0.2  # Between the targets of equal rows, as a share of that between any rows.
NEARLY_ALL = 0.98
FEWEST_BESIDE_A_STAMP = 3
MANY_COPIES = 0.1  # Of the rows. Among many columns, one will always make a few rows equal.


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
    own = np.arange(len(table))
    if not FEWEST_PATTERNS <= len(first) < len(table):
        return own
    suspect = (sizes > 1) & _are_unlikely(table, first)
    differs = y != y[first[pattern]]
    # After a join with a lookup table, equal rows have unlike targets, or equal ones by chance.
    label = codes(y)
    others = suspect[pattern] & (own != first[pattern])
    by_chance = 1 - np.bincount(label)[label[first[pattern]]] / len(y)
    is_mixed = np.bincount(pattern, differs) > 0
    mixed_by_chance = 1 - np.exp(np.bincount(pattern, others * np.log1p(-by_chance)))
    if is_mixed[suspect].sum() > MOST_DISAGREEMENT * mixed_by_chance[suspect].sum():
        return own
    return codes(np.where((suspect & ~is_mixed)[pattern], first[pattern], own))


def _are_unlikely(table: Table, rows: np.ndarray) -> np.ndarray:
    """Which of these distinct rows would not recur, were each column drawn on its own."""
    log_chance = np.zeros(len(rows))
    # Leaving columns out can only make a repeat look likelier, and a few thousand are plenty.
    fullest = np.arange(len(table.names))
    if sparse.issparse(table.values):
        fullest = np.argsort(-np.diff(table.values.indptr), kind="stable")
    for chunk in table.take(rows, fullest[:MOST_COLUMNS]).column_chunks():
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


def _are_distinct(values: np.ndarray, share: float = NEARLY_ALL) -> bool:
    return len(np.unique(values)) >= share * len(values)
