"""What is measured about each feature, once the set is chosen. Nothing here changes the set."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np

from featsieve.data.axes import FeaturePositions
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.date_parts import DATE_PARTS
from featsieve.data.folds import Fold, subsample
from featsieve.importance.conditional import ConditionalSampler, RankRegression
from featsieve.importance.engine import LossIncrease, PermutationPlan, Sampler
from featsieve.importance.fold_curves import fold_curves
from featsieve.learners.base import FoldFit
from featsieve.learners.fold_data import FoldData
from featsieve.report.progress import tracked
from featsieve.results.parts import CurvePoint
from featsieve.selection.path import EliminationPath, LearnerConfig, Step
from featsieve.selection.ranking import ROWS_FOR_CORRELATION
from featsieve.stats.correlation import rank_basis
from featsieve.stats.losses import row_loss
from featsieve.stats.stand_ins import StandInFinder
from featsieve.stats.uncertainty import Estimate, block_mean

# Perturbed rows over all folds. Small tables are repeated, and of large ones a sample is taken.
ROWS_PER_KEPT_FEATURE = 1500
ROWS_FOR_ALL_KEPT = 40_000
ROWS_PER_LARGER_SIZE = 15_000
FEWEST_ROWS = 150
MOST_REPEATS = 5
PART_THAT_MATTERS = 0.05  # Of what the date's strongest part is worth.
CURVE_ROWS_IF_DROPPED = 12


class KeptSet:
    """The learners, trained on just the kept features in one round of the folds."""

    def __init__(self, dataset: Dataset, kept: np.ndarray, config: LearnerConfig) -> None:
        self.dataset = dataset = dataset.unrepeated().narrowed(np.sort(kept))
        self._all = np.arange(len(kept))
        self._folds = [FoldData(dataset, fold, self._all) for fold in dataset.folds]
        self._learners = config.learners(dataset, self._folds)
        active = [self._all] * len(self._folds)
        self._step = step = Step.train(dataset, self._learners, active, config.workers)
        self._fits = step.mixtures
        n_held = len(dataset.held_out)
        explained = 1 - step.loss.sum(axis=1).min() / dataset.rows.weights[dataset.held_out].sum()
        affordable = min(n_held, max(ROWS_FOR_ALL_KEPT, 4 * n_held) // len(kept))
        # The fainter the signal, the more rows it takes to see a part of it.
        wanted = min(ROWS_PER_KEPT_FEATURE / max(explained, 1e-6), max(n_held, ROWS_FOR_ALL_KEPT))
        self._n_rows = max(affordable, int(wanted))
        self._workers = config.workers

    def contributions(self) -> Estimate:
        """What shuffling each feature costs, as a share of the baseline's loss."""
        return self._shuffled([fit.positions(self._all) for fit in self._fits])

    def conditional_contributions(self) -> Estimate:
        """The same, with values that fit the row's other features."""
        regression = RankRegression(self.dataset)
        samplers = [
            ConditionalSampler(
                regression,
                data.table.values,
                data.fold.test,
                fit.encode,
                self.dataset.rng(Stream.CONDITIONAL_VALUES, k),
            )
            for k, (data, fit) in enumerate(zip(self._folds, self._fits, strict=True))
        ]
        return self._shuffled([fit.positions(self._all) for fit in self._fits], samplers)

    def has_relatives(self, feature: int) -> bool:
        """Whether the other kept features predict any of it, and so might make up for it."""
        dataset = self.dataset
        is_own = dataset.feature_of_column == feature
        found = self._finder.together(np.flatnonzero(is_own), np.flatnonzero(~is_own))
        return any(stand_ins.columns for stand_ins in found)

    @cached_property
    def _finder(self) -> StandInFinder:
        rows = subsample(len(self.dataset.table), ROWS_FOR_CORRELATION)
        table, weights = self.dataset.table.take(rows), self.dataset.rows.weights[rows]
        return StandInFinder(
            table, rank_basis(table, weights, self.dataset.target.take(rows)), weights
        )

    def refit_without(self, feature: int) -> Estimate:
        """What the learners lose, as a share of the baseline's loss."""
        dataset, rows = self.dataset, self.dataset.held_out
        active = [np.delete(self._all, feature)] * len(self._folds)
        reduced = Step.train(dataset, self._learners, active, self._workers)
        after, before = (
            dataset.objective.loss(dataset.held_out_y, step.predictions)
            for step in (reduced, self._step)
        )
        weights = dataset.rows.weights[rows]
        sums = dataset.block_sums(weights * (after - before), rows)
        return block_mean(sums / dataset.baseline_loss, dataset.block_sums(weights, rows))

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

    def _shuffled(
        self, positions: Sequence[FeaturePositions], samplers: Sequence[Sampler] = ()
    ) -> Estimate:
        def in_fold(k: int) -> LossIncrease:
            tally = LossIncrease(len(positions[k]), self.dataset.blocks.max() + 1)
            sampler = samplers[k] if samplers else None
            _shuffle(
                tally, self.dataset, k, self._fits[k], positions[k], None, self._n_rows, sampler
            )
            return tally

        tallies = self._workers.map(in_fold, range(len(self._fits)))
        return LossIncrease.pooled(tallies).estimate().over(self.dataset.baseline_loss)


def path_contributions(path: EliminationPath, smallest: int, wanted: np.ndarray) -> Estimate:
    """What shuffling costs each `wanted` feature, in each fold's smallest model that holds it,
    down to the `smallest` size. So none is judged on rows that helped to rank it."""
    dataset = path.dataset.unrepeated()
    tally = LossIncrease(len(wanted), dataset.blocks.max() + 1)
    sizes = path.sizes[path.sizes >= smallest]
    for below, size in tracked(list(zip([0, *sizes[:-1]], sizes, strict=True)), "Measuring"):
        for k, fit in enumerate(path.steps[size].mixtures[: len(dataset.folds)]):
            features = path.ranked[k][below:size]
            if len(features := features[wanted[features]]):
                n_rows = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
                _shuffle(tally, dataset, k, fit, fit.positions(features), features, n_rows)
    return tally.estimate().over(dataset.baseline_loss)


def path_curves(path: EliminationPath, names: Collection[str]) -> dict[str, list[CurvePoint]]:
    """From the models with all features."""
    curves: dict[str, list[CurvePoint]] = {}
    for k, fit in enumerate(path.steps[path.sizes[-1]].mixtures):
        missing = set(names) - curves.keys()
        curves |= fold_curves(path.dataset, k, path.folds[k], fit, missing, CURVE_ROWS_IF_DROPPED)
    return curves


def _shuffle(
    tally: LossIncrease,
    dataset: Dataset,
    k: int,
    fit: FoldFit,
    positions: FeaturePositions,
    places: np.ndarray | None,
    n_rows: int,
    sampler: Sampler | None = None,
) -> None:
    fold = dataset.folds[k]
    plan = _plan(dataset, fold, n_rows, dataset.rng(Stream.PERMUTATION, k))
    loss = row_loss(dataset.objective, dataset.winsorized_y(fold)[fold.test])
    tally.add(fit.model, fit.held_out, positions, loss, fit.predictions, plan, places, sampler)


def _plan(dataset: Dataset, fold: Fold, n_rows: int, rng: np.random.Generator) -> PermutationPlan:
    """This fold's share of `n_rows` pairs, which together weigh as much as its held-out rows."""
    weights, n_held = dataset.rows.weights[fold.test], len(fold.test)
    n_rows = max(ceil(n_rows * n_held / len(dataset.held_out)), 2)
    n_repeats = min(ceil(n_rows / n_held), MOST_REPEATS)
    drawn = PermutationPlan.draw(
        weights, dataset.blocks[fold.test], rng, n_repeats=n_repeats, most_rows=n_rows
    )
    return replace(drawn, weights=weights * n_held / len(drawn.rows))
