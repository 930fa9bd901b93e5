"""Standard errors from blocks of independent rows, and the one test against the baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, special, stats

from featsieve.data.order import centred_ranks
from featsieve.data.rows import codes

SIGNAL_LEVEL = 0.01
# The level is shared between all rows, rows within their groups, and the groups' means.
SHARES = (0.6, 0.25, 0.15)
FEWEST_DEGREES = 5
FEWEST_TELLING_ROWS = 10
LAG_SHARE = 0.2  # Of the rows: how far autocorrelation is followed at most,
LAG_MULTIPLE = 4  # and in multiples of the lag at which it first reaches zero.
TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Estimate:
    value: Any
    error: Any
    n_blocks: Any

    @classmethod
    def joined(cls, parts: Sequence[Estimate]) -> Estimate:
        fields = [np.broadcast_arrays(part.value, part.error, part.n_blocks) for part in parts]
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def __getitem__(self, at: Any) -> Estimate:
        return Estimate(
            *(f[at] for f in np.broadcast_arrays(self.value, self.error, self.n_blocks))
        )

    def transposed(self) -> Estimate:
        return Estimate(*(f.T for f in np.broadcast_arrays(self.value, self.error, self.n_blocks)))

    def over(self, unit: float) -> Estimate:
        return Estimate(self.value / unit, self.error / unit, self.n_blocks)

    @property
    def critical_value(self) -> Any:
        return special.stdtrit(self._freedom, 0.975)

    def bound(self, probability: float) -> Any:
        return self.value + self.error * special.stdtrit(self._freedom, probability)

    @property
    def low(self) -> Any:
        return self.bound(0.025)

    @property
    def high(self) -> Any:
        return self.bound(0.975)

    @property
    def p_value(self) -> Any:
        """One-sided, against a true value of zero or less."""
        return special.stdtr(self._freedom, -self.value / np.maximum(self.error, 1e-300))

    @property
    def _freedom(self) -> Any:
        return np.maximum(self.n_blocks - 1, 1)


def effective_rows(weights: np.ndarray) -> float:
    """How many rows of equal weight would be as informative (Kish)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def block_sums(values: np.ndarray, n_blocks: int, *blocks: np.ndarray) -> np.ndarray:
    """(..., rows) summed into (..., blocks). With several `blocks`, a row counts in each."""
    if values.ndim == 1:
        return np.sum([np.bincount(block, values, n_blocks) for block in blocks], axis=0)
    membership = np.zeros((values.shape[-1], n_blocks))
    for block in blocks:
        membership[np.arange(len(block)), block] += 1
    return values @ membership


def block_mean(sums: np.ndarray, weights: np.ndarray) -> Estimate:
    """sum(sums) / sum(weights) over the last axis, with the error of a ratio of block sums."""
    total = np.maximum(weights.sum(axis=-1), 1e-300)
    mean = sums.sum(axis=-1) / total
    n_blocks = (weights > 0).sum(axis=-1)
    squares = np.square(sums - mean[..., None] * weights).sum(axis=-1)
    return Estimate(
        mean, np.sqrt(squares * n_blocks / np.maximum(n_blocks - 1, 1)) / total, n_blocks
    )


def jackknife(
    statistic: Callable[[np.ndarray], Any], weights: np.ndarray, blocks: np.ndarray
) -> Estimate:
    """A statistic of row weights, with its error from leaving out one block at a time."""
    left_out = np.array([statistic(weights * (blocks != block)) for block in np.unique(blocks)])
    if np.isfinite(left_out).all():  # Masked arrays take longer than a simple statistic does.
        variance = left_out.var(axis=0)
    else:
        variance = np.ma.filled(np.ma.masked_invalid(left_out).var(axis=0), np.nan)
    error = np.sqrt(variance * (len(left_out) - 1))
    return Estimate(statistic(weights), error, len(left_out))


def benjamini_hochberg(p_values: np.ndarray, rate: float = 0.05) -> np.ndarray:
    """Which tests pass with this false discovery rate (Benjamini and Hochberg)."""
    return q_values(p_values) <= rate


def q_values(p_values: np.ndarray) -> np.ndarray:
    """For each test, the lowest false discovery rate at which it passes."""
    return np.atleast_1d(stats.false_discovery_control(np.nan_to_num(p_values, nan=1).clip(0, 1)))


def baseline_p_value(
    predictions: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    *,
    groups: np.ndarray | None = None,
    periods: np.ndarray | None = None,
    cross_validated: bool = False,
) -> float:
    """The chance that predictions, (rows, outputs), would follow an unrelated y this closely.

    `scores` are y's, as `Objective.scores` gives them: mostly ranks, so that a rare class or a
    skewed amount costs no power. The predictions count by rank and by size, since ranks hide a
    large effect in a few rows. With `periods`, rows are in order of time, and each is compared
    only with others of its period.
    """
    a, b = centred_ranks(predictions), scores
    a = a + _clipped_scores(predictions) * a.std(axis=0)
    # In cross-validation each pair of rows meets twice, once on each side of a split.
    inflation = 2.0 if cross_validated and periods is None else 1.0
    strata = np.zeros(len(b), dtype=int) if periods is None else codes(periods)
    a, b = (side - _means(side, strata, weights)[strata] for side in (a, b))
    p_values = [] if periods is None else [_in_time(a, b, weights)]
    if groups is not None or periods is None:
        groups = np.arange(len(b)) if groups is None else codes(groups)
        p_values.append(_by_group(a, b, weights, groups, inflation))
    return max(p_values)


def _clipped_scores(values: np.ndarray) -> np.ndarray:
    """z-scores that no handful of rows can decide, with 0 for a gap."""
    share = min(FEWEST_TELLING_ROWS / len(values), 0.25)
    clipped = values.clip(*np.nanquantile(values, [share, 1 - share], axis=0))
    spread = np.nanstd(clipped, axis=0)
    varies = np.nanmax(clipped, axis=0) > np.nanmin(clipped, axis=0)
    return np.nan_to_num((clipped - np.nanmean(clipped, axis=0)) / np.where(varies, spread, np.inf))


def _by_group(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, groups: np.ndarray, inflation: float
) -> float:
    """Groups count alike, so that a few large ones cannot drown the rest."""
    weights = weights / np.bincount(groups)[groups]
    group_weights = np.bincount(groups, weights)
    n_groups = len(group_weights)
    a, b = (side - np.average(side, axis=0, weights=weights) for side in (a, b))
    a_means, b_means = _means(a, groups, weights), _means(b, groups, weights)
    between, between_variance = _shuffled_dot(a_means, b_means, group_weights)
    p_between = special.ndtr(-_fisher(a_means, b_means, group_weights) / np.sqrt(inflation))
    if n_groups == len(groups):
        return float(p_between)
    a, b = a - a_means[groups], b - b_means[groups]
    within, within_variance = _within_groups(a, b, weights, groups)
    z_all = (between + within) / np.sqrt(inflation * (between_variance + within_variance) + TINY)
    a, b = (_at_one_spread(side, weights, groups) for side in (a, b))
    within, within_variance = _within_groups(a, b, weights, groups)
    z_within = within / np.sqrt(inflation * within_variance + TINY)
    # The variance is the larger of two estimates, so it is too small less often than one would be.
    degrees = max(2 * (n_groups - 1), FEWEST_DEGREES)
    p_values = np.array([*special.stdtr(degrees, [-z_all, -z_within]), p_between])
    return float(min(1.0, *(p_values / SHARES)))


def _within_groups(
    a: np.ndarray, b: np.ndarray, weights: np.ndarray, groups: np.ndarray
) -> tuple[float, float]:
    """Rows of one group may also drift together, which shows as disagreement between groups."""
    dot, variance = _shuffled_dot(a, b, weights)
    by_group = np.bincount(groups, weights * (a * b).sum(axis=1))
    spread = len(by_group) * np.var(by_group, ddof=1) if len(by_group) > 1 else 0.0
    return dot, max(variance, float(spread))


def _at_one_spread(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Groups that only differ in scale would seem to disagree. Small ones follow the rest."""
    variances = _means(np.square(values).sum(axis=1, keepdims=True), groups, weights)
    pooled = variances.mean() / np.bincount(groups)[:, None]
    return values / np.sqrt(variances + pooled + TINY)[groups]


def _in_time(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    dot, variance = _shuffled_dot(a, b, weights)
    effect = time_design_effect(a[:, None], b)[0]
    degrees = max(len(a) / effect - 2, 2)
    return float(special.stdtr(degrees, -dot / np.sqrt(effect * variance + TINY)))


def _shuffled_dot(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted sum of a . b over rows, and its variance if the rows of b were shuffled."""
    squares = np.square(weights)
    a_spread, b_spread = ((side.T * squares) @ side for side in (a, b))
    return float(weights @ (a * b).sum(axis=1)), float((a_spread * b_spread).sum() / squares.sum())


def _fisher(a: np.ndarray, b: np.ndarray, weights: np.ndarray) -> float:
    """A z-score of a . b that stays close to normal on a handful of rows."""
    dot, variance = _shuffled_dot(a, b, weights)
    lengths = np.sqrt((weights @ np.square(a)).sum() * (weights @ np.square(b)).sum())
    if lengths < 1e-12 * weights.sum() or not dot:
        return 0.0
    r = np.clip(dot / lengths, -0.999, 0.999)
    n_rows = effective_rows(weights)
    return dot / np.sqrt(variance + TINY) * np.arctanh(r) / r * np.sqrt(max(1 - 3 / n_rows, 0))


def _means(values: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = [np.bincount(labels, weights * column) for column in values.T]
    return np.transpose(sums / np.bincount(labels, weights))


def time_design_effect(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How many rows in time order are worth one independent row, by Bartlett's formula.

    For each centred series in a, (rows, series, outputs), against b, (rows, outputs). A cycle
    that both share, such as the week, is not followed to its end: it is real, and no luck.
    """
    n_rows = len(b)
    lags = np.arange(1, int(LAG_SHARE * n_rows))

    def autocorrelation(values: np.ndarray) -> np.ndarray:
        size = fft.next_fast_len(2 * n_rows)
        power = np.square(np.abs(fft.rfft(values, size, axis=0))).sum(axis=-1)
        covariance = fft.irfft(power, size, axis=0)
        return covariance[lags] / np.maximum(covariance[0], TINY)

    of_a, of_b = autocorrelation(a), autocorrelation(b)[:, None]
    first_zero = 1 + np.maximum(*(np.cumprod(one > 0, axis=0).sum(axis=0) for one in (of_a, of_b)))
    is_followed = lags[:, None] <= LAG_MULTIPLE * first_zero
    return np.maximum(1 + 2 * (of_a * of_b * is_followed).sum(axis=0), 1)


def group_design_effect(a: np.ndarray, b: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The same for rows in groups, by Kish's formula. Both (rows, columns) are centred."""
    sizes = np.bincount(groups)
    n_pairs = max(sizes @ (sizes - 1), 1)

    def within_groups(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.array([block_sums(column, len(sizes), groups) for column in values.T])
        squares = np.square(values).sum(axis=0)
        return (np.square(sums).sum(axis=1) - squares) / n_pairs, squares / len(values)

    (a_shared, a_variance), (b_shared, b_variance) = within_groups(a), within_groups(b)
    both = a_shared / np.maximum(a_variance, TINY) * b_shared.sum() / max(b_variance.sum(), TINY)
    return np.maximum(1 + both * n_pairs / len(groups), 1)
