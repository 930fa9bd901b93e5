"""The compiled loops of the tree shortcut. Importing this loads Numba, so it is imported late."""

import numpy as np
from numba import njit

from featsieve.adapters.forests import (
    IS_CATEGORY,
    MISSING_GOES_RIGHT,
    OTHERS_GO_RIGHT,
    ZERO_IS_MISSING,
    Forest,
)

NEARLY_ZERO = 1e-35  # As LightGBM has it.
ROWS_IN_CACHE = 64


@njit(inline="always")
def _goes_right(
    value: float, threshold: float, flags: int, spans: np.ndarray, goes_right: np.ndarray
) -> bool:
    if flags <= MISSING_GOES_RIGHT and value == value:
        return value > threshold
    if value != value or (flags & ZERO_IS_MISSING and abs(value) <= NEARLY_ZERO):
        return flags & MISSING_GOES_RIGHT > 0
    if not flags & IS_CATEGORY:
        return value > threshold
    start, end = spans[int(threshold)], spans[int(threshold) + 1]
    if 0 <= value < end - start:
        return goes_right[start + int(value)]
    return flags & OTHERS_GO_RIGHT > 0


@njit(cache=True, nogil=True)
def walk(
    forest: Forest,
    base: np.ndarray,
    donor: np.ndarray,
    owner: np.ndarray,
    sums: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Adds each base row's leaves to `sums`, (rows, outputs), and to `changes`, (rows, features,
    outputs), what taking each feature from the donor does. `owner` gives each column's feature,
    or -1.

    A leaf can change only if the feature lies on the row's path, and the donor's value goes the
    other way there. So each path is walked once, and branches only at those nodes.
    """
    roots, first_outputs, column, threshold, children, flags, values, spans, table = forest
    branch = np.full(changes.shape[1], -1, np.int32)  # Where each feature first leaves the path.
    moved = np.empty(changes.shape[1], np.int32)
    for start in range(0, len(base), ROWS_IN_CACHE):
        for tree in range(len(roots)):
            first = first_outputs[tree]
            for row in range(start, min(start + ROWS_IN_CACHE, len(base))):
                leaf, n_moved = roots[tree], 0
                while column[leaf] >= 0:
                    at = column[leaf]
                    side = _goes_right(base[row, at], threshold[leaf], flags[leaf], spans, table)
                    other = _goes_right(donor[row, at], threshold[leaf], flags[leaf], spans, table)
                    if other != side and owner[at] >= 0 and branch[owner[at]] < 0:
                        branch[owner[at]], moved[n_moved] = children[2 * leaf + other], owner[at]
                        n_moved += 1
                    leaf = children[2 * leaf + side]
                for output in range(values.shape[1]):
                    sums[row, first + output] += values[leaf, output]
                for place in range(n_moved):
                    feature = moved[place]
                    node, branch[feature] = branch[feature], -1
                    while column[node] >= 0:
                        at = column[node]
                        value = donor[row, at] if owner[at] == feature else base[row, at]
                        side = _goes_right(value, threshold[node], flags[node], spans, table)
                        node = children[2 * node + side]
                    for output in range(values.shape[1]):
                        changes[row, feature, first + output] += (
                            values[node, output] - values[leaf, output]
                        )
