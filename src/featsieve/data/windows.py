"""Sequences that are overlapping windows of a longer series.

Shuffled folds would put the same steps on both sides, where even noise predicts.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from featsieve.data.order import cell_bits, scramble
from featsieve.data.rows import RowFacts
from featsieve.data.table import BLOCK_CELLS

FEWEST_STEPS = 3
MOSTLY = 0.5
SERIES_FOR_GROUPS = 10


def with_window_order(facts: RowFacts, sequences: np.ndarray) -> RowFacts:
    """If (rows, steps, channels) overlap by half or more: each row's series, or its place in it."""
    if sequences.shape[1] < FEWEST_STEPS or (successor := _successors(sequences)) is None:
        return facts
    series, place = np.arange(len(successor)), np.zeros(len(successor))
    for first in np.setdiff1d(series, successor):
        row, seen = successor[first], {first}
        while row >= 0 and row not in seen:
            series[row], place[row] = first, len(seen)
            seen.add(row)
            row = successor[row]
    found = "The rows are overlapping windows, so"
    if np.bincount(series).max() * SERIES_FOR_GROUPS > len(series):
        note = f"{found} models were tested on later windows than they were trained on."
        return replace(facts, time=place, notes=(note,))
    # Named by content, so that the order of the rows cannot matter.
    names = scramble(cell_bits(sequences[series, 0])).sum(axis=1)
    return replace(facts, groups=names, notes=(f"{found} each series stayed in one fold.",))


def _successors(sequences: np.ndarray) -> np.ndarray | None:
    """Each row's next window, or -1: the one that opens with its earliest later stretch."""
    step = max(1, BLOCK_CELLS // sequences[0].size)
    stretches = np.vstack(
        [_stretch_hashes(sequences[i : i + step]) for i in range(0, len(sequences), step)]
    )
    openings = pd.Series(stretches[:, 0]).drop_duplicates(keep=False)
    lookup, rows = pd.Index(openings), np.append(openings.index, -1)
    successor = np.full(len(sequences), -1)
    for later in stretches.T[:0:-1]:
        found = rows[lookup.get_indexer(later)]
        successor = np.where((found >= 0) & (found != np.arange(len(found))), found, successor)
    return successor if len(np.unique(successor)) > MOSTLY * len(successor) else None


def _stretch_hashes(sequences: np.ndarray) -> np.ndarray:
    """(rows, starts): a hash of each run of half a window's steps."""
    salts = scramble(np.arange(sequences.shape[2])) | np.uint64(1)
    steps = scramble(cell_bits(sequences) @ salts)
    totals = scramble(steps[:, :-1] + scramble(steps[:, 1:])).cumsum(axis=1)
    totals = np.pad(totals, ((0, 0), (1, 0)))
    n_pairs = max(sequences.shape[1] // 2 - 1, 1)
    return totals[:, n_pairs:] - totals[:, :-n_pairs]
