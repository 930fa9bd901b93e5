"""A tally of what was rebuilt, as a result's rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.importance.bottleneck import buckets
from featsieve.importance.bottleneck.originals import N_BINS, Scales
from featsieve.importance.bottleneck.reconstruction import ReconstructionSums
from featsieve.importance.engine import PermutationPlan, loss_increase
from featsieve.results.bottleneck import Bin, RebuiltFeature
from featsieve.results.record import number
from featsieve.stats.losses import mean_squared_error
from featsieve.stats.uncertainty import Estimate, block_mean

FEWEST_BITS = 0.02
LEANS_ON = 0.05
RESPONSE_ROWS = 64
PERTURBED_ROWS = 1000
NEARLY_ALL_KEPT = 0.5


class FeatureResult(NamedTuple):
    row: RebuiltFeature
    bins: list[Bin]

    def with_fields(self, **fields: Any) -> "FeatureResult":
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
        starts = [0]
        if is_kept[column]:
            weights = tally.moments[column, order, 0]
            profiles = np.sqrt(
                tally.confusion[column, order] / np.maximum(weights, 1e-300)[:, None]
            )
            # A wide code also holds amounts that the prediction ignores, and those blur a step.
            if responses is not None and swings[column] > LEANS_ON * swings.max():
                profiles = responses[column, order].reshape(len(order), -1).astype(float)
            order = order if is_number else buckets.level_order(profiles, weights)
            starts = buckets.merge_bins(profiles[order], weights[order])
        row = RebuiltFeature(
            feature=name,
            importance=float(importance.value[column]),
            low=float(low[column]),
            high=float(high[column]),
            reconstruction_error=float(ratio.value[column]),
            error_low=max(float(error_low[column]), 0.0),
            error_high=float(error_high[column]),
            information=max(float(bits.value[column]), 0.0),
            buckets=buckets.describe(scales, column, order, starts) if starts[1:] else (),
            bucket_edges=tuple(float(scales.edges[column, s - 1]) for s in starts[1:] if is_number),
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
            found.append(replace(common, level=buckets.bin_label(scales, column, index)))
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
