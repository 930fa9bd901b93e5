"""Which rows train and which are held out, and the blocks that intervals resample."""

from dataclasses import dataclass
from math import ceil

import numpy as np

N_BLOCKS = 50
N_TIME_BLOCKS = 24


@dataclass(frozen=True, eq=False)
class Fold:
    train: np.ndarray
    test: np.ndarray


def codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def subsample(rows: np.ndarray | int, most: int) -> np.ndarray:
    """At most so many of these rows, or of all rows up to this count, evenly spaced."""
    rows = np.arange(rows) if isinstance(rows, int) else rows
    return rows[:: max(1, ceil(len(rows) / most))]


def assign_folds(
    units: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's hand, after dealing whole units in turn, in order of their mean stratum."""
    sizes = np.bincount(units)
    order = np.lexsort((rng.random(len(sizes)), np.bincount(units, strata) / sizes))
    return (np.argsort(order) % n_folds)[units]


def shuffled_folds(
    units: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[Fold]:
    fold_of_row = assign_folds(units, strata, n_folds, rng)
    return [
        Fold(np.flatnonzero(fold_of_row != k), np.flatnonzero(fold_of_row == k))
        for k in np.unique(fold_of_row)
    ]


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
    return assign_folds(units, np.zeros(len(units)), N_BLOCKS, rng)
