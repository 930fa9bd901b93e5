"""Giving a scale to scores that only order the rows, as a ranker's or a survival forest's do."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from featsieve.data.axes import Outputs
from featsieve.data.survival import Cox

N_KNOTS = 21
STEEPEST = 6.0  # In log hazard ratio for one standard deviation.


def as_amounts(scores: Outputs, y: Outputs, weights: np.ndarray) -> Callable[[Outputs], Outputs]:
    """The straight line from these scores to y."""
    centre, mean = (np.average(side, weights=weights, axis=0) for side in (scores, y))
    spread = weights @ np.square(scores - centre)
    slope = weights @ ((scores - centre) * (y - mean)) / np.where(spread > 0, spread, np.inf)
    return lambda new: mean + slope * (new - centre)


def as_log_hazards(
    scores: Outputs, y: Outputs, weights: np.ndarray
) -> Callable[[Outputs], Outputs]:
    """Normal scores of their ranks, times the slope that a Cox model gives those.

    Beyond the outermost knots the scale goes on rising, but slowly, so that the order is kept.
    """
    shares = (np.arange(N_KNOTS) + 0.5) / N_KNOTS
    knots, knot = np.unique(np.quantile(scores, shares), return_inverse=True)
    heights = np.bincount(knot, special.ndtri(shares)) / np.bincount(knot)
    width = float(np.ptp(knots)) or 1.0

    def normal(new: Outputs) -> Outputs:
        return np.interp(new, knots, heights) + np.tanh(
            4 * (new - new.clip(knots[0], knots[-1])) / width
        )

    given = normal(scores)
    slope = optimize.minimize_scalar(
        lambda slope: Cox().mean_loss(y, slope * given, weights) + slope**2 / len(y),
        bounds=(-STEEPEST, STEEPEST),
        options={"xatol": 0.01},
    ).x
    return lambda new: slope * normal(new)
