"""From the folds' paths to one ranking, and from the chosen size to the kept set."""

from collections.abc import Sequence

import numpy as np

from featsieve.selection.elimination.path import Redundancy, Step
from featsieve.stats.uncertainty import Estimate


def places(steps: Sequence[Step], n_features: int) -> np.ndarray:
    """(folds, features): each feature's place, from 0, in the order that a fold drops them."""
    place = np.full((len(steps[0].ranked), n_features), float(n_features))
    for step in steps:
        for k, ranked in enumerate(step.ranked):
            place[k, ranked] = np.arange(len(ranked))
    return place


def vote(
    place: np.ndarray,
    size: int,
    basis: np.ndarray,
    feature_of_column: np.ndarray,
    forced: np.ndarray,
) -> np.ndarray:
    """All features, best first. A fold's support fades from 1 to 0 around `size`.

    Folds may each keep a different twin, so the votes get the same discount as the scores.
    """
    support = (1 / (1 + ((place + 0.5) / size) ** 3)).mean(axis=0)
    head = np.argsort(np.where(forced, -2, -support), kind="stable")
    contested = max(2 * size, int(forced.sum()))
    columns = np.isin(feature_of_column, head[:contested])
    redundancy = Redundancy(basis[:, columns], feature_of_column[columns])
    return np.concatenate([redundancy.rank(head[:contested], support, forced), head[contested:]])


def trim(
    kept: np.ndarray,
    contribution: Estimate,
    basis: np.ndarray,
    feature_of_column: np.ndarray,
    protected: np.ndarray,
    budget: float,
) -> np.ndarray:
    """Drop what the path's coarse steps let through, cheapest first, until `budget` is spent.

    Without a feature, a refitted model loses only the part that the others cannot predict, and
    those others take over the rest of its contribution.
    """
    size = np.sqrt(np.maximum(contribution.value, 0))[kept]
    _, first, width = np.unique(feature_of_column, return_index=True, return_counts=True)
    columns = basis[:, first[kept]].astype(float) * (width[kept] == 1)  # Nothing replaces a group.
    correlation = columns.T @ columns
    np.fill_diagonal(correlation, 1 + 1e-4)
    precision = np.linalg.inv(correlation)
    remaining = np.ones(len(kept), dtype=bool)
    while remaining.sum() > 1:
        unexplained = 1 / np.maximum(np.diag(precision), 1)
        cost = np.where(remaining & ~protected[kept], np.square(size) * unexplained, np.inf)
        cheapest = len(cost) - 1 - int(cost[::-1].argmin())
        budget -= cost[cheapest]
        if budget < 0:
            break
        remaining[cheapest] = False
        coefficients = precision[cheapest] / precision[cheapest, cheapest]
        size = size + np.abs(coefficients) * size[cheapest]
        precision = precision - np.outer(precision[cheapest], coefficients)
    return kept[remaining]
