"""Drawing each feature from rows that are alike in all the others.

Powers of a feature's ranks, or flags of its levels, are predicted from those of all other features.
A row's donor is one of the few whose predictions are nearest to its own (predictive mean matching).
So values are always real ones, and a twin is seen even if it is a curve or a category.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
from scipy import linalg, sparse
from scipy.spatial import KDTree

from featsieve.data.axes import FeaturePositions, RowIndex
from featsieve.data.batches import Batch
from featsieve.data.order import centred_ranks
from featsieve.data.table import Table
from featsieve.importance.engine import Sampler
from featsieve.stats.correlation import common_levels, unit_columns

MOST_ROWS = 10_000
MOST_COLUMNS, MOST_TERMS = 2000, 2500
HIGHEST_DEGREE, MOST_LEVELS = 4, 20
N_DIRECTIONS, N_NEIGHBOURS = 3, 8


class Matcher:
    """`table` has a column for each position."""

    def __init__(self, table: Table, rng: np.random.Generator) -> None:
        if len(table.names) > MOST_COLUMNS:
            raise ValueError(
                f"conditional=True takes at most {MOST_COLUMNS:,} features, but there are "
                f"{len(table.names):,}. Select some first, or leave it out."
            )
        self._rng = rng
        self._terms, self._owner = _terms(table)
        n_rows, n_terms = self._terms.shape
        ridge = 1e-4 + 0.5 * (n_terms / n_rows) ** 2
        self._precision = linalg.inv(self._terms.T @ self._terms + ridge * np.eye(n_terms))
        self._scaled = self._terms @ self._precision
        self._leverage = 1 / n_rows + np.einsum("rt,rt->r", self._scaled, self._terms)

    def neighbours(self, positions: np.ndarray) -> np.ndarray:
        """(rows, neighbours) for one feature. Each row is predicted as if it had been left out."""
        at = np.flatnonzero(np.isin(self._owner, positions))
        terms, scaled = self._terms[:, at], self._scaled[:, at]
        residuals = np.linalg.solve(self._precision[np.ix_(at, at)], scaled.T).T
        leverage = self._leverage - (residuals * scaled).sum(axis=1)
        predicted = terms - residuals / np.maximum(1 - leverage, 1e-3)[:, None]
        variances, axes = np.linalg.eigh(predicted.T @ predicted)
        # Directions that are hardly predicted would only blur those that are.
        points = predicted @ (axes * np.sqrt(variances.clip(0)))[:, -N_DIRECTIONS:]
        points = points[
            :, np.square(points).sum(axis=0) >= 1e-3 * np.square(points).sum(axis=0).max()
        ]
        points = points + 1e-9 * self._rng.normal(size=points.shape)  # Ties fall at random.
        count = min(N_NEIGHBOURS + 1, len(points))
        return KDTree(points, balanced_tree=False, compact_nodes=False).query(
            points, count, eps=0.5
        )[1][:, 1:]


def _terms(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """(rows, terms) of unit length, and each one's column. Few rows allow only low powers."""
    values, width = np.hstack([chunk.values for chunk in table.column_chunks()]), len(table.names)
    degree = int(np.clip(min(len(table) // 3, MOST_TERMS) // width, 1, HIGHEST_DEGREE))
    powers = np.polynomial.legendre.legvander(2 * centred_ranks(values), degree)[..., 1:]
    blocks = list(powers.swapaxes(0, 1))
    for column, name in enumerate(table.names):
        if name in table.levels:
            level = common_levels(values[:, column])
            blocks[column] = (
                level[:, None] == np.argsort(-np.bincount(level), kind="stable")[:MOST_LEVELS]
            )
            continue
        is_missing = np.isnan(values[:, column])
        n_values = len(np.unique(values[~is_missing, column]))
        blocks[column] = blocks[column][:, : max(n_values - 1, 1)]
        if is_missing.any():
            blocks[column] = np.column_stack([blocks[column], is_missing])
    owner = np.repeat(np.arange(width), [block.shape[1] for block in blocks])
    return unit_columns(np.hstack(blocks, dtype=float), np.ones(len(table))), owner


@dataclass(frozen=True, eq=False)
class MatchedSampler(Sampler):
    """`pool` holds the rows that were matched, and `place` gives each measured row's number
    there."""

    pool: Batch
    place: RowIndex
    neighbours: np.ndarray  # (positions, rows of the pool, neighbours)
    encode: Callable[[Batch], Batch] = lambda batch: batch

    @classmethod
    def of(
        cls, matcher: Matcher, features: FeaturePositions, pool: Batch, place: RowIndex
    ) -> MatchedSampler:
        """The features must not overlap."""
        shape = (sum(pool.widths), len(pool), min(N_NEIGHBOURS, len(pool) - 1))
        neighbours = np.zeros(shape, dtype=np.uint16)
        for positions in features:
            neighbours[positions] = matcher.neighbours(positions)
        return cls(pool, place, neighbours)

    def sample(self, rows: RowIndex, donors: RowIndex) -> Batch:
        """The random donor only picks among the neighbours."""
        own = self.place[rows]
        sources = self.neighbours[:, own, donors % self.neighbours.shape[2]].astype(np.intp)
        each = zip(
            self.pool.parts,
            self.pool.axes,
            np.split(sources, np.cumsum(self.pool.widths)[:-1]),
            strict=True,
        )
        parts = [_gathered(part, axis, at) if len(at) else part[own] for part, axis, at in each]
        return self.encode(replace(self.pool, parts=tuple(parts)))


def _gathered(part: Any, axis: int, sources: np.ndarray) -> Any:
    """Each position from its own rows, which `sources` lists as (positions, rows)."""
    if isinstance(part, nw.DataFrame):
        columns = [
            nw.maybe_reset_index(part[rows, [column]]) for column, rows in enumerate(sources)
        ]
        return nw.concat(columns, how="horizontal")
    if sparse.issparse(part):
        return type(part)(_gathered(part.toarray(), axis, sources))
    return np.moveaxis(np.moveaxis(part, axis, 1)[sources.T, np.arange(len(sources))], 1, axis)
