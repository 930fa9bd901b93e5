"""Testing dropped columns, on many rows, against what the kept ones leave unexplained."""

import numpy as np
from scipy import sparse, special

from featsieve.data.batches import Batch
from featsieve.data.encoding import Encoder
from featsieve.data.folds import subsample
from featsieve.data.order import ranks
from featsieve.data.rows import Rows
from featsieve.data.source import MOST_CELLS, DataSource
from featsieve.data.table import Table
from featsieve.data.target import Target
from featsieve.learners.trees import Trees
from featsieve.stats.correlation import label_association
from featsieve.stats.uncertainty import benjamini_hochberg

MOST_NEWCOMERS = 40
TRAINING_ROWS = 200_000
N_BINS = 6


def newcomers(
    source: DataSource, n_rows: int, kept: list[int], dropped: list[int]
) -> dict[int, float]:
    """The dropped columns that say most about the residual, with their p-values."""
    sample = source.sample(n_rows)
    residual = _residual(source, sample, kept)
    leading = np.linalg.eigh(residual.T @ residual)[1][:, ::-1][:, :3]
    directions, p_values = (residual @ leading).T, []
    step = len(dropped) if sparse.issparse(source.X) else MOST_CELLS // len(residual)
    for start in range(0, len(dropped), max(step, 1)):
        table = source.table(sample.positions, dropped[start : start + max(step, 1)])
        p_values += list(len(directions) * _p_values(table, directions, sample.weights).min(axis=1))
    found = np.flatnonzero(benjamini_hochberg(np.array(p_values), 0.05))
    best = sorted(found, key=p_values.__getitem__)[:MOST_NEWCOMERS]
    return {dropped[i]: p_values[i] for i in best}


def _residual(source: DataSource, sample: Rows, kept: list[int]) -> np.ndarray:
    """What trees on the kept columns leave, or on as many of them as fit in memory."""
    target = source.truth(sample)
    weights = sample.weights
    truth = target.matrix()
    if not kept:
        return truth - np.average(truth, axis=0, weights=weights)
    table = source.table(sample.positions, kept[: 3 * MOST_CELLS // len(truth)])
    rows = subsample(len(truth), TRAINING_ROWS)
    encoded = Encoder(table, rows).for_trees(table.dense())
    trees = Trees(
        encoded.values[rows], encoded.is_category, truth[rows], target.task, weights[rows], 0
    )
    return truth - trees.predict_all(Batch((encoded.values,)))


def _p_values(table: Table, directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(columns, directions). Dense columns are tested bin by bin, which also finds a U shape."""
    if sparse.issparse(table.values):
        targets = [Target("residual", "regression", direction) for direction in directions]
        return np.column_stack([label_association(table, one, weights)[1] for one in targets])
    found = []
    for slab in table.slabs():
        bins = np.floor(N_BINS * ranks(slab.values) / len(slab))
        bins = np.where([name in slab.levels for name in slab.names], slab.values, bins)
        found += [[_bin_test(column, one, weights) for one in directions] for column in bins.T]
    return np.array(found)


def _bin_test(bins: np.ndarray, residual: np.ndarray, weights: np.ndarray) -> float:
    """The chance of mean residuals this unequal across bins, if the bins say nothing."""
    codes = np.nan_to_num(bins + 1).astype(int)
    weighted = weights * (residual - np.average(residual, weights=weights))
    sums = np.bincount(codes, weighted)
    squares = np.bincount(codes, np.square(weighted))
    filled = squares > 0
    chi_square = (np.square(sums[filled]) / squares[filled]).sum()
    return float(special.chdtrc(max(filled.sum() - 1, 1), chi_square))


def residual_share(p_value: float, n_rows: int) -> float:
    """About how much of the residual a column with this p-value explains."""
    return float((special.chdtri(N_BINS - 1, max(p_value, 1e-300)) - (N_BINS - 1)) / n_rows)
