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
NEARLY_ALL = 0.8
LONG_SERIES = 30  # Windows.


def with_window_order(facts: RowFacts, sequences: np.ndarray) -> RowFacts:
    """If (rows, steps, channels) overlap by half or more: each row's place in its series or,
    where series are short, the series."""
    if sequences.shape[1] < FEWEST_STEPS or not sequences.size:
        return facts
    step = max(1, BLOCK_CELLS // sequences[0].size)
    parts = [_stretch_hashes(sequences[i : i + step]) for i in range(0, len(sequences), step)]
    stretches = np.vstack(parts)
    # Distinct windows, in an order made from their content.
    _, first, window = np.unique(
        stretches[:, 0] + scramble(stretches[:, -1]), return_index=True, return_inverse=True
    )
    if (successor := _successors(stretches[first])) is None:
        return facts
    series, to_go = _chains(successor)
    length = 1 + pd.Series(to_go).groupby(series).transform("max").to_numpy()
    found = "The rows are overlapping windows, so"
    if np.median(length) < LONG_SERIES:
        note = f"{found} each series stayed in one fold."
        return replace(facts, groups=series[window], notes=(note,))
    note = f"{found} models were tested on later windows than they were trained on."
    return replace(facts, time=-(to_go / length)[window], notes=(note,))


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
    salts = scramble(np.arange(sequences.shape[2])) | np.uint64(1)
    steps = scramble(cell_bits(sequences) @ salts)
    totals = scramble(steps[:, :-1] + scramble(steps[:, 1:])).cumsum(axis=1)
    totals = np.pad(totals, ((0, 0), (1, 0)))
    n_pairs = max(sequences.shape[1] // 2 - 1, 1)
    return totals[:, n_pairs:] - totals[:, :-n_pairs]
