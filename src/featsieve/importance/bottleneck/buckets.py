"""The ranges of a feature that a network can tell apart."""

from itertools import pairwise

import numpy as np

from featsieve.importance.bottleneck.originals import N_BINS, Scales
from featsieve.report.summary import shown

WORTH_AN_EDGE = 0.07


def merge_bins(profiles: np.ndarray, weights: np.ndarray) -> list[int]:
    """Where each bucket starts. `profiles` has a vector for each bin, in order.

    Each split is the one that explains the most variance of the profiles, so the sharpest step
    always gets an edge. Splitting stops when it explains less than 7%.
    """
    centred = _centred(profiles, weights)
    running = np.vstack([np.zeros(profiles.shape[1]), (weights[:, None] * centred).cumsum(axis=0)])
    products = running @ running.T
    mass = np.append(0, weights.cumsum())
    squares = np.diag(products)[:, None] + np.diag(products) - 2 * products
    explained = squares / np.maximum(mass - mass[:, None], 1e-9 * mass[-1])  # [start, end]
    least_gain = WORTH_AN_EDGE * np.trace(explained, offset=1)

    def split(start: int, end: int) -> list[int]:
        gains = explained[start, start + 1 : end] + explained[start + 1 : end, end]
        if not len(gains) or gains.max() - explained[start, end] <= least_gain:
            return [start]
        edge = start + 1 + int(gains.argmax())
        return split(start, edge) + split(edge, end)

    return split(0, len(profiles))


def level_order(profiles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An order in which levels with like profiles lie together."""
    centred = _centred(profiles, weights)
    direction = np.linalg.svd(centred * np.sqrt(weights)[:, None], full_matrices=False)[2][0]
    return np.argsort(centred @ direction * np.sign(direction[np.abs(direction).argmax()]))


def _centred(profiles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return profiles - weights @ profiles / max(weights.sum(), 1e-300)


def bin_label(scales: Scales, column: int, number: int) -> str:
    codes = scales.levels[column]
    if number >= len(codes) or (number == N_BINS - 1 and len(codes) > N_BINS):
        return "others"
    return str(scales.table.show(column, codes[number]))


def describe(scales: Scales, column: int, order: np.ndarray, starts: list[int]) -> tuple[str, ...]:
    """Such as ("0", "up to 2.5", "above 2.5")."""
    if column in scales.levels:
        spans = pairwise([*starts, len(order)])
        return tuple(
            " / ".join(sorted(bin_label(scales, column, b) for b in order[s:e])) for s, e in spans
        )
    edges = scales.edges[column, np.array(starts[1:], dtype=int) - 1]
    text = [scales.table.show(column, edge) or shown(edge) for edge in edges]
    if not text:
        return ()
    first = text[0] if edges[0] == scales.least[column] else f"up to {text[0]}"
    return (first, *(f"up to {edge}" for edge in text[1:]), f"above {text[-1]}")
