"""What is measured about each feature, once the set is chosen. Nothing here changes the set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from featsieve.data.axes import FeatureIndex, FeaturePositions, PerFeature
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.dates import DATE_PARTS
from featsieve.data.rows import subsample
from featsieve.importance.engine import (
    ConditionalSampler,
    LossIncrease,
    RankRegression,
    Sampler,
    fold_plan,
)
from featsieve.importance.sweeps import fold_curves
from featsieve.learners.base import FoldFit
from featsieve.report.progress import tracked
from featsieve.results.parts import CorrelationGroup, CurvePoint
from featsieve.selection.decision import decide
from featsieve.selection.path import (
    ROWS_FOR_CORRELATION,
    EliminationPath,
    LearnerConfig,
)
from featsieve.selection.request import Request
from featsieve.selection.settings import Settings
from featsieve.selection.step import Step
from featsieve.selection.trial import Trial
from featsieve.stats.correlation import (
    StandInFinder,
    correlated_features,
    rank_basis,
)
from featsieve.stats.scoring import total_and_each
from featsieve.stats.uncertainty import Estimate, benjamini_hochberg, block_mean

# Perturbed rows over all folds. Small tables are repeated, and of large ones a sample is taken.
ROWS_PER_KEPT_FEATURE = 1500
ROWS_FOR_ALL_KEPT = 40_000
ROWS_PER_LARGER_SIZE = 15_000
FEWEST_ROWS = 150
PART_THAT_MATTERS = 0.05  # Of what the date's strongest part is worth.
CURVE_ROWS_IF_DROPPED = 12
ROWS_FOR_STAND_INS = (1000, 5000)
CELLS_FOR_STAND_INS = 1_000_000


@dataclass(frozen=True)
class Evidence:
    """What was measured about one column."""

    kept: bool = False
    forced: bool = False
    was_trained_on: bool = True
    n_folds: int = 0
    n_folds_kept: int = 0
    contribution: tuple[float, float, float] | None = None  # Of shuffling it, with its interval.
    loss_without: float | None = None  # What the kept set would lose.
    is_missed: bool = False  # Whether that is clearly above zero.
    correlation: float | None = None
    has_direction: bool = True  # Not so where the feature or the target has no order.
    p_value: float = 1.0  # Of being unrelated to the target.
    q_value: float = 1.0
    is_related: bool = False
    is_indirect: bool = False  # Whether that shows mainly in its tie to other features.
    price: float | None = None
    is_priced_out: bool = False  # Whether most folds would keep it if nothing had a price.
    stand_ins: tuple[str, ...] = ()
    predictable: float = 0.0  # From them.
    date_parts: tuple[str, ...] = ()
    serves: tuple[str, ...] = ()  # Of several targets.


@dataclass(frozen=True, eq=False)
class Findings:
    evidence: dict[str, Evidence]  # By column.
    groups: tuple[CorrelationGroup, ...]
    kept_set: KeptSet | None


def gather_evidence(trials: Sequence[Trial], request: Request) -> Findings:
    """The last trial gives the set. The first has all columns, so it speaks for the others."""
    dataset, last = trials[0].dataset, trials[-1]
    config, settings = last.path.config, last.path.config.settings
    evidence: dict[str, Evidence] = {}
    for trial in trials:
        evidence |= _evidence_from_path(trial, last, request, settings)
    kept_set = None
    if last.size:
        kept_set = KeptSet(last.path.dataset, np.flatnonzero(last.is_kept), config)
        evidence |= _evidence_from_kept_set(kept_set, evidence, request, last.allowance, settings)
    stand_ins, groups = _stand_ins(dataset, evidence, settings)
    if request.fdr is not None:  # Twins are then kept together, so none stands in for another.
        stand_ins = {}
    return Findings(evidence | stand_ins, groups, kept_set)


class KeptSet:
    """The learners, trained on just the kept features in one round of the folds."""

    def __init__(self, dataset: Dataset, kept: FeatureIndex, config: LearnerConfig) -> None:
        self.dataset = dataset = dataset.unrepeated().with_features(np.sort(kept))
        self._all = np.arange(len(kept))
        self._folds = [config.fold_data(dataset, fold, self._all) for fold in dataset.folds]
        self._learners = config.learners(dataset, self._folds)
        active = [self._all] * len(self._folds)
        self._step = step = Step.train(dataset, self._learners, active, config.workers)
        self._fits = step.mixtures
        n_held = len(dataset.splits.held_out)
        explained = (
            1 - step.loss.sum(axis=1).min() / dataset.rows.weights[dataset.splits.held_out].sum()
        )
        affordable = min(n_held, max(ROWS_FOR_ALL_KEPT, 4 * n_held) // len(kept))
        # The fainter the signal, the more rows it takes to see a part of it.
        wanted = min(ROWS_PER_KEPT_FEATURE / max(explained, 1e-6), max(n_held, ROWS_FOR_ALL_KEPT))
        self._n_rows = max(affordable, int(wanted))
        self._workers, self._sees_date_parts = config.workers, not config.gives_own_columns

    def contributions(self) -> Estimate:
        """(targets, features): what shuffling costs, as a share of the baseline's loss.

        The first row is for all targets together, and the only one unless there are several.
        """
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
        is_member = dataset.feature_of_column == feature
        found = self._finder.together(np.flatnonzero(is_member), np.flatnonzero(~is_member))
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
        dataset, rows = self.dataset, self.dataset.splits.held_out
        reduced = dataset.held_out_baseline
        if len(self._all) > 1:
            active = [np.delete(self._all, feature)] * len(self._folds)
            reduced = Step.train(dataset, self._learners, active, self._workers).predictions
        after, before = (dataset.held_out_loss(one) for one in (reduced, self._step.predictions))
        return block_mean(after - before, dataset.rows.block_sums(dataset.held_out_weights, rows))

    def date_parts(self) -> dict[str, tuple[str, ...]]:
        """For each date, the parts whose shuffling clearly costs something; at least the best."""
        table, found = self.dataset.table, {}
        for column in np.flatnonzero(
            [self._sees_date_parts and name in table.dates for name in table.names]
        ):
            rise = self._shuffled(
                [
                    [
                        np.flatnonzero((fit.columns == column) & (fit.date_parts == part))
                        for part in range(len(DATE_PARTS))
                    ]
                    for fit in self._fits
                ]
            )[0]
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
            tally = _tally(self.dataset, len(positions[k]))
            sampler = samplers[k] if samplers else None
            _shuffle(
                tally, self.dataset, k, self._fits[k], positions[k], None, self._n_rows, sampler
            )
            return tally

        tallies = self._workers.map(in_fold, range(len(self._fits)))
        return LossIncrease.pooled(tallies).estimate().over(self.dataset.baseline_loss)


def _evidence_from_path(
    trial: Trial, last: Trial, request: Request, settings: Settings
) -> dict[str, Evidence]:
    dataset, path = trial.dataset, trial.path
    shuffled = path_contributions(path, max(trial.size, 1), ~trial.is_kept)
    intervals = _intervals(shuffled)
    picked = np.concatenate(trial.step.active) if trial.step else np.arange(0)
    n_folds_kept = np.bincount(picked, minlength=len(path.forced))
    size_if_free = decide(path.losses(), request.tolerance, settings) if trial.purchase else 0
    is_wanted = (path.places < size_if_free).mean(axis=0) > 0.5
    number_in_path = {name: feature for feature, name in enumerate(path.dataset.features)}
    kept, found = set(trial.kept), {}
    for column, name in enumerate(dataset.table.names):
        feature = dataset.feature_named[name]
        at = number_in_path.get(feature)
        found[name] = Evidence(
            kept=feature in kept,
            forced=feature in request.forced,
            was_trained_on=at is not None,
            n_folds=len(path.folds),
            n_folds_kept=0 if at is None else int(n_folds_kept[at]),
            contribution=None if at is None or shuffled.n_blocks[at] < 1 else intervals[at],
            correlation=float(trial.correlations[column]),
            has_direction=dataset.target.is_ordered and name not in dataset.table.levels,
            p_value=last.p_values[feature],
            q_value=last.q_values[feature],
            is_related=last.q_values[feature] <= (request.fdr or settings.related_level),
            is_indirect=feature in last.indirect,
            price=request.prices.get(feature),
            is_priced_out=at is not None and bool(is_wanted[at]),
        )
    return found


def _evidence_from_kept_set(
    kept_set: KeptSet,
    evidence: dict[str, Evidence],
    request: Request,
    allowed: float,
    settings: Settings,
) -> dict[str, Evidence]:
    dataset, contributions = kept_set.dataset, kept_set.contributions()
    intervals, date_parts = _intervals(contributions[0]), kept_set.date_parts()
    found = {
        name: replace(
            evidence[name],
            contribution=intervals[feature],
            date_parts=date_parts.get(name, ()),
            serves=_served(dataset, contributions[1:, feature], settings),
        )
        for name, feature in zip(dataset.table.names, dataset.feature_of_column, strict=True)
    }
    if request.fdr is not None:  # Among all related features, few are needed, and none has to be.
        return found
    is_related = (
        np.bincount(dataset.feature_of_column, [one.is_related for one in found.values()]) > 0
    )
    loss_without, is_missed = _losses_without(kept_set, is_related, allowed, settings)
    return {
        name: replace(
            found[name],
            loss_without=float(loss_without[feature]),
            is_missed=bool(is_missed[feature]),
        )
        for name, feature in zip(dataset.table.names, dataset.feature_of_column, strict=True)
    }


def _losses_without(
    kept_set: KeptSet, is_related: PerFeature, allowed: float, settings: Settings
) -> tuple[PerFeature, PerFeature]:
    """What the kept set loses without each feature, and whether that is clear."""
    conditional = kept_set.conditional_contributions()[0]
    # These rows also chose the set, so a feature must stand out among all that were tried as well.
    is_missed = is_related & (conditional.p_value < settings.needed_level)
    # In squared error a wrong value costs twice what no value does, unless other features can make
    # up for it. Other losses have no such rule, and a few rows can hide even a large cost.
    loss_without, is_squared = conditional.value / 2, kept_set.dataset.objective.is_least_squares
    if not is_squared:
        is_missed |= is_related & (conditional.value > settings.surely_tried * allowed)
    for feature in tracked(np.flatnonzero(is_missed).tolist(), "Refitting"):
        if not is_squared or kept_set.has_relatives(feature):
            refit = kept_set.refit_without(feature)
            loss_without[feature] = refit.value
            is_large = refit.value > settings.refit_floor * allowed
            is_missed[feature] = is_large and refit.p_value < settings.needed_level
    return loss_without, is_missed


def _served(dataset: Dataset, by_target: Estimate, settings: Settings) -> tuple[str, ...]:
    """The targets that clearly lose when a feature is shuffled, the one that loses most first."""
    if not dataset.target.parts:
        return ()
    is_served = benjamini_hochberg(by_target.p_value, settings.related_level)
    is_served &= by_target.value >= PART_THAT_MATTERS * by_target.value.max()
    order = np.argsort(-by_target.value, kind="stable")
    return tuple(dataset.target.parts[target].name for target in order[is_served[order]])


def _intervals(estimate: Estimate) -> list[tuple[float, float, float]]:
    bounds = (estimate.value.tolist(), estimate.low.tolist(), estimate.high.tolist())
    return list(zip(*bounds, strict=True))


def _stand_ins(
    dataset: Dataset, evidence: dict[str, Evidence], settings: Settings
) -> tuple[dict[str, Evidence], tuple[CorrelationGroup, ...]]:
    """The evidence with each column's stand-ins added, and the correlation groups."""
    names = [n for n in dataset.table.names if evidence[n].was_trained_on or evidence[n].kept]
    n_rows = np.clip(CELLS_FOR_STAND_INS // len(names), *ROWS_FOR_STAND_INS)
    rows = subsample(len(dataset.table), n_rows)
    table, weights = dataset.table.select(names).take(rows), dataset.rows.weights[rows]
    basis = rank_basis(table, weights, dataset.target.take(rows))
    finder = StandInFinder(table, basis, weights)
    is_kept = np.array([evidence[name].kept for name in names])
    kept, dropped = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    found = [*finder.together(dropped, kept), *finder.alone(kept, dropped, settings.stand_in_share)]
    return {
        names[column]: replace(
            evidence[names[column]],
            stand_ins=tuple(names[other] for other in best.columns),
            predictable=best.explained,
        )
        for column, best in zip([*dropped, *kept], found, strict=True)
        # Ranks show only a date's trend, so they say nothing of its cycles.
        if best.explained >= settings.stand_in_share
        and set(evidence[names[column]].date_parts) <= {"trend"}
    }, numbered_groups(dataset, names, basis)


def numbered_groups(
    dataset: Dataset, names: Sequence[str], basis: np.ndarray
) -> tuple[CorrelationGroup, ...]:
    """The correlation groups of the named columns, numbered from 1 and listed in input order."""
    place = {name: position for position, name in enumerate(dataset.names)}
    found = correlated_features(basis, np.array([place[name] for name in names]))
    return tuple(
        CorrelationGroup(number, tuple(dataset.names[column] for column in group))
        for number, group in enumerate(found, start=1)
    )


def path_contributions(path: EliminationPath, smallest: int, wanted: PerFeature) -> Estimate:
    """What shuffling costs each `wanted` feature, in each fold's smallest model that holds it,
    down to the `smallest` size. So none is judged on rows that helped to rank it."""
    dataset = path.dataset.unrepeated()
    tally = _tally(dataset, len(wanted))
    sizes = path.sizes[path.sizes >= smallest]
    for below, size in tracked(list(zip([0, *sizes[:-1]], sizes, strict=True)), "Measuring"):
        for k, fit in enumerate(path.steps[size].mixtures[: len(dataset.folds)]):
            features = path.ranked[k][below:size]
            if len(features := features[wanted[features]]):
                n_rows = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
                _shuffle(tally, dataset, k, fit, fit.positions(features), features, n_rows)
    return tally.estimate().over(dataset.baseline_loss)[0]


def path_curves(path: EliminationPath, names: Collection[str]) -> dict[str, list[CurvePoint]]:
    """From the models with all features."""
    curves: dict[str, list[CurvePoint]] = {}
    for k, fit in enumerate(path.steps[path.sizes[-1]].mixtures):
        missing = set(names) - curves.keys()
        curves |= fold_curves(path.dataset, k, path.folds[k], fit, missing, CURVE_ROWS_IF_DROPPED)
    return curves


def _tally(dataset: Dataset, n_features: int) -> LossIncrease:
    return LossIncrease(n_features, dataset.rows.n_blocks, 1 + len(dataset.target.parts))


def _shuffle(
    tally: LossIncrease,
    dataset: Dataset,
    k: int,
    fit: FoldFit,
    positions: FeaturePositions,
    places: FeatureIndex | None,
    n_rows: int,
    sampler: Sampler | None = None,
) -> None:
    fold = dataset.folds[k]
    plan = fold_plan(dataset, fold, n_rows, dataset.rng(Stream.PERMUTATION, k))
    y, weights = dataset.winsorized_y(fold)[fold.test], dataset.rows.weights[fold.test]
    loss = total_and_each(dataset.objective.held_at(y, fit.predictions, weights), y)
    tally.add(fit.model, fit.held_out, positions, loss, fit.predictions, plan, places, sampler)
