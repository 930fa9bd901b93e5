"""Which columns can take the place of which others."""

from dataclasses import dataclass

import numpy as np

from featsieve.data.table import Table
from featsieve.stats.correlation import common_levels, unit_columns

MOST_STAND_INS = 3
MOST_TERMS = 8
MOST_LEVELS = 12
WORTH_NAMING = 0.03


@dataclass(frozen=True)
class StandIns:
    columns: tuple[int, ...]
    explained: float  # The adjusted R² of the ranks of the column that they stand in for.


class StandInFinder:
    """Predicts a column's ranks from a cubic in another's ranks, or from a category's levels."""

    def __init__(self, table: Table, basis: np.ndarray, weights: np.ndarray) -> None:
        """`basis` is the table's `rank_basis`."""
        self._table, self._basis, self._weights = table, basis, weights
        self._n_rows = weights.sum() ** 2 / np.square(weights).sum()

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
