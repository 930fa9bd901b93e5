"""Which rows train and which are held out, and the blocks that intervals resample."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from featsieve.data.order import ranks
from featsieve.data.table import Table

N_BLOCKS = 50
N_TIME_BLOCKS = 24
FEWEST_PATTERNS = 20
MOST_COLUMNS = 2000
CHANCE_OF_A_COPY = 0.01


@dataclass(frozen=True, eq=False)
class Fold:
    train: np.ndarray
    test: np.ndarray


def codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def thinned(rows: np.ndarray | int, most: int) -> np.ndarray:
    """At most so many of these rows, or of all rows up to this count, evenly spaced."""
    rows = np.arange(rows) if isinstance(rows, int) else rows
    return rows[:: max(1, ceil(len(rows) / most))]


def independent_units(table: Table, row_hash: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """A code per row. Rows of one group, and copies that chance cannot explain, share a code."""
    copies = _unexplained_copies(table, row_hash)
    if groups is None:
        return copies
    size = len(table)
    links = sparse.coo_array((np.ones(size), (groups, size + copies)), shape=(2 * size, 2 * size))
    joined = codes(connected_components(links, directed=False)[1][groups])
    # A row found in most groups is a default, not a leak, and would chain them all into one.
    return joined if 2 * joined.max() >= groups.max() else groups


def _unexplained_copies(table: Table, row_hash: np.ndarray) -> np.ndarray:
    _, first, pattern = np.unique(row_hash, return_index=True, return_inverse=True)
    own = np.arange(len(table))
    if not FEWEST_PATTERNS <= len(first) < len(table):
        return own
    log_chance = np.zeros(len(first))
    # Leaving columns out can only make a repeat look likelier, and a few thousand are plenty.
    fullest = np.arange(len(table.names))
    if sparse.issparse(table.values):
        fullest = np.argsort(-np.diff(table.values.indptr), kind="stable")
    for slab in table.take(first, fullest[:MOST_COLUMNS]).slabs():
        doubled = (2 * ranks(np.nan_to_num(slab.values, nan=np.inf))).astype(int)
        for column in doubled.T:
            log_chance += np.log(np.bincount(column)[column] / len(first))
    unexplained = log_chance + np.log(len(table)) < np.log(CHANCE_OF_A_COPY)
    # Two measured columns and few distinct rows never fall below that bound, yet leak as much.
    unexplained |= log_chance < -1.5 * np.log(len(first))
    return codes(np.where(unexplained[pattern], first[pattern], own))


def deal(
    units: np.ndarray, strata: np.ndarray, n_hands: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's hand, after dealing whole units in turn, in order of their mean stratum."""
    sizes = np.bincount(units)
    order = np.lexsort((rng.random(len(sizes)), np.bincount(units, strata) / sizes))
    return (np.argsort(order) % n_hands)[units]


def shuffled_folds(
    units: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[Fold]:
    hand = deal(units, strata, n_folds, rng)
    return [Fold(np.flatnonzero(hand != k), np.flatnonzero(hand == k)) for k in np.unique(hand)]


def periods(time: np.ndarray, count: int) -> np.ndarray:
    """Each row's period, of up to `count` with equal rows. One moment is never split."""
    return codes(np.searchsorted(np.sort(time), time) * count // len(time))


def forward_folds(
    time: np.ndarray, groups: np.ndarray | None, n_folds: int, rng: np.random.Generator
) -> list[Fold]:
    """Train on the past and test on the next period; with groups, also on unseen groups."""
    period = periods(time, n_folds + 1)
    folds = []
    for now in range(1, period.max() + 1):
        train = np.flatnonzero(period < now)
        test = np.flatnonzero(period == now)
        if groups is not None:
            unseen = rng.permutation(np.unique(groups[test]))
            if np.isin(groups[train], unseen).mean() > 0.5:
                unseen = unseen[: max(1, len(unseen) // 2)]
            train = train[~np.isin(groups[train], unseen)]
            test = test[np.isin(groups[test], unseen)]
        if len(train) > 1:
            folds.append(Fold(train, test))
    return folds


def resampling_blocks(
    units: np.ndarray, time: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Each row's block: whole units dealt at random, or a stretch of time."""
    if time is not None:
        return periods(time, N_TIME_BLOCKS)
    return deal(units, np.zeros(len(units)), N_BLOCKS, rng)
