"""Ranks and hashes, which put rows and columns in an order that layout and units cannot change."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.table import BLOCK_CELLS, Table


@dataclass(frozen=True, eq=False)
class Fingerprints:
    column_order: np.ndarray
    rows: np.ndarray  # Equal for rows with equal features.


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank in its column, from 0. Ties share their mean rank; NaN stays NaN.

    SciPy's `rankdata` sorts stably, and takes twice as long.
    """
    columns = np.ascontiguousarray(values.T)
    has_gaps = np.isnan(columns).any()  # They slow the sort, unless they are made infinite.
    order = np.argsort(np.nan_to_num(columns, nan=np.inf) if has_gaps else columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    starts_run = np.ones(ordered.shape, dtype=bool)
    starts_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    starts = np.flatnonzero(starts_run)
    lengths = np.diff(starts, append=ordered.size)
    middle = np.repeat(starts % len(values) + (lengths - 1) / 2, lengths)
    result = np.empty(columns.shape)
    np.put_along_axis(result, order, middle.reshape(columns.shape), axis=1)
    return (np.where(np.isnan(columns), np.nan, result) if has_gaps else result).T


def centred_ranks(values: np.ndarray) -> np.ndarray:
    """From -1/2 to 1/2, with 0 for a gap."""
    n_present = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    return np.nan_to_num((ranks(values) + 0.5) / n_present - 0.5)


def sparse_ranks(values: sparse.csc_array) -> tuple[sparse.csc_array, np.ndarray]:
    """The ranks of the stored values, which are not zero, and each column's rank of zero."""
    counts = np.diff(values.indptr)
    column = np.repeat(np.arange(len(counts)), counts)
    n_zeros = values.shape[0] - counts
    data = np.nan_to_num(values.data, nan=np.inf)
    place = pd.Series(data).groupby(column).rank().to_numpy() - 1 + (data > 0) * n_zeros[column]
    place[np.isnan(values.data)] = np.nan
    of_zero = np.bincount(column, data < 0, len(counts)) + (n_zeros - 1) / 2
    places = sparse.csc_array((place, values.indices, values.indptr), values.shape, copy=True)
    return places, of_zero


def hash64(numbers: np.ndarray) -> np.ndarray:
    """Spread whole numbers over 64 bits, so that sums of them rarely collide."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ (mixed >> np.uint64(32))


def _combine(cells: Any, keys: np.ndarray) -> np.ndarray:
    """One hash per row of whole numbers: their sum, each times its column's key.

    The sum wraps around. Keys are made odd, since multiplying by an even number loses bits.
    """
    return cells @ (keys | np.uint64(1))


def hash_rows(values: Any, places: np.ndarray | None = None) -> np.ndarray:
    """Equal for rows with equal values. Cells are told apart by `places`, or else by position."""
    n_cells = prod(values.shape[1:])
    keys = hash64(np.arange(n_cells) if places is None else places)
    if sparse.issparse(values):
        bits = sparse.csr_array((_bits(values.data), values.indices, values.indptr), values.shape)
        return _combine(bits, keys)
    step = max(1, BLOCK_CELLS // n_cells)
    chunks = (values[start : start + step] for start in range(0, len(values), step))
    return np.concatenate([_combine(_bits(chunk.reshape(-1, n_cells)), keys) for chunk in chunks])


def _bits(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).view(np.uint32).astype(np.uint64)


def rank_hash(values: np.ndarray) -> np.ndarray:
    """Of each cell's rank in its column, and so the same in any units."""
    return _hashed(ranks(values))


def _hashed(places: np.ndarray) -> np.ndarray:
    return hash64(np.nan_to_num(2 * places + 1))


def fingerprints(table: Table, target_hash: np.ndarray) -> Fingerprints:
    """Order columns by content (then by name), and hash rows with the columns in that order."""
    if sparse.issparse(table.values):
        cells = _sparse_hashes(table)
    else:
        cells = np.hstack([_cell_hashes(chunk) for chunk in table.column_chunks()])
    # Rows and columns have no fixed places yet, so each side is keyed by the other's hashes.
    column_hash = hash64(_combine(cells.T, target_hash))
    # Yes/no columns can agree on all counts; how they meet other columns tells them apart.
    row_hash = hash64(_combine(cells, column_hash) + target_hash)
    column_hash = _combine(cells.T, row_hash)
    column_order = np.lexsort((np.array(table.names), column_hash))
    return Fingerprints(column_order, _combine(cells, hash64(np.argsort(column_order))))


def _cell_hashes(chunk: Table) -> np.ndarray:
    hashes = rank_hash(chunk.values)
    # A value that fills most of a column hashes to zero, which keeps sparse input sparse.
    return hashes - np.sort(hashes, axis=0)[len(hashes) // 2]


def _sparse_hashes(table: Table) -> sparse.csc_array:
    """The same numbers as `_cell_hashes` gives."""
    sparse_columns, dense_columns = table.sparse_and_dense_columns()
    places, of_zero = sparse_ranks(table.values[:, sparse_columns])
    places.data = _hashed(places.data) - np.repeat(_hashed(of_zero), np.diff(places.indptr))
    dense = [
        sparse.csc_array(_cell_hashes(chunk))
        for chunk in table.take(columns=dense_columns).column_chunks()
    ]
    return sparse.hstack([places, *dense], "csc")[:, np.argsort([*sparse_columns, *dense_columns])]
