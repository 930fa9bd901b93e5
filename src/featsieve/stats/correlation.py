"""How columns go together, with each other and with the target."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse, special
from scipy.sparse.csgraph import connected_components

from featsieve.data.order import ranks, sparse_ranks
from featsieve.data.table import Table
from featsieve.data.target import Target

LINKED = 0.7
RARE_LEVEL = 10
MOST_STAND_INS = 3
WORTH_NAMING = 0.03
SLAB = 1000


def unit_columns(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred, weighted columns of length 1, so that a dot product is a correlation.

    Missing values count as the column's mean, and a constant column becomes zero.
    """
    present = ~np.isnan(values)
    filled = np.where(present, values, 0.0)
    mean = weights @ filled / np.maximum(weights @ present, 1e-300)
    centred = np.where(present, filled - mean, 0.0) * np.sqrt(weights)[:, None]
    length = np.linalg.norm(centred, axis=0)
    return centred / np.where(length > 1e-9 * np.abs(mean) * np.sqrt(weights.sum()), length, np.inf)


def rank_basis(table: Table, weights: np.ndarray, target: Target | None = None) -> np.ndarray:
    """(rows, columns) whose dot products are Spearman correlations.

    A category's levels are ranked by their mean target, or else by how common they are.
    """
    outcome = None if target is None else ranks(target.values[:, None].astype(float))[:, 0]
    slabs = []
    for slab in table.slabs():
        values = slab.values.copy()
        for column in np.flatnonzero([name in table.levels for name in slab.names]):
            values[:, column] = level_scores(values[:, column], outcome)
        slabs.append(unit_columns(ranks(values), weights).astype(np.float32))
    return np.hstack(slabs) if slabs else np.empty((len(table), 0), dtype=np.float32)


def level_scores(column: np.ndarray, outcome: np.ndarray | None) -> np.ndarray:
    level = _common_levels(column)
    counts = np.bincount(level)
    if outcome is None:
        return counts[level] + level / len(counts)
    return (np.bincount(level, outcome) / counts)[level]


def _common_levels(column: np.ndarray) -> np.ndarray:
    """Codes from 0, with rare levels pooled so that they cannot memorise the target."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    rare = counts[level] < min(RARE_LEVEL, len(column) / 20)
    return np.unique(np.where(rare, -1, level), return_inverse=True)[1]


def label_association(
    table: Table, target: Target, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's correlation with the target, and its p-value for independent rows.

    Spearman's for a number against an amount or two classes. Where either side has no order, the
    unsigned correlation ratio (or Cramér's V), less what chance alone would give.
    """
    if target.task == "multiclass":
        outcomes = np.eye(len(target.classes))[target.values]
    else:
        outcomes = ranks(target.values[:, None].astype(float))
    spanned = linalg.orth(unit_columns(outcomes, weights), rcond=1e-6)
    n_rows = weights.sum() ** 2 / (weights @ weights)
    n_outcomes = spanned.shape[1]
    projected = _projected_ranks(table, weights, spanned)
    explained = np.square(projected).sum(axis=1)
    n_contrasts = np.ones(len(projected))
    is_category = np.array([name in table.levels for name in table.names])
    for column in np.flatnonzero(is_category):
        level = _common_levels(table.values[:, column])
        sums = np.array([np.bincount(level, np.sqrt(weights) * axis) for axis in spanned.T])
        explained[column] = (np.square(sums) / np.bincount(level, weights)).sum()
        n_contrasts[column] = max(level.max(), 1)
    freedom = n_contrasts * n_outcomes
    beyond_chance = np.maximum(explained - freedom / n_rows, 0) / np.minimum(
        n_contrasts, n_outcomes
    )
    correlation = np.sqrt(beyond_chance)
    if target.task != "multiclass":
        signed = projected[:, 0] * np.sign(spanned[:, 0] @ unit_columns(outcomes, weights)[:, 0])
        correlation = np.where(is_category, correlation, signed)
    return np.clip(correlation, -1, 1), special.chdtrc(freedom, n_rows * explained)


def _projected_ranks(table: Table, weights: np.ndarray, spanned: np.ndarray) -> np.ndarray:
    """(columns, directions): each column's rank correlation with some centred unit vectors."""
    if not sparse.issparse(table.values):
        return np.vstack(
            [unit_columns(ranks(s.values), weights).T @ spanned for s in table.slabs()]
        )
    places, of_zero = sparse_ranks(table.values)
    places.data = np.nan_to_num(places.data - np.repeat(of_zero, np.diff(places.indptr)))
    squares = weights @ places.power(2) - np.square(weights @ places) / weights.sum()
    length = np.sqrt(np.where(squares > 1e-9, squares, np.inf))
    return places.T @ (np.sqrt(weights)[:, None] * spanned) / length[:, None]


def linked_groups(basis: np.ndarray) -> np.ndarray:
    """Each column's group, from chains of |correlation| >= 0.7, never holding all pairs at once."""
    width = basis.shape[1]
    group = np.arange(width)
    for start in range(0, width, SLAB):
        strength = np.abs(basis[:, start : start + SLAB].T @ basis[:, start:])
        first, second = np.nonzero(strength >= LINKED)
        ends = (group[first + start], group[second + start])
        links = sparse.coo_array((np.ones(len(first)), ends), shape=(width, width))
        group = connected_components(links, directed=False)[1][group]
    return group


def correlated_features(basis: np.ndarray, feature_of_column: np.ndarray) -> list[np.ndarray]:
    """Each set of two or more features whose columns are linked."""
    group = linked_groups(basis)
    shared = np.flatnonzero(np.bincount(group) > 1)
    sets = {tuple(np.unique(feature_of_column[group == label])) for label in shared}
    return [np.array(members) for members in sorted(sets) if len(members) > 1]


def unexplained_in_order(correlation: np.ndarray, n_rows: int) -> np.ndarray:
    """The share of each column's variance that the columns before it cannot predict.

    The ridge grows with width, since many columns predict any other on few rows by chance.
    """
    width = len(correlation)
    ridge = 1e-4 + min(0.1, 0.1 * (width / n_rows) ** 2)
    factor = np.linalg.cholesky(correlation + ridge * np.eye(width))
    return np.minimum(np.square(np.diag(factor)), 1.0)


@dataclass(frozen=True)
class StandIns:
    columns: tuple[int, ...]
    explained: float


def stand_ins(
    basis: np.ndarray, wanted: np.ndarray, pool: np.ndarray, n_rows: float
) -> list[StandIns]:
    """For each wanted column, the few of `pool` that best predict it, with the adjusted R².

    `n_rows` is how many rows of equal weight the basis is worth.
    """
    if not len(pool):
        return [StandIns((), 0.0)] * len(wanted)
    among = (basis[:, pool].T @ basis[:, pool]).astype(float)
    towards = (basis[:, wanted].T @ basis[:, pool]).astype(float)
    # Least squares with a free choice among the pool gains about this much by luck.
    luck = 2 * np.log(20 * len(pool)) / n_rows
    found = []
    for covariance in towards:
        left = np.diag(among).copy()
        explained = 0.0
        factors: list[np.ndarray] = []
        chosen: list[int] = []
        while len(chosen) < MOST_STAND_INS:
            gains = np.where(left > 1e-3, np.square(covariance) / np.maximum(left, 1e-3), 0)
            best = int(gains.argmax())
            if gains[best] < max(WORTH_NAMING, luck * (1 - explained)):
                break
            factor = (among[best] - sum(f * f[best] for f in factors)) / np.sqrt(left[best])
            covariance = covariance - factor * covariance[best] / np.sqrt(left[best])
            left = left - np.square(factor)
            explained = explained + gains[best]
            factors.append(factor)
            chosen.append(int(pool[best]))
        adjusted = 1 - (1 - explained) * (n_rows - 1) / max(n_rows - 1 - len(chosen), 1)
        found.append(StandIns(tuple(chosen), float(np.clip(adjusted, 0, 1))))
    return found
