"""The compiled loops of the tree shortcut. Importing this loads Numba, so it is imported late."""

from typing import Any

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
ROWS_AT_ONCE = 64


@njit(cache=True)
def _goes_right(
    value: float, threshold: float, flags: int, spans: np.ndarray, goes_right: np.ndarray
) -> bool:
    """For gaps and categories. Plain numbers are compared in the loops, which is much faster."""
    if np.isnan(value) or (flags & ZERO_IS_MISSING and abs(value) <= NEARLY_ZERO):
        return flags & MISSING_GOES_RIGHT > 0
    if not flags & IS_CATEGORY:
        return value > threshold
    start, end = spans[int(threshold)], spans[int(threshold) + 1]
    if 0 <= value < end - start:
        return goes_right[start + int(value)]
    return flags & OTHERS_GO_RIGHT > 0


@njit(cache=True, nogil=True)
def walk(
    forest: Forest, cells: np.ndarray, owner: np.ndarray, sums: np.ndarray, changes: np.ndarray
) -> None:
    """`cells` is (rows, columns, 2): a row's own values, and its donor's. `owner` gives each
    column's
    feature, or -1. Adds each row's leaves to `sums`, (rows, outputs), and to `changes`, (rows,
    features, outputs), what taking each feature from the donor does.

    A leaf can change only if the feature lies on the row's path, and the donor's value goes the
    other way there. So each path is walked once, and branches only at those nodes. Several rows
    take each step together, and lists grow by adding 0 or 1, so the processor never has to guess.
    """
    roots, first_outputs, column, threshold, children, flags, values, spans, table = forest
    index: Any = np.uint32  # Unsigned, so that no index is tested for being negative.
    n_features = changes.shape[1]
    leaves, walking = np.empty(ROWS_AT_ONCE, index), np.empty(ROWS_AT_ONCE, index)
    branches = np.empty((ROWS_AT_ONCE * n_features + 1, 3), index)  # Row, feature and node.
    open_branches = np.empty(len(branches), index)
    has_branched = np.zeros((ROWS_AT_ONCE, n_features + 1), np.bool_)
    has_branched[:, n_features] = True
    slots = np.where(owner < 0, n_features, owner).astype(index)
    for start in range(0, len(cells), ROWS_AT_ONCE):
        block = cells[start : start + ROWS_AT_ONCE]
        for tree in range(len(roots)):
            for row in range(len(block)):
                leaves[row], walking[row] = roots[tree], row
            n_walking, n_branches = len(block) * (column[roots[tree]] >= 0), 0
            while n_walking:
                n_left = 0
                for place in range(n_walking):
                    row = walking[place]
                    node = leaves[row]
                    at = index(column[node])
                    own, donor = block[row, at, 0], block[row, at, 1]
                    side, other = own > threshold[node], donor > threshold[node]
                    if flags[node] > MISSING_GOES_RIGHT or np.isnan(own + donor):
                        side = _goes_right(own, threshold[node], flags[node], spans, table)
                        other = _goes_right(donor, threshold[node], flags[node], spans, table)
                    feature = slots[at]
                    is_new = (side != other) & (not has_branched[row, feature])
                    has_branched[row, feature] |= is_new
                    branch = index(n_branches)
                    branches[branch, 0], branches[branch, 1] = row, feature
                    branches[branch, 2] = children[node, index(other)]
                    n_branches += is_new
                    leaves[row], walking[index(n_left)] = children[node, index(side)], row
                    n_left += column[leaves[row]] >= 0
                n_walking = n_left

            n_open = 0
            for branch in range(n_branches):
                open_branches[index(n_open)] = branch
                n_open += column[branches[branch, 2]] >= 0
            while n_open:
                n_left = 0
                for place in range(n_open):
                    branch = open_branches[place]
                    node = branches[branch, 2]
                    at = index(column[node])
                    value = block[branches[branch, 0], at, index(slots[at] == branches[branch, 1])]
                    side = value > threshold[node]
                    if flags[node] > MISSING_GOES_RIGHT or np.isnan(value):
                        side = _goes_right(value, threshold[node], flags[node], spans, table)
                    branches[branch, 2], open_branches[index(n_left)] = (
                        children[node, index(side)],
                        branch,
                    )
                    n_left += column[branches[branch, 2]] >= 0
                n_open = n_left

            for output in range(values.shape[1]):
                to = index(first_outputs[tree] + output)
                for row in range(len(block)):
                    sums[start + row, to] += values[leaves[row], output]
                for branch in range(n_branches):
                    row, feature, node = (
                        branches[branch, 0],
                        branches[branch, 1],
                        branches[branch, 2],
                    )
                    changes[index(start + row), feature, to] += (
                        values[node, output] - values[leaves[row], output]
                    )
                    has_branched[row, feature] = False
