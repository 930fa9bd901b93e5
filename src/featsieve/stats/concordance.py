"""Harrell's concordance of predicted risks with right-censored times."""

from collections.abc import Callable

import numpy as np

from featsieve.data.rows import codes


def concordance(
    y: np.ndarray, predictions: np.ndarray, all_weights: np.ndarray
) -> Callable[[np.ndarray], float]:
    """The share of pairs in which the row whose event is known to come first has the higher risk.

    A pair weighs the product of its rows' weights, and a tie in risk counts half. For other weights
    than `all_weights` it is exact to first order, which is all that a standard error needs.
    """
    events, risk = y[:, 1] * all_weights, codes(predictions[:, 0])
    # A row that is censored at the time of an event outlived it.
    place = codes(2 * codes(y[:, 0]) + (y[:, 1] == 0))
    lower, later = _later_rows(place, risk, all_weights)
    higher, earlier = _later_rows(place.max() - place, risk.max() - risk, events)
    if (n_pairs := events @ later) < 1e-12:
        return lambda weights: 0.5
    value = events @ lower / n_pairs
    influence = y[:, 1] * (lower - value * later) + higher - value * earlier

    def score(weights: np.ndarray) -> float:
        share = max(weights.sum() / all_weights.sum(), 1e-12)
        return float(np.clip(value + (weights - all_weights) @ influence / (n_pairs * share), 0, 1))

    return score


def _later_rows(
    place: np.ndarray, risk: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of those with a later place: of lower risk, and in all.

    As in a merge sort, each later row is counted at the one bit where the two places part.
    """
    lower, n_risks = np.zeros(len(place)), risk.max() + 1
    for bit in range(int(place.max()).bit_length()):
        branch = place >> bit
        order = np.argsort(keys := branch * n_risks + risk)
        keys, totals = keys[order], np.r_[0, weights[order].cumsum()]
        is_left = branch[order] % 2 == 0
        same_risk = keys[is_left] + n_risks
        start, below, through = (
            totals[np.searchsorted(keys, bound)]
            for bound in (same_risk - same_risk % n_risks, same_risk, same_risk + 1)
        )
        lower[order[is_left]] += (below + through) / 2 - start
    return lower, (weights.sum() - np.bincount(place, weights).cumsum())[place]
