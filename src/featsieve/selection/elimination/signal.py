"""Whether the judges beat guessing at all."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from featsieve.data.dataset import Dataset
from featsieve.data.folds import codes
from featsieve.data.order import ranks
from featsieve.selection.elimination.path import Step

SIGNAL_LEVEL = 0.01


def signal_p_value(dataset: Dataset, steps: Sequence[Step]) -> float:
    """The chance that held-out predictions would follow an unrelated target this closely.

    One test pools all judges and sizes. It works on ranks, so that a rare class or a skewed amount
    costs no power, and counts groups alike, so that a few large ones cannot drown the rest.
    """
    predicted: list[np.ndarray] = []
    real: list[np.ndarray] = []
    for k, fold in enumerate(dataset.folds):
        each = [learner[k].predictions for step in steps for learner in step.fitted]
        pooled = np.mean(
            [(p - p.mean(axis=0)) / (p.std() + 1e-300) for p in np.array(each, float)], axis=0
        )
        truth = dataset.truth[fold.test]
        if dataset.target.task == "regression":
            truth = ranks(truth) / len(truth)
        for parts, values in ((predicted, ranks(pooled) / len(pooled)), (real, truth)):
            parts.append(
                values - np.average(values, axis=0, weights=dataset.rows.weights[fold.test])
            )
    is_forward = dataset.rows.time is not None
    rows = dataset.held_out
    units = codes((dataset.blocks if is_forward else dataset.units)[rows])
    z = _agreement(np.vstack(predicted), np.vstack(real), units, dataset.rows.weights[rows])
    # Unless folds run forward, each pair of rows meets twice, once on each side of a split.
    return float(special.stdtr(max(units.max(), 1), -z / (1 if is_forward else 2**0.5)))


def _agreement(a: np.ndarray, b: np.ndarray, units: np.ndarray, weights: np.ndarray) -> float:
    """A z-score of a . b: between units as if shuffled, and within them as if signs flipped."""
    totals = np.bincount(units, weights)

    def unit_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(units, weights * values) / totals

    a_mean, b_mean = (np.apply_along_axis(unit_means, 0, side) for side in (a, b))
    within = unit_means(((a - a_mean[units]) * (b - b_mean[units])).sum(axis=1))
    worth = totals / np.bincount(units)
    shares = np.square(worth) / np.square(worth).sum()
    a_spread, b_spread = ((side.T * shares) @ side for side in (a_mean, b_mean))
    variance_between = np.square(worth).sum() * (a_spread * b_spread).sum()
    variance = variance_between + np.square(worth * within).sum()
    return float(worth @ ((a_mean * b_mean).sum(axis=1) + within) / np.sqrt(variance + 1e-300))
