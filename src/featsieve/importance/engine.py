"""The one permutation loop: replace a feature with a sampler's values, predict, and compare."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from featsieve.adapters.model import Model
from featsieve.data.axes import (
    Cells,
    FeatureIndex,
    FeaturePositions,
    Outputs,
    RowIndex,
    SwappedOutputs,
)
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.rows import Fold
from featsieve.report.progress import tracked
from featsieve.stats.correlation import rank_basis
from featsieve.stats.scoring import RowLoss
from featsieve.stats.uncertainty import Estimate, block_mean, block_sums

FEWEST_ROWS_PER_PASS = 16
MOST_REPEATS = 5


class Sampler(ABC):
    """Where a perturbed feature gets its new values."""

    @abstractmethod
    def sample(self, rows: RowIndex, donors: RowIndex) -> Batch:
        """New values of every feature, for each pair of a row and its donor."""


@dataclass(frozen=True, eq=False)
class PlainSampler(Sampler):
    """The donor's own values, whatever the row holds."""

    pool: Batch

    def sample(self, rows: RowIndex, donors: RowIndex) -> Batch:
        return self.pool.take(donors)


def swapped_predictions(
    model: Model,
    data: Batch,
    features: FeaturePositions,
    rows: RowIndex,
    donors: RowIndex,
    sampler: Sampler,
) -> Iterator[tuple[FeatureIndex, slice, SwappedOutputs]]:
    """Predict `data[rows]` with each feature in turn replaced by the sampler's values.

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
    for start in tracked(range(0, len(rows), n_rows), "Perturbing"):
        stretch = slice(start, start + n_rows)
        base = data.take(rows[stretch])
        donor = sampler.sample(rows[stretch], donors[stretch]).padded_like(base)
        for chunk in feature_chunks:
            yield chunk, stretch, model.predict_swapped(base, donor, [features[i] for i in chunk])


@dataclass(frozen=True, eq=False)
class PermutationPlan:
    """Pairs of a row and the donor whose values it takes. `weights` and `blocks` cover all rows."""

    rows: RowIndex
    donors: RowIndex
    weights: np.ndarray
    blocks: np.ndarray

    @classmethod
    def draw(
        cls,
        weights: np.ndarray,
        blocks: np.ndarray,
        rng: np.random.Generator,
        *,
        n_repeats: int = 1,
        among: RowIndex | None = None,
        most_rows: int | None = None,
    ) -> PermutationPlan:
        """Each row, or a sample, gets a donor per repeat: another row, as likely as its weight."""
        among = np.arange(len(weights)) if among is None else among
        n_rows, chances = len(among), weights[among]
        places = np.arange(n_rows) if most_rows is None else rng.permutation(n_rows)[:most_rows]
        if np.ptp(chances) > 0:
            donors = rng.choice(n_rows, n_repeats * len(places), p=chances / chances.sum())
        else:
            cycles = [rng.permutation(n_rows) for _ in range(n_repeats)]
            donors = np.concatenate([np.roll(c, -1)[np.argsort(c)][places] for c in cycles])
        return cls(among[np.tile(places, n_repeats)], among[donors], weights, blocks)


class LossIncrease:
    """Tallies what swapping costs, for each feature, over any number of models and rows.

    With `n_losses`, the loss gives that many along a first axis, and so do the estimates.
    """

    def __init__(self, n_features: int, n_blocks: int, n_losses: int | None = None) -> None:
        self._n_blocks, first = n_blocks, () if n_losses is None else (n_losses,)
        self._sums = np.zeros((*first, n_features, n_blocks))
        self._weights = np.zeros((n_features, n_blocks))
        self._squares, self._square_weights = np.zeros((*first, n_features)), np.zeros(n_features)

    def add(
        self,
        model: Model,
        data: Batch,
        features: FeaturePositions,
        loss: RowLoss,
        baseline: Outputs,
        plan: PermutationPlan,
        places: FeatureIndex | None = None,
        sampler: Sampler | None = None,
    ) -> None:
        """`baseline` holds the unperturbed predictions. `places` says which of the tally's
        features these are."""
        rows, donors = plan.rows, plan.donors
        weights, blocks = plan.weights, plan.blocks
        places = np.arange(len(features)) if places is None else places
        before = loss(baseline, np.arange(len(data)))
        swaps = swapped_predictions(
            model, data, features, rows, donors, sampler or PlainSampler(data)
        )
        for chunk, stretch, after in swaps:
            at = rows[stretch]
            rise = (loss(after, at) - before[..., None, at]) * weights[at]
            self._sums[..., places[chunk], :] += block_sums(
                rise, self._n_blocks, blocks[at], blocks[donors[stretch]]
            )
            self._squares[..., places[chunk]] += np.einsum("...r,...r->...", rise, rise)
        self._weights[places] += block_sums(
            weights[rows], self._n_blocks, blocks[rows], blocks[donors]
        )
        self._square_weights[places] += np.square(weights[rows]).sum()

    @staticmethod
    def pooled(tallies: Sequence[LossIncrease]) -> LossIncrease:
        total = deepcopy(tallies[0])
        for tally in tallies[1:]:
            total.absorb(tally)
        return total

    def absorb(self, other: LossIncrease) -> None:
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
        pair_variance = (
            np.maximum(self._squares - both.value**2 * self._square_weights, 0) / total**2
        )
        return replace(
            both, error=np.sqrt(np.maximum((2 * both.error) ** 2 - pair_variance, pair_variance))
        )


def loss_increase(
    model: Model,
    data: Batch,
    features: FeaturePositions,
    loss: RowLoss,
    baseline: Outputs,
    plan: PermutationPlan,
) -> Estimate:
    """What swapping each feature costs one model."""
    tally = LossIncrease(len(features), plan.blocks.max() + 1)
    tally.add(model, data, features, loss, baseline, plan)
    return tally.estimate()


class RankRegression:
    """Each column's ranks as a linear function of the other columns' ranks."""

    def __init__(self, dataset: Dataset) -> None:
        n_rows, feature_of_column = len(dataset.table), dataset.feature_of_column
        self._ranks = rank_basis(dataset.table, np.ones(n_rows), dataset.target)
        width = self._ranks.shape[1]
        ridge = 1e-4 + 0.1 * (width / n_rows) ** 2
        precision = np.linalg.inv(self._ranks.T @ self._ranks + ridge * np.eye(width))
        self._residuals = self._ranks @ (precision / np.diag(precision)).astype(np.float32)
        self._order = np.argsort(self._ranks, axis=0, kind="stable")
        self._sorted = np.take_along_axis(self._ranks, self._order, axis=0).T.copy()
        self._midpoints = (self._sorted[:, 1:] + self._sorted[:, :-1]) / 2
        self._lone_columns = np.flatnonzero(np.bincount(feature_of_column)[feature_of_column] == 1)

    def draw(
        self, raw: Cells, rows: RowIndex, donors: RowIndex, rng: np.random.Generator
    ) -> np.ndarray:
        """The real values nearest to each row's predicted rank plus its donor's residual.

        The columns of a feature group come from the donor as they are.
        """
        drawn = raw[donors]
        wanted = self._ranks[rows] - self._residuals[rows] + self._residuals[donors]
        for column in self._lone_columns:
            ordered = self._sorted[column]
            nearest = ordered[np.searchsorted(self._midpoints[column], wanted[:, column])]
            ties = np.searchsorted(ordered, nearest), np.searchsorted(ordered, nearest, "right")
            drawn[:, column] = raw[self._order[rng.integers(*ties), column], column]
        return drawn


@dataclass(frozen=True, eq=False)
class ConditionalSampler(Sampler):
    """For a model of one fold, whose inputs are the `held_out` rows of `raw`, encoded."""

    regression: RankRegression
    raw: Cells
    held_out: RowIndex
    encode: Callable[[np.ndarray], Batch]
    rng: np.random.Generator

    def sample(self, rows: RowIndex, donors: RowIndex) -> Batch:
        pairs = self.held_out[rows], self.held_out[donors]
        return self.encode(self.regression.draw(self.raw, *pairs, self.rng))


def fold_plan(
    dataset: Dataset, fold: Fold, n_rows: int, rng: np.random.Generator
) -> PermutationPlan:
    """This fold's share of `n_rows` pairs, which together weigh as much as its held-out rows."""
    weights, n_held = dataset.rows.weights[fold.test], len(fold.test)
    n_rows = max(ceil(n_rows * n_held / len(dataset.splits.held_out)), 2)
    n_repeats = min(ceil(n_rows / n_held), MOST_REPEATS)
    drawn = PermutationPlan.draw(
        weights, dataset.rows.blocks[fold.test], rng, n_repeats=n_repeats, most_rows=n_rows
    )
    return replace(drawn, weights=weights * n_held / len(drawn.rows))
