"""Estimates with standard errors, from blocks of rows that are independent of each other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats


@dataclass(frozen=True, eq=False)
class Estimate:
    value: Any
    error: Any
    n_blocks: Any

    @classmethod
    def joined(cls, parts: Sequence["Estimate"]) -> "Estimate":
        fields = [np.broadcast_arrays(part.value, part.error, part.n_blocks) for part in parts]
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def over(self, unit: float) -> "Estimate":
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
    error = np.sqrt(np.nanvar(left_out, axis=0) * (len(left_out) - 1))
    return Estimate(statistic(weights), error, len(left_out))


def benjamini_hochberg(p_values: np.ndarray, rate: float = 0.05) -> np.ndarray:
    """Which tests pass with this false discovery rate (Benjamini and Hochberg)."""
    return stats.false_discovery_control(np.nan_to_num(p_values, nan=1).clip(0, 1)) <= rate
