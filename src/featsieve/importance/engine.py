"""The one perturbation loop: take a feature from donor rows, predict, compare."""

from collections.abc import Callable, Iterator
from math import ceil

import numpy as np

from featsieve.data.batches import Batch, Features
from featsieve.models.model import Model
from featsieve.models.uncertainty import block_sums

FEWEST_ROWS_PER_PASS = 64

RowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From predictions (..., rows, outputs) and those rows' numbers to losses (..., rows)."""


def swapped_predictions(
    model: Model,
    data: Batch,
    rows: np.ndarray,
    donors: Batch,
    donor_rows: np.ndarray,
    features: Features,
) -> Iterator[tuple[np.ndarray, slice, np.ndarray]]:
    """Predict `data[rows]` with each feature in turn taken from `donors[donor_rows]`.

    Yields which features, which stretch of `rows`, and predictions (features, rows, outputs).
    Features that the model is known to ignore are left out.
    """
    # Features of like size go together, as the shortcut pads each to the largest in its pass.
    order = np.argsort([len(feature) for feature in features], kind="stable")
    order = order[~model.ignores(features)[order]]
    if not len(order):
        return
    capacity = model.rows_per_pass(data)
    # Few rows and many features per pass: what the copies share is computed once.
    n_rows = min(len(rows), capacity, max(FEWEST_ROWS_PER_PASS, capacity // len(order)))
    n_rows = ceil(len(rows) / ceil(len(rows) / n_rows))
    feature_chunks = np.array_split(order, ceil(len(order) / (capacity // n_rows)))
    for start in range(0, len(rows), n_rows):
        stretch = slice(start, start + n_rows)
        base, donor = data.take(rows[stretch]), donors.take(donor_rows[stretch])
        for chunk in feature_chunks:
            yield chunk, stretch, model.predict_swapped(base, donor, [features[i] for i in chunk])


def shuffles(
    rows: np.ndarray, weights: np.ndarray, n_repeats: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """`rows` repeated, and for each another row to take values from, as likely as its weight."""
    n_rows = len(weights)
    if np.ptp(weights) > 0:
        donors = rng.choice(n_rows, n_repeats * len(rows), p=weights / weights.sum())
        return np.tile(rows, n_repeats), donors
    cycles = [rng.permutation(n_rows) for _ in range(n_repeats)]
    successors = [np.roll(cycle, -1)[np.argsort(cycle)][rows] for cycle in cycles]
    return np.tile(rows, n_repeats), np.concatenate(successors)


def loss_rise(
    model: Model,
    data: Batch,
    features: Features,
    loss: RowLoss,
    *,
    baseline: np.ndarray,
    pairs: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    blocks: np.ndarray,
    n_blocks: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted sums of the rise in loss, (features, blocks), and of the weights, (blocks,).

    `baseline` holds the unperturbed predictions, and `pairs` each row with its donor.
    """
    rows, donor_rows = pairs
    before = loss(baseline, np.arange(len(data)))
    sums = np.zeros((len(features), n_blocks))
    for chunk, stretch, predictions in swapped_predictions(
        model, data, rows, data, donor_rows, features
    ):
        at = rows[stretch]
        rise = (loss(predictions, at) - before[at]) * weights[at]
        sums[chunk] += block_sums(rise, blocks[at], n_blocks)
    return sums, np.bincount(blocks[rows], weights[rows], n_blocks)


def squared_error(truth: np.ndarray) -> RowLoss:
    """Squared error, which on class probabilities is the Brier score."""
    return lambda predictions, rows: np.square(predictions - truth[rows]).sum(axis=-1)
