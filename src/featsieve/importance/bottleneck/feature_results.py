"""From what was rebuilt to a result's rows, with the ranges of each feature that it tells apart."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.importance.bottleneck.reconstruction import ReconstructionSums
from featsieve.importance.bottleneck.targets import N_BINS, Scales
from featsieve.importance.engine import PermutationPlan, loss_increase
from featsieve.report.summary import shown
from featsieve.results.bottleneck import Bin, RebuiltFeature
from featsieve.results.record import number
from featsieve.stats.scoring import mean_squared_error
from featsieve.stats.uncertainty import Estimate, block_mean

FEWEST_BITS = 0.02
LEANS_ON = 0.05
RESPONSE_ROWS = 64
PERTURBED_ROWS = 1000
NEARLY_ALL_KEPT = 0.5

WORTH_AN_EDGE = 0.07
MOST_STEPS = 3


class FeatureResult(NamedTuple):
    row: RebuiltFeature
    bins: list[Bin]

    def with_fields(self, **fields: Any) -> FeatureResult:
        return FeatureResult(replace(self.row, **fields), self.bins)


def _error_ratio(tally: ReconstructionSums) -> Estimate:
    squared = block_mean(tally.error, tally.baseline_error)
    ratio = tally.error_ratio()
    error = np.where(squared.n_blocks > 0, squared.error, 0) / (2 * np.maximum(ratio, 1e-9))
    return Estimate(ratio, error, squared.n_blocks)


def feature_results(
    tally: ReconstructionSums, scales: Scales, published: bool, responses: np.ndarray | None = None
) -> list[FeatureResult]:
    """Each column's row and bins. Importance is information or, as published, 1 - error.

    `responses` is (columns, bins, ...): predictions with the column set to each bin's middle.
    """
    bits = block_mean(tally.nats / np.log(2), tally.weight)
    ratio = _error_ratio(tally)
    importance = Estimate(1 - ratio.value, ratio.error, ratio.n_blocks) if published else bits
    low = importance.low
    high = importance.high
    error_low = ratio.low
    error_high = ratio.high
    is_kept = (bits.low > 0) & (bits.value >= FEWEST_BITS)
    found = []
    if responses is not None:
        swings = responses.std(axis=1).reshape(len(responses), -1).mean(axis=1)
    for column, name in enumerate(scales.table.names):
        is_number = column not in scales.levels
        order = np.arange(np.isfinite(scales.edges[column]).sum() + 1)
        starts, is_piecewise = [0], False
        if is_kept[column]:
            weights = tally.moments[column, order, 0]
            profiles = np.sqrt(
                tally.confusion[column, order] / np.maximum(weights, 1e-300)[:, None]
            )
            # A wide code also holds amounts that the prediction ignores, and those blur a step.
            if responses is not None and swings[column] > LEANS_ON * swings.max():
                profiles = responses[column, order].reshape(len(order), -1).astype(float)
            order = order if is_number else level_order(profiles, weights)
            starts = merge_bins(profiles[order], weights[order])
            is_piecewise = is_number and _are_flat_steps(profiles[order], weights[order], starts)
        row = RebuiltFeature(
            feature=name,
            importance=float(importance.value[column]),
            low=float(low[column]),
            high=float(high[column]),
            reconstruction_error=float(ratio.value[column]),
            error_low=max(float(error_low[column]), 0.0),
            error_high=float(error_high[column]),
            information=max(float(bits.value[column]), 0.0),
            buckets=describe(scales, column, order, starts) if starts[1:] else (),
            bucket_edges=tuple(float(scales.edges[column, s - 1]) for s in starts[1:] if is_number),
            is_piecewise=is_piecewise,
        )
        # Such levels, perhaps people's names, say nothing and so should not be saved.
        is_private = len(scales.levels.get(column, ())) > N_BINS and not is_kept[column]
        found.append(
            FeatureResult(row, [] if is_private else _bins(tally, scales, column, order, starts))
        )
    return found


def with_perturbation(
    found: list[FeatureResult],
    model: Model,
    data: Batch,
    positions: FeaturePositions,
    predictions: np.ndarray,
    plan: PermutationPlan,
) -> list[FeatureResult]:
    """Adds how far shuffling each column moves the model's output."""
    loss = mean_squared_error(predictions)
    changes = loss_increase(model, data, positions, loss, predictions, plan).value.tolist()
    return [
        one.with_fields(perturbation=change) for one, change in zip(found, changes, strict=True)
    ]


def _bins(
    tally: ReconstructionSums, scales: Scales, column: int, order: np.ndarray, starts: list[int]
) -> list[Bin]:
    centre, spread = scales.centre[column], scales.spread[column]
    typical_miss = max(tally.baseline_error[column].sum() / tally.weight.sum(), 1e-12)
    edges = [*scales.edges[column], np.inf]
    found = []
    for place, index in enumerate(order.tolist()):
        weight, *sums = tally.moments[column, index]
        if not weight:
            continue
        real, rebuilt, square, error = np.array(sums) / weight
        common = Bin(
            feature=scales.table.names[column],
            level=None,
            up_to=None,
            bucket=int(np.searchsorted(starts, place, side="right")),
            error=float(np.sqrt(max(error, 0) / typical_miss)),
            real=None,
            rebuilt=None,
            rebuilt_spread=None,
        )
        if column in scales.levels:
            found.append(replace(common, level=bin_label(scales, column, index)))
            continue
        in_units = replace(
            common,
            up_to=number(edges[index]),
            real=float(centre + spread * real),
            rebuilt=float(centre + spread * rebuilt),
            rebuilt_spread=float(spread * max(square - rebuilt**2, 0) ** 0.5),
        )
        found.append(in_units)
    return found


def saturation_warning(rows: Sequence[RebuiltFeature]) -> tuple[str, ...]:
    errors = np.array([row.reconstruction_error for row in rows])
    if np.mean(errors < NEARLY_ALL_KEPT) < 0.8:
        return ()
    return (
        f"The code has kept nearly everything (median error {np.median(errors):.2f}), so this "
        "ranking says little about what the prediction needs. Leave `published` off for that.",
    )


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


def _are_flat_steps(profiles: np.ndarray, weights: np.ndarray, starts: list[int]) -> bool:
    """Whether a few buckets explain more than they could of any straight line."""
    centred = _centred(profiles, weights)
    sums, sizes = (np.add.reduceat(x, starts) for x in (weights[:, None] * centred, weights))
    between = np.square(sums).sum(axis=1) @ (1 / np.maximum(sizes, 1e-300))
    is_flat = between > (1 - 1 / len(starts) ** 2) * weights @ np.square(centred).sum(axis=1)
    return bool(is_flat and 1 < len(starts) <= MOST_STEPS and len(starts) < len(profiles))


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
