"""What is measured about each feature, once the set is chosen. Nothing here changes the set."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from featsieve.data.batches import Features
from featsieve.data.dataset import Dataset
from featsieve.data.date_parts import DATE_PARTS
from featsieve.data.folds import Fold
from featsieve.importance.engine import LossRise, PermutationPlan, swapped_predictions
from featsieve.importance.fold_curves import fold_curves
from featsieve.learners.base import FoldFit
from featsieve.learners.fold_data import FoldData
from featsieve.report.progress import tracked
from featsieve.results.parts import CurvePoint
from featsieve.selection.path import Path, Step, Training
from featsieve.stats.correlation import rank_basis
from featsieve.stats.losses import squared_error
from featsieve.stats.uncertainty import Estimate, block_mean

# Perturbed rows over all folds. Small tables are repeated, and of large ones a sample is taken.
ROWS_PER_KEPT_FEATURE = 1500
ROWS_FOR_ALL_KEPT = 40_000
ROWS_PER_EXPLAINED = 400  # The fainter the signal, the more rows it takes to see a part of it.
ROWS_PER_LARGER_SIZE = 15_000
FEWEST_ROWS = 150
MOST_REPEATS = 5
PART_THAT_MATTERS = 0.05  # Of what the date's strongest part is worth.
CURVE_ROWS_IF_DROPPED = 12


class KeptSet:
    """The learners, trained on just the kept features in one round of the folds."""

    def __init__(self, dataset: Dataset, kept: np.ndarray, training: Training) -> None:
        self.dataset = dataset = dataset.unrepeated().narrowed(np.sort(kept))
        self._all = np.arange(len(kept))
        self._folds = [FoldData(dataset, fold, self._all) for fold in dataset.folds]
        learners = training.learners(dataset, self._folds)
        active = [self._all] * len(self._folds)
        step = Step.train(dataset, learners, active, training.workers)
        self._fits = step.mixtures
        n_held = len(dataset.held_out)
        explained = 1 - step.loss.sum(axis=1).min() / dataset.rows.weights[dataset.held_out].sum()
        most = max(ROWS_FOR_ALL_KEPT, 4 * n_held) // len(kept)
        most = max(most, int(ROWS_PER_EXPLAINED / max(explained, 1e-6)))
        self._n_rows = max(min(n_held, most), ROWS_PER_KEPT_FEATURE)
        self._workers = training.workers

    def contributions(self) -> Estimate:
        """What shuffling each feature costs, as a share of the baseline's loss."""
        return self._shuffled([fit.positions(self._all) for fit in self._fits])

    def losses_without(self) -> Estimate:
        """What a refit without each feature would lose, as a share of the baseline's loss.

        A refit can at best average the model over the values that the feature might take, given
        the others. With two such draws, the product of their errors is that average's loss.
        """
        dataset = self.dataset
        donors = ConditionalDonors(dataset)

        def in_fold(k: int) -> tuple[np.ndarray, np.ndarray]:
            fold, fit, rng = dataset.folds[k], self._fits[k], dataset.rng(10, k)
            plan = _plan(dataset, fold, self._n_rows, rng)
            rows, y = fold.test[plan.rows], dataset.winsorized_y(fold)
            errors = np.tile(y[rows] - fit.predictions[plan.rows], (2, len(self._all), 1, 1))
            before = np.square(errors[0, 0]).sum(axis=-1)
            for draw in errors:
                drawn = fit.encode(donors.draw(self._folds[k].table.values, rows, rng))
                for chunk, stretch, predictions in swapped_predictions(
                    fit.model,
                    fit.held_out,
                    plan.rows,
                    drawn,
                    np.arange(len(rows)),
                    fit.positions(self._all),
                ):
                    draw[chunk, stretch] = y[rows[stretch]] - predictions
            rise = (errors[0] * errors[1]).sum(axis=-1) - before
            weights = plan.weights[plan.rows]
            return dataset.block_sums(rise * weights, rows), dataset.block_sums(weights, rows)

        sums, weights = zip(*self._workers.map(in_fold, range(len(self._fits))), strict=True)
        return block_mean(np.sum(sums, axis=0) / dataset.baseline_loss, np.sum(weights, axis=0))

    def date_parts(self) -> dict[str, tuple[str, ...]]:
        """For each date, the parts whose shuffling clearly costs something; at least the best."""
        table, found = self.dataset.table, {}
        for column in np.flatnonzero([name in table.dates for name in table.names]):
            rise = self._shuffled(
                [
                    [
                        np.flatnonzero((fit.columns == column) & (fit.date_parts == part))
                        for part in range(len(DATE_PARTS))
                    ]
                    for fit in self._fits
                ]
            )
            matters = (rise.low > 0) & (rise.value >= PART_THAT_MATTERS * rise.value.max())
            matters[rise.value.argmax()] = True
            found[table.names[column]] = tuple(np.array(DATE_PARTS)[matters].tolist())
        return found

    def curves(self, names: Collection[str]) -> dict[str, list[CurvePoint]]:
        return fold_curves(self.dataset, 0, self._folds[0], self._fits[0], names)

    def _shuffled(self, positions: Sequence[Features]) -> Estimate:
        def in_fold(k: int) -> LossRise:
            tally = LossRise(len(positions[k]), self.dataset.blocks.max() + 1)
            _shuffle(tally, self.dataset, k, self._fits[k], positions[k], None, self._n_rows)
            return tally

        tallies = self._workers.map(in_fold, range(len(self._fits)))
        return LossRise.pooled(tallies).estimate().over(self.dataset.baseline_loss)


class ConditionalDonors:
    """Real values for each column that are plausible beside a row's other features.

    A column's ranks are predicted from the others', and get another row's residual. The columns
    of a feature group come together from any row.
    """

    def __init__(self, dataset: Dataset) -> None:
        n_rows, self._feature_of_column = len(dataset.table), dataset.feature_of_column
        self._ranks = rank_basis(dataset.table, np.ones(n_rows), dataset.target)
        width = self._ranks.shape[1]
        ridge = 1e-4 + 0.1 * (width / n_rows) ** 2
        precision = np.linalg.inv(self._ranks.T @ self._ranks + ridge * np.eye(width))
        self._residuals = self._ranks @ (precision / np.diag(precision)).astype(np.float32)
        self._order = np.argsort(self._ranks, axis=0, kind="stable")
        self._chances = dataset.rows.weights / dataset.rows.weights.sum()

    def draw(self, raw: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        others = rng.choice(len(raw), len(rows), p=self._chances)
        drawn = raw[others]
        is_alone = np.bincount(self._feature_of_column)[self._feature_of_column] == 1
        for column in np.flatnonzero(is_alone):
            residual, order = self._residuals[:, column], self._order[:, column]
            wanted = self._ranks[rows, column] - residual[rows] + residual[others]
            ordered = self._ranks[order, column]
            nearest = ordered[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, wanted)]
            ties = np.searchsorted(ordered, nearest), np.searchsorted(ordered, nearest, "right")
            drawn[:, column] = raw[order[rng.integers(*ties)], column]
        return drawn


def path_contributions(path: Path, smallest: int, wanted: np.ndarray) -> Estimate:
    """What shuffling costs each `wanted` feature, in each fold's smallest model that holds it,
    down to the `smallest` size. So none is judged on rows that helped to rank it."""
    dataset = path.dataset.unrepeated()
    tally = LossRise(len(wanted), dataset.blocks.max() + 1)
    sizes = path.sizes[path.sizes >= smallest]
    for below, size in tracked(list(zip([0, *sizes[:-1]], sizes, strict=True)), "Measuring"):
        for k, fit in enumerate(path.steps[size].mixtures[: len(dataset.folds)]):
            features = path.ranked[k][below:size]
            if len(features := features[wanted[features]]):
                n_rows = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
                _shuffle(tally, dataset, k, fit, fit.positions(features), features, n_rows)
    return tally.estimate().over(dataset.baseline_loss)


def path_curves(path: Path, names: Collection[str]) -> dict[str, list[CurvePoint]]:
    """From the models with all features."""
    curves: dict[str, list[CurvePoint]] = {}
    for k, fit in enumerate(path.steps[path.sizes[-1]].mixtures):
        missing = set(names) - curves.keys()
        curves |= fold_curves(path.dataset, k, path.folds[k], fit, missing, CURVE_ROWS_IF_DROPPED)
    return curves


def _shuffle(
    tally: LossRise,
    dataset: Dataset,
    k: int,
    fit: FoldFit,
    positions: Features,
    places: np.ndarray | None,
    n_rows: int,
) -> None:
    fold = dataset.folds[k]
    plan = _plan(dataset, fold, n_rows, dataset.rng(2, k))
    loss = squared_error(dataset.winsorized_y(fold)[fold.test])
    tally.add(fit.model, fit.held_out, positions, loss, fit.predictions, plan, places)


def _plan(dataset: Dataset, fold: Fold, n_rows: int, rng: np.random.Generator) -> PermutationPlan:
    """This fold's share of `n_rows` pairs, which together weigh as much as its held-out rows."""
    weights, n_held = dataset.rows.weights[fold.test], len(fold.test)
    n_rows = max(ceil(n_rows * n_held / len(dataset.held_out)), 2)
    n_repeats = min(ceil(n_rows / n_held), MOST_REPEATS)
    drawn = PermutationPlan.draw(
        weights, dataset.blocks[fold.test], rng, n_repeats=n_repeats, most_rows=n_rows
    )
    return replace(drawn, weights=weights * n_held / len(drawn.rows))
