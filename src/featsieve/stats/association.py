"""Tests of whether a column goes with an outcome: on its own, or in a pair with another column.

The outcome's scores are weighted and made orthonormal. The sum of their products with a
standardised column that is unrelated to them is then close to standard normal.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from featsieve.data.axes import Outputs
from featsieve.data.order import ranks, sparse_ranks
from featsieve.data.rows import subsample
from featsieve.data.table import Table
from featsieve.data.target import Target
from featsieve.stats.correlation import common_levels, rank_basis, unit_columns
from featsieve.stats.uncertainty import effective_rows, group_design_effect, time_design_effect

N_BINS = 6
LINEAR_SHARE = 2 / 3  # Of the level of the test; the bins get the rest.
LEVELS_IN_PAIRS = 4
ROWS_FOR_PAIRS, CELLS_FOR_PAIRS, PRODUCTS_FOR_PAIRS = 20_000, 4_000_000, 2e9
DIRECTIONS_FOR_PAIRS = 6


class Association(NamedTuple):
    """An entry for each column."""

    correlation: np.ndarray
    p_value: np.ndarray
    design_effect: np.ndarray  # How many rows are worth one independent row.


def label_association(
    table: Table,
    target: Target,
    weights: np.ndarray,
    groups: np.ndarray | None = None,
    time: np.ndarray | None = None,
    residuals: Outputs | None = None,
) -> Association:
    """Each column's correlation with the target, and a p-value for having no tie to it.

    The correlation is Spearman's for a number against an amount or two classes. Where either side
    has no order, it is the unsigned correlation ratio (or Cramér's V), less what chance would give.
    The test also compares a number's sixths, and so sees U shapes and steps. With `time`, the
    rows are in its order. `residuals` take the place of the target's own scores.
    """
    scores = target.objective.scores(target.encoded()) if residuals is None else residuals
    outcomes = unit_columns(scores, weights)
    spanned, width = linalg.orth(outcomes, rcond=1e-6), len(table.names)
    if not (n_outcomes := spanned.shape[1]):
        return Association(np.zeros(width), np.ones(width), np.ones(width))
    # Exposure, censoring and weights can change an outcome's spread where its mean stays.
    outcome = _Outcome(spanned, weights, not target.objective.is_ranked or np.ptp(weights) > 0)
    found = [(*outcome.linear(places), *binned) for places, binned in _chunks(table, outcome)]
    projected, chi_linear, binned, n_contrasts, chi_binned = map(
        np.concatenate, zip(*found, strict=True)
    )

    is_category = np.array([name in table.levels for name in table.names])
    explained = np.where(is_category, binned, np.square(projected).sum(axis=1))
    used = np.where(is_category, n_contrasts, 1)
    beyond_chance = np.maximum(explained - used * n_outcomes / effective_rows(weights), 0)
    correlation = np.sqrt(beyond_chance / np.minimum(used, n_outcomes))
    if target.is_ordered:
        signed = projected[:, 0] * np.sign(spanned[:, 0] @ outcomes[:, 0])
        correlation = np.where(is_category, correlation, signed)

    effects = _design_effects(table, target, outcome.whitened, groups, time)
    p_linear = special.chdtrc(n_outcomes, chi_linear / effects)
    p_binned = special.chdtrc(n_contrasts * n_outcomes, chi_binned / effects)
    p_either = np.minimum(p_linear / LINEAR_SHARE, p_binned / (1 - LINEAR_SHARE)).clip(max=1)
    return Association(correlation.clip(-1, 1), np.where(is_category, p_binned, p_either), effects)


class _Outcome:
    """Sums of `terms` over rows give both a weighted correlation and an unweighted test."""

    def __init__(self, spanned: np.ndarray, weights: np.ndarray, spread_varies: bool) -> None:
        self._n_rows, self._width = spanned.shape
        self._spread_varies = spread_varies
        weighted = np.sqrt(weights)[:, None] * spanned
        self.whitened = np.linalg.qr(weighted)[0]
        spread = np.square(self.whitened).mean(axis=1)
        shares = np.full(self._n_rows, 1 / self._n_rows)
        self.terms = np.column_stack([weighted, self.whitened, weights, spread, shares])
        z = self.whitened * np.sqrt(self._n_rows)
        self._tail = _tail((z * z * z).mean(axis=0), np.square(z * z).mean(axis=0)).max()

    def linear(self, places: Any) -> tuple[np.ndarray, np.ndarray]:
        """From ranks less any constant: correlations with each direction, and chi-squares."""
        squares, shares = places * places, self.terms[:, -1]
        first, second = places.T @ self.terms, squares.T @ self.terms[:, -3:]
        third, fourth = shares @ (squares * places), shares @ (squares * squares)
        weight, mean, raw = self.terms[:, -3].sum(), first[:, -1], second[:, -1]
        length = second[:, 0] - np.square(first[:, -3]) / weight
        projected = (
            first[:, : self._width] / np.sqrt(np.where(length > 1e-9, length, np.inf))[:, None]
        )
        variance = np.where(raw - mean**2 > 1e-9, raw - mean**2, np.inf)
        skew = (third - 3 * mean * raw + 2 * mean**3) / variance**1.5
        kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * raw - 3 * mean**4) / variance**2
        if self._spread_varies:
            variance = np.maximum(variance, second[:, 1] - 2 * mean * first[:, -2] + mean**2)
        chi_square = np.square(first[:, self._width : -3]).sum(axis=1) / variance
        return projected, self._as_if_normal(chi_square, _tail(skew, kurtosis))

    def binned(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """From (bins, ..., terms): the share explained, the number of contrasts, and chi-square."""
        weight, spread, share = np.moveaxis(sums[..., -3:], -1, 0)
        is_filled = share > 0.5 / self._n_rows
        weight, share = np.where(is_filled, weight, np.inf), np.where(is_filled, share, np.inf)
        explained = (np.square(sums[..., : self._width]).sum(axis=-1) / weight).sum(axis=0)
        variance = np.maximum(share, spread) if self._spread_varies else share
        each = np.square(sums[..., self._width : -3]).sum(axis=-1) / variance
        chi_square = self._as_if_normal(each, np.maximum(1 / share - 3, 0)).sum(axis=0)
        return explained, np.maximum(is_filled.sum(axis=0) - 1, 1), chi_square

    def _as_if_normal(self, chi_square: np.ndarray, tail: np.ndarray) -> np.ndarray:
        """Where a rare value meets a rare outcome, their sum has a Poisson's tail, not a normal's.

        This is the deviance of a Poisson of that skew, as in the G-test.
        """
        x = np.sqrt(chi_square * tail * self._tail / self._n_rows).clip(1e-4)
        return chi_square * 2 * ((1 + x) * np.log1p(x) - x) / x**2


def _tail(skew: np.ndarray, kurtosis: np.ndarray) -> np.ndarray:
    """Zero for ranks without ties; for a rare flag, about one over its share."""
    return np.maximum(np.square(skew), kurtosis - 3)


def _chunks(table: Table, outcome: _Outcome) -> Iterator[tuple[Any, tuple[np.ndarray, ...]]]:
    """For a few columns at a time: their ranks, and what `binned` makes of their bins."""
    terms = outcome.terms
    if sparse.issparse(table.values):
        places, of_zero = sparse_ranks(table.values)
        places.data = np.nan_to_num(places.data - np.repeat(of_zero, np.diff(places.indptr)))
        # Its bins are the zeros, and the values on each side of them.
        sides = [(places > 0).T @ terms, (places < 0).T @ terms]
        yield places, outcome.binned(np.array([*sides, terms.sum(axis=0) - sum(sides)]))
        return
    for chunk in table.column_chunks():
        places = ranks(chunk.values)
        bins = np.nan_to_num(places * (N_BINS / len(chunk)), nan=N_BINS).astype(np.int8)
        masks = ((bins == one).T.astype(float) for one in range(bins.max() + 1))
        binned = outcome.binned(np.array([mask @ terms for mask in masks]))
        for column in np.flatnonzero([name in table.levels for name in chunk.names]):
            level = common_levels(chunk.values[:, column])
            by_level = outcome.binned(np.transpose([np.bincount(level, term) for term in terms.T]))
            for found, value in zip(binned, by_level, strict=True):
                found[column] = value
        yield np.nan_to_num(places - ((~np.isnan(places)).sum(axis=0) - 1) / 2), binned


def _design_effects(
    table: Table, target: Target, y: np.ndarray, groups: np.ndarray | None, time: np.ndarray | None
) -> np.ndarray:
    groups = None if groups is None or groups.max() + 1 == len(groups) else groups
    if groups is None and time is None:
        return np.ones(len(table.names))
    effects = []
    for chunk in table.column_chunks():
        basis = rank_basis(chunk, np.ones(len(chunk)), target)
        effect = (
            np.ones(basis.shape[1]) if time is None else time_design_effect(basis[..., None], y)
        )
        by_group = 1 if groups is None else group_design_effect(basis, y, groups)
        effects.append(np.maximum(effect, by_group))
    return np.concatenate(effects)


def pair_p_values(
    table: Table, residuals: Outputs, weights: np.ndarray, alone: Association
) -> np.ndarray:
    """For each column: does its product with any other column go with the residuals?

    Where pairs are too many, one column of each is among those that did best `alone`.
    """
    p_values, rows = np.ones(len(table.names)), subsample(len(table), ROWS_FOR_PAIRS)
    columns = np.argsort(alone.p_value, kind="stable")[: CELLS_FOR_PAIRS // len(rows)]
    weighted = np.sqrt(weights[rows])[:, None] * unit_columns(residuals[rows], weights[rows])
    u = linalg.orth(weighted, rcond=1e-6)[:, :DIRECTIONS_FOR_PAIRS].astype(np.float32)
    if len(columns) < 2 or not u.shape[1]:
        return p_values
    terms, owner = _pair_terms(table.take(rows, columns))
    n_partners = int(
        np.clip(min(PRODUCTS_FOR_PAIRS // terms.size, CELLS_FOR_PAIRS // len(owner)), 1, len(owner))
    )
    partners, squares = terms[:, :n_partners], np.square(terms)
    chi_square = sum(np.square(terms.T @ (partners * direction[:, None])) for direction in u.T)
    # The products' own spread guards against heavy tails, and the usual one against thin cells.
    spreads = (np.square(u).mean(axis=1, keepdims=True), np.float32(1 / len(rows)))
    own, usual = (squares.T @ (squares[:, :n_partners] * spread) for spread in spreads)
    chi_square = chi_square / np.maximum(np.maximum(own, usual), 1e-9)
    chi_square[owner[:, None] == owner[:n_partners]] = 0
    best, n_tried = chi_square.max(axis=1), np.full(len(owner), n_partners)
    best[:n_partners], n_tried[:n_partners] = chi_square.max(axis=0), len(owner)
    of_term = n_tried * special.chdtrc(u.shape[1], best / alone.design_effect[columns[owner]])
    np.minimum.at(p_values, columns[owner], of_term * np.bincount(owner)[owner])
    return p_values


def _pair_terms(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """(rows, terms), standardised: ranks, or flags of the commonest levels; and their columns."""
    blocks, ones = [], np.ones(len(table))
    for chunk in table.column_chunks():
        places = unit_columns(ranks(chunk.values), ones).astype(np.float32)
        for column, name in enumerate(chunk.names):
            blocks.append(places[:, column, None])
            if name in table.levels:
                counts = np.bincount(level := common_levels(chunk.values[:, column]))
                commonest = np.argsort(-counts, kind="stable")[
                    : np.clip(len(counts) - 1, 1, LEVELS_IN_PAIRS)
                ]
                blocks[-1] = unit_columns(1.0 * (level[:, None] == commonest), ones)
    owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    return np.hstack(blocks, dtype=np.float32) * np.float32(len(table) ** 0.5), owner
