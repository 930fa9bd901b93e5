"""How columns go together: in groups, and as stand-ins for each other."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from featsieve.data.order import ranks
from featsieve.data.table import Table
from featsieve.data.target import Target
from featsieve.stats.uncertainty import effective_rows

LINKED = 0.7
RARE_LEVEL = 10
SLAB = 1000

MOST_STAND_INS = 3
MOST_TERMS = 8
MOST_LEVELS = 12
WORTH_NAMING = 0.03


def unit_columns(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Centred, weighted columns of length 1, so that a dot product is a correlation.

    Missing values count as the column's mean, and a constant column becomes zero.
    """
    present = ~np.isnan(values)
    if present.all():
        mean = weights @ values / max(weights.sum(), 1e-300)
        centred = values - mean
    else:
        mean = weights @ np.where(present, values, 0.0) / np.maximum(weights @ present, 1e-300)
        centred = np.where(present, values - mean, 0.0)
    centred = centred * np.sqrt(weights)[:, None]
    length = np.linalg.norm(centred, axis=0)
    return centred / np.where(length > 1e-9 * np.abs(mean) * np.sqrt(weights.sum()), length, np.inf)


def rank_basis(table: Table, weights: np.ndarray, target: Target | None = None) -> np.ndarray:
    """(rows, columns) whose dot products are Spearman correlations.

    A category's levels are ranked by their mean target, or else by how common they are.
    """
    outcome = None if target is None else ranks(target.values[:, None].astype(float))[:, 0]
    column_chunks = []
    for chunk in table.column_chunks():
        values = chunk.values.copy()
        for column in np.flatnonzero([name in table.levels for name in chunk.names]):
            values[:, column] = level_scores(values[:, column], outcome)
        column_chunks.append(unit_columns(ranks(values), weights).astype(np.float32))
    return (
        np.hstack(column_chunks) if column_chunks else np.empty((len(table), 0), dtype=np.float32)
    )


def level_scores(column: np.ndarray, outcome: np.ndarray | None) -> np.ndarray:
    level = common_levels(column)
    counts = np.bincount(level)
    if outcome is None:
        return counts[level] + level / len(counts)
    return (np.bincount(level, outcome) / counts)[level]


def common_levels(column: np.ndarray) -> np.ndarray:
    """Codes from 0, with rare levels pooled so that they cannot memorise the target."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    rare = counts[level] < min(RARE_LEVEL, len(column) / 20)
    return np.unique(np.where(rare, -1, level), return_inverse=True)[1]


def linked_groups(basis: np.ndarray) -> np.ndarray:
    """Each column's group, from chains of |correlation| >= 0.7, never holding all pairs at once."""
    width = basis.shape[1]
    group = np.arange(width)
    for start in range(0, width, SLAB):
        strength = np.abs(basis[:, start : start + SLAB].T @ basis[:, start:])
        first, second = np.nonzero(strength >= LINKED)
        if (first == second).all():
            continue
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
    explained: float  # The adjusted R² of the ranks of the column that they stand in for.


class StandInFinder:
    """Predicts a column's ranks from a cubic in another's ranks, or from a category's levels."""

    def __init__(self, table: Table, basis: np.ndarray, weights: np.ndarray) -> None:
        """`basis` is the table's `rank_basis`."""
        self._table, self._basis, self._weights = table, basis, weights
        self._n_rows = effective_rows(weights)

    def together(self, wanted: np.ndarray, pool: np.ndarray) -> list[StandIns]:
        """For each wanted column, the few of `pool` that best predict it, by forward selection."""
        if not len(pool):
            return [StandIns((), 0.0)] * len(wanted)
        terms, owner = self._terms(pool)
        among = (terms.T @ terms).astype(float)
        # Least squares with a free choice among the terms gains about this much by luck.
        luck = 2 * np.log(20 * len(owner)) / self._n_rows
        found = []
        for covariance in (self._basis[:, wanted].T @ terms).astype(float):
            left, explained = np.diag(among).copy(), 0.0
            factors: list[np.ndarray] = []
            chosen: dict[int, None] = {}
            while len(factors) < MOST_TERMS:
                gains = np.where(left > 1e-3, np.square(covariance) / np.maximum(left, 1e-3), 0)
                if len(chosen) == MOST_STAND_INS:
                    gains *= np.isin(owner, list(chosen))
                best = int(gains.argmax())
                if gains[best] < max(WORTH_NAMING, luck * (1 - explained)):
                    break
                factor = (among[best] - sum(f * f[best] for f in factors)) / np.sqrt(left[best])
                covariance = covariance - factor * covariance[best] / np.sqrt(left[best])
                left = left - np.square(factor)
                explained += gains[best]
                factors.append(factor)
                chosen[int(owner[best])] = None
            found.append(StandIns(tuple(chosen), float(self._adjusted(explained, len(factors)))))
        return found

    def alone(self, wanted: np.ndarray, pool: np.ndarray, at_least: float) -> list[StandIns]:
        """For each wanted column, the best few of `pool` that each predict that much of it."""
        if not (len(pool) and len(wanted)):
            return [StandIns((), 0.0)] * len(wanted)
        terms, owner = self._terms(pool)
        starts = np.flatnonzero(np.diff(owner, prepend=-1))
        shares = np.add.reduceat(np.square(self._basis[:, wanted].T @ terms), starts, axis=1)
        shares = self._adjusted(shares, np.diff(starts, append=len(owner)))
        luck = 2 * np.log(20 * len(owner)) / self._n_rows
        found = []
        for row in shares:
            best = np.argsort(-row, kind="stable")[:MOST_STAND_INS]
            best = best[row[best] >= max(at_least, luck)]
            found.append(StandIns(tuple(pool[best].tolist()), float(row[best].min(initial=1))))
        return found

    def _terms(self, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(rows, terms), orthonormal within each column, and the column of each term."""
        root = np.sqrt(self._weights)[:, None]
        linear = self._basis[:, columns].astype(float)
        powers = [linear]
        for exponent in (2, 3):
            term = unit_columns((linear / root) ** exponent, self._weights)
            for lower in powers:
                term = term - lower * (lower * term).sum(axis=0)
            length = np.linalg.norm(term, axis=0)
            powers.append(term / np.where(length > 1e-3, length, np.inf))
        blocks = list(np.transpose(powers, (2, 1, 0)))
        for place, column in enumerate(columns):
            if self._table.names[column] in self._table.levels:
                level = common_levels(self._table.column(column))
                commonest = np.argsort(-np.bincount(level), kind="stable")[:MOST_LEVELS]
                flags = unit_columns(1.0 * (level[:, None] == commonest), self._weights)
                q, r = np.linalg.qr(np.column_stack([linear[:, place], flags]))
                blocks[place] = q * (np.abs(np.diag(r)) > 1e-3)
        owner = np.repeat(columns, [block.shape[1] for block in blocks])
        return np.hstack(blocks, dtype=np.float32), owner

    def _adjusted(self, explained: np.ndarray | float, n_terms: np.ndarray | int) -> np.ndarray:
        degrees = np.maximum(self._n_rows - 1 - n_terms, 1)
        return np.clip(1 - (1 - explained) * (self._n_rows - 1) / degrees, 0, 1)
