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
    forest: Forest,
    base: np.ndarray,
    donor: np.ndarray,
    owners: np.ndarray,
    sums: np.ndarray,
    changes: np.ndarray,
    first_row: int,
    end_row: int,
) -> None:
    """Adds these rows' leaves to `sums`, (rows, outputs), and to `changes`, (features, rows,
    outputs), what taking each feature from the donor does. `owners`, (layers, columns), gives each
    column's feature, or -1; features that share a column are in different layers.

    A leaf can change only if the feature lies on the row's path, and the donor's value goes the
    other way there. So each path is walked once, and branches only at those nodes. Several rows
    take each step together, and lists grow by adding 0 or 1, so the processor never has to guess.
    """
    roots, first_outputs, column, threshold, children, flags, values, spans, table = forest
    index: Any = np.uint32  # Unsigned, so that no index is tested for being negative.
    n_features = len(changes)
    cells = np.empty((base.shape[1], ROWS_AT_ONCE, 2))  # Each row's own value, and its donor's.
    leaves, walking = np.empty(ROWS_AT_ONCE, index), np.empty(ROWS_AT_ONCE, index)
    partings = np.empty((ROWS_AT_ONCE + 1, 3), index)  # Row, column, and the donor's next node.
    branches = np.empty((ROWS_AT_ONCE * n_features + 1, 4), index)  # Row, feature, node, layer.
    open_branches = np.empty(len(branches), index)
    has_branched = np.zeros((n_features + 1, ROWS_AT_ONCE), np.bool_)
    has_branched[n_features] = True
    slots = np.where(owners < 0, n_features, owners).astype(index)
    for start in range(first_row, end_row, ROWS_AT_ONCE):
        n_rows = min(ROWS_AT_ONCE, end_row - start)
        for row in range(n_rows):
            for at in range(len(cells)):
                cells[at, row, 0], cells[at, row, 1] = base[start + row, at], donor[start + row, at]
        for tree in range(len(roots)):
            for row in range(n_rows):
                leaves[row], walking[row] = roots[tree], row
            n_walking, n_branches = n_rows * (column[roots[tree]] >= 0), 0
            while n_walking:
                n_left, n_partings = 0, 0
                for place in range(n_walking):
                    row = walking[place]
                    node = leaves[row]
                    at = index(column[node])
                    own, theirs = cells[at, row, 0], cells[at, row, 1]
                    side, other = own > threshold[node], theirs > threshold[node]
                    if flags[node] > MISSING_GOES_RIGHT or np.isnan(own + theirs):
                        side = _goes_right(own, threshold[node], flags[node], spans, table)
                        other = _goes_right(theirs, threshold[node], flags[node], spans, table)
                    parting, child = index(n_partings), children[node, index(side)]
                    partings[parting, 0], partings[parting, 1] = row, at
                    partings[parting, 2] = children[node, index(other)]
                    n_partings += side != other
                    leaves[row], walking[index(n_left)] = child, row
                    n_left += column[child] >= 0
                n_walking = n_left
                for layer in range(len(slots)):
                    for parting in range(n_partings):
                        row, feature = partings[parting, 0], slots[layer, partings[parting, 1]]
                        branch = index(n_branches)
                        branches[branch, 0], branches[branch, 1] = row, feature
                        branches[branch, 2], branches[branch, 3] = partings[parting, 2], layer
                        n_branches += not has_branched[feature, row]
                        has_branched[feature, row] = True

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
                    is_swapped = slots[branches[branch, 3], at] == branches[branch, 1]
                    value = cells[at, branches[branch, 0], index(is_swapped)]
                    side = value > threshold[node]
                    if flags[node] > MISSING_GOES_RIGHT or np.isnan(value):
                        side = _goes_right(value, threshold[node], flags[node], spans, table)
                    child = children[node, index(side)]
                    branches[branch, 2], open_branches[index(n_left)] = child, branch
                    n_left += column[child] >= 0
                n_open = n_left

            for output in range(values.shape[1]):
                to = index(first_outputs[tree] + output)
                for row in range(n_rows):
                    sums[index(start + row), to] += values[leaves[row], output]
                for branch in range(n_branches):
                    row, feature = branches[branch, 0], branches[branch, 1]
                    change = values[branches[branch, 2], output] - values[leaves[row], output]
                    changes[feature, index(start + row), to] += change
                    has_branched[feature, row] = False
