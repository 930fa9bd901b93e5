"""Sequences, or lag columns, that are overlapping windows of a longer series.

Shuffled folds would put the same steps on both sides, where even noise predicts.
"""

import re
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

from featsieve.data.folds import codes
from featsieve.data.order import cell_bits, hash64
from featsieve.data.rows import RowMetadata
from featsieve.data.table import BLOCK_CELLS, Table
from featsieve.data.target import MAX_CLASSES

FEWEST_STEPS = 3
MOSTLY = 0.5
NEARLY_ALL = 0.8
FEWEST_WINDOWS = 10
LONG_SERIES = 30  # Windows.
LONG_RUN = 10  # Windows of one class in a row.
FEWEST_RUNS = 3
LAG_COUNTS = (12, 6, 3)
MOST_FAMILIES, MOST_CHANNELS, MOST_STARTS = 8, 8, 24
PROBE_ROWS = 100


def with_window_order(metadata: RowMetadata, sequences: np.ndarray, y: np.ndarray) -> RowMetadata:
    """If (rows, steps, channels) overlap by half or more: each row's place in its series or,
    where series are short, the series."""
    if (found := _series(sequences)) is None:
        return metadata
    series, to_go = found
    length = 1 + pd.Series(to_go).groupby(series).transform("max").to_numpy()
    kind = "The rows are overlapping windows, so"
    if np.median(length) < LONG_SERIES:
        return replace(metadata, groups=series, notes=(f"{kind} each series stayed in one fold.",))
    time = -to_go / length
    same_series = series[1:] == series[:-1]
    if same_series.any() and np.mean(np.diff(time)[same_series] < 0) > NEARLY_ALL:
        time = -1 - time  # Lags count backwards, but the file runs forwards.
    label = codes(y)
    order = np.lexsort((time, series))
    changes = (np.diff(label[order]) != 0) | (np.diff(series[order]) != 0)
    run = np.cumsum(np.r_[0, changes])[np.argsort(order)]
    has_a_late_class = len(set(label[time <= np.quantile(time, 1 / 6)])) <= label.max()
    if has_a_late_class and np.median(np.bincount(run)) >= LONG_RUN and label.max() < MAX_CLASSES:
        if pd.Series(run).groupby(label).nunique().min() >= FEWEST_RUNS:
            note = f"{kind} each unbroken stretch of one class stayed in one fold."
            return replace(metadata, groups=run, notes=(note,))
        time = pd.Series(time).groupby(label).rank(pct=True).to_numpy()
        kind += " within each class"
    note = f"{kind} models were tested on later windows than they were trained on."
    return replace(metadata, time=time, notes=(note,))


def lag_columns(table: Table) -> list[int]:
    """Three or more columns that hold one series, each a step on from the last; or none.

    Names and places only suggest which to try. The rows must overlap as windows do.
    """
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
            if columns not in tried and _are_windows(values[:, columns]):
                return list(columns)
            tried.add(columns)
    return []


def _are_windows(lags: np.ndarray) -> bool:
    """Where many rows share each window, the lags were joined on from another table."""
    found = _series(lags[..., None])
    return found is not None and pd.DataFrame(lags).duplicated().mean() < MOSTLY


def _series(sequences: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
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
    if len(first) < FEWEST_WINDOWS or (successor := _successors(stretches[first])) is None:
        return None
    series, to_go = _chains(successor)
    return series[window], to_go[window]


def _successors(stretches: np.ndarray) -> np.ndarray | None:
    """Each window's next, or -1: the nearest that begins within it, and agrees to its end."""
    openings, owners = np.unique(stretches[:, 0], return_index=True)
    if len(openings) < NEARLY_ALL * len(stretches):  # So few patterns would match by chance.
        return None
    lookup = pd.Index(openings)
    successor = np.full(len(stretches), -1)
    for shift in reversed(range(1, stretches.shape[1])):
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
    salts = hash64(np.arange(sequences.shape[2])) | np.uint64(1)
    steps = hash64(cell_bits(sequences) @ salts)
    totals = hash64(steps[:, :-1] + hash64(steps[:, 1:])).cumsum(axis=1)
    totals = np.pad(totals, ((0, 0), (1, 0)))
    n_pairs = max(sequences.shape[1] // 2 - 1, 1)
    return totals[:, n_pairs:] - totals[:, :-n_pairs]
