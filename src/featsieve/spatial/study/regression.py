"""Regression net of the cell and the calendar, with errors from blocks of time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.rows import codes, periods
from featsieve.spatial.study import calendar
from featsieve.stats.uncertainty import Estimate

DAYS_PER_KNOT, TIMES_PER_KNOT, MOST_KNOTS = 21, 20, 60
DAYS_PER_BLOCK, FEWEST_BLOCKS, MOST_BLOCKS = 2, 24, 180
BLOCK_LENGTHS = (1, 4, 12)  # In shortest blocks. An error that lasts shows only in long ones.
FEWEST_LONG_BLOCKS = 4
MOST_STEPS, SETTLED = 8, 0.02


def membership(labels: np.ndarray, weights: np.ndarray, count: int = 0) -> sparse.csr_array:
    """(labels, pairs): multiplying by it gives each label's weighted sums."""
    shape = (max(count, labels.max() + 1), len(labels))
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))), shape)


def _calendar_terms(times: pd.Index) -> np.ndarray:
    """Hour, weekday and season, and a line that may bend every three weeks."""
    days = calendar.days_elapsed(times)
    days = np.arange(len(times)) / 24 if days is None else days
    count = 2 + int(min(days[-1] // DAYS_PER_KNOT, len(times) // TIMES_PER_KNOT, MOST_KNOTS))
    trend = 1 - np.abs(days[:, None] / days[-1] * (count - 1) - np.arange(count))
    return np.hstack([calendar.codes(times), trend.clip(0)])


@dataclass(frozen=True, eq=False)
class Observations:
    """The observations, each of a time and a cell."""

    rows: np.ndarray
    cells: np.ndarray  # Counted from 0.
    blocks: np.ndarray
    terms: np.ndarray  # (times, calendar terms)

    @classmethod
    def of(cls, times: pd.Index, rows: np.ndarray, cells: np.ndarray) -> Observations:
        n_days = calendar.n_days(times) or len(times) // 24
        n_blocks = np.clip(n_days // DAYS_PER_BLOCK, FEWEST_BLOCKS, MOST_BLOCKS)
        blocks = periods(np.arange(len(times)), int(min(n_blocks, len(times) // 3)))
        return cls(rows, codes(cells), blocks[rows], _calendar_terms(times))


@dataclass(frozen=True, eq=False)
class Fit:
    coefficients: np.ndarray
    residuals: np.ndarray
    estimate: Estimate  # Of each contrast; NaN where the data cannot tell.


class CalendarRegression:
    def __init__(self, pairs: Observations, weights: np.ndarray) -> None:
        weights, rows, terms = weights / weights.sum(), pairs.rows, pairs.terms
        self.weights, self._rows, self._cells = weights, rows, pairs.cells
        self._terms, self.blocks = terms, pairs.blocks
        in_cell = weights / np.bincount(self._cells, weights)[self._cells]
        self._cell_means = membership(self._cells, in_cell)
        self._time_sums = membership(rows, weights, len(terms))
        # The terms are the same in all cells, so they are never laid out by pair.
        shared = self._cell_means @ membership(rows, np.ones(len(rows)), len(terms)).T @ terms
        self._terms_by_cell = shared
        gram = terms.T * self._time_sums.sum(axis=1) @ terms
        gram -= shared.T * np.bincount(self._cells, weights) @ shared
        self._inverse = np.linalg.pinv(gram, rcond=1e-10, hermitian=True)
        self._block_sums = membership(self.blocks, weights)

    def adjusted(self, values: np.ndarray) -> np.ndarray:
        """(pairs, columns), less what the cell and the calendar explain."""
        rest = values - (self._cell_means @ values)[self._cells]
        slopes = self._inverse @ (self._terms.T @ (self._time_sums @ rest))
        rest -= (self._terms @ slopes)[self._rows]
        rest += (self._terms_by_cell @ slopes)[self._cells]
        return rest

    def fit(self, x: np.ndarray, y: np.ndarray, gram: np.ndarray, contrasts: np.ndarray) -> Fit:
        """Least squares of an adjusted `y` on an adjusted `x`, whose weighted x'x is `gram`."""
        inverse = np.linalg.pinv(gram, rcond=1e-9, hermitian=True)
        coefficients = inverse @ (self.weights * y @ x)
        residuals, solved = y - x @ coefficients, inverse @ contrasts.T
        influence = x @ solved
        scores = self._block_sums @ (influence * residuals[:, None])
        sizes = self._block_sums @ np.square(influence)
        error, n_blocks = _widest_error(scores, sizes)
        # Where the target is always zero in a range, its residuals alone would show no error.
        noise = np.mean(self.weights * np.square(residuals))
        error = np.maximum(error, np.sqrt(noise * sizes.sum(axis=0)))
        is_known = np.abs(gram @ solved - contrasts.T).max(axis=0) < 1e-4
        value = np.where(is_known, contrasts @ coefficients, np.nan)
        return Fit(coefficients, residuals, Estimate(value, error, n_blocks))

    def by_group(self, x: np.ndarray, fit: Fit, groups: np.ndarray) -> Estimate:
        """The first contrast in each group, pulled towards the whole as far as its data is thin
        (empirical Bayes). `x` is adjusted, and rises by 1 over that contrast."""
        sums, whole = membership(groups, self.weights), fit.estimate[0]
        x = x - (sums @ x / sums.sum(axis=1))[groups]
        size = np.maximum(sums @ np.square(x), 1e-12 * self.weights.sum())
        apart = sums @ (x * fit.residuals) / size
        left = self.weights * x * (fit.residuals - apart[groups] * x)
        scores = sparse.coo_array((left, (groups, self.blocks))).toarray()
        # What a block does to all groups alike is in the whole's error already.
        scores = scores / size[:, None] - scores.sum(axis=0) / size.sum()
        least = np.mean(self.weights * np.square(fit.residuals)) * (1 / size - 1 / size.sum())
        noise = np.maximum(np.square(scores).sum(axis=1), least) + 1e-300
        precision = noise.min() / noise
        spread = max(np.average(np.square(apart) - noise, weights=precision), 0)
        # With few groups, an apparent spread of zero is itself uncertain.
        unsure = spread + noise.min() * np.sqrt(2 / np.square(precision).sum())
        error = np.sqrt(whole.error**2 + noise * unsure / (noise + unsure))
        return Estimate(whole.value + apart * spread / (spread + noise), error, whole.n_blocks)


@dataclass(frozen=True, eq=False)
class Linearised:
    """A model of the target as least squares, with `x` and `y` adjusted.

    For shares it is quasi-Poisson with a log link, and this is its last reweighted step.
    """

    regression: CalendarRegression
    x: np.ndarray
    y: np.ndarray
    gram: np.ndarray

    @classmethod
    def of(
        cls,
        pairs: Observations,
        factors: Sequence[tuple[np.ndarray, int]],
        target: np.ndarray,
        usual: np.ndarray,
        are_shares: bool,
    ) -> Linearised:
        """Each factor is a number for each pair, and how many numbers there can be."""
        x = np.empty((len(target), sum(count for _, count in factors)), order="F")
        logs = np.zeros(len(target))
        for _ in range(MOST_STEPS):
            mean = usual * np.exp(logs) if are_shares else np.ones(len(target))
            working = logs + target / mean - 1 if are_shares else target - usual
            regression, start = CalendarRegression(pairs, mean), 0
            for numbers, count in factors:
                x[:, start : start + count] = regression.adjusted(np.eye(count)[numbers])
                start += count
            y = regression.adjusted(working[:, None])[:, 0]
            gram = x.T * regression.weights @ x
            if not are_shares:
                break
            inverse = np.linalg.pinv(gram, rcond=1e-9, hermitian=True)
            step = working - (y - x @ (inverse @ (regression.weights * y @ x))) - logs
            if regression.weights @ np.square(step) < SETTLED**2:
                break
            logs += step.clip(-1, 1)
        return cls(regression, x, y, gram)

    def fit(self, contrasts: np.ndarray, columns: Any = slice(None)) -> Fit:
        gram = self.gram[columns][:, columns]
        return self.regression.fit(self.x[:, columns], self.y, gram, contrasts)


def _widest_error(scores: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the length of block that gives the widest interval, with the number that it rests on.

    A block that holds much of a rare event fits itself, so its score is scaled up, as by a
    jackknife.
    """
    found = []
    for length in BLOCK_LENGTHS:
        starts = np.arange(0, len(scores), length)
        score, size = (np.add.reduceat(part, starts) for part in (scores, sizes))
        share = size / np.maximum(size.sum(axis=0), 1e-300)
        error = np.sqrt(np.square(score / (1 - share).clip(0.05)).sum(axis=0))
        n_blocks = 1 / np.maximum(np.square(share).sum(axis=0), 1e-9)
        found.append((error * ((length == 1) | (n_blocks >= FEWEST_LONG_BLOCKS)), n_blocks))
    errors, counts = np.swapaxes(found, 0, 1)
    widest = Estimate(0, errors, counts).high.argmax(axis=0), np.arange(errors.shape[1])
    return errors[widest], counts[widest]
