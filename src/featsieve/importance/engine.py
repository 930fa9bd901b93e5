"""The one perturbation loop: take a feature from donor rows, predict, compare."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from typing import Self

import numpy as np

from featsieve.data.batches import Batch, Features
from featsieve.models.model import Model
from featsieve.models.scoring.losses import RowLoss
from featsieve.models.scoring.uncertainty import Estimate, block_mean, block_sums

FEWEST_ROWS_PER_PASS = 16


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
        base = data.take(rows[stretch])
        donor = donors.take(donor_rows[stretch])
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


class LossRise:
    """Tallies what swapping costs, for each feature, over any number of models and rows."""

    def __init__(self, n_features: int, n_blocks: int) -> None:
        self._n_blocks = n_blocks
        self._sums, self._weights = np.zeros((2, n_features, n_blocks))
        self._squares, self._square_weights = np.zeros((2, n_features))

    def add(
        self,
        model: Model,
        data: Batch,
        features: Features,
        loss: RowLoss,
        *,
        baseline: np.ndarray,
        pairs: tuple[np.ndarray, np.ndarray],
        weights: np.ndarray,
        blocks: np.ndarray,
        places: np.ndarray | None = None,
    ) -> Self:
        """`baseline` holds the unperturbed predictions, and `pairs` each row with its donor.

        `places` says which of the tally's features these are.
        """
        rows, donors = pairs
        places = np.arange(len(features)) if places is None else places
        before = loss(baseline, np.arange(len(data)))
        for chunk, stretch, after in swapped_predictions(model, data, rows, data, donors, features):
            at = rows[stretch]
            rise = (loss(after, at) - before[at]) * weights[at]
            self._sums[places[chunk]] += block_sums(
                rise, self._n_blocks, blocks[at], blocks[donors[stretch]]
            )
            self._squares[places[chunk]] += np.einsum("fr,fr->f", rise, rise)
        self._weights[places] += block_sums(
            weights[rows], self._n_blocks, blocks[rows], blocks[donors]
        )
        self._square_weights[places] += np.square(weights[rows]).sum()
        return self

    def absorb(self, other: "LossRise") -> None:
        self._sums += other._sums
        self._weights += other._weights
        self._squares += other._squares
        self._square_weights += other._square_weights

    def estimate(self) -> Estimate:
        """A pair belongs to its row's block and its donor's, so the error is clustered both ways.

        That counts each pair's own variance twice, so it is taken out once.
        """
        both = block_mean(self._sums, self._weights)
        total = np.maximum(self._weights.sum(axis=1) / 2, 1e-100)
        own = np.maximum(self._squares - both.value**2 * self._square_weights, 0) / total**2
        return replace(both, error=np.sqrt(np.maximum((2 * both.error) ** 2 - own, own)))
