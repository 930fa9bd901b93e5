"""From the chosen set to the result: the evidence for each column, its verdict, and the scores."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import subsample
from featsieve.data.names import counted
from featsieve.diagnostics import diagnose
from featsieve.importance.fold_curves import MOST_CURVES
from featsieve.report.progress import tracked
from featsieve.results.parts import CorrelationGroup
from featsieve.results.record import number
from featsieve.results.selection import SelectedFeature, Selection, SizeScore, points_unit
from featsieve.selection.decision import allowance
from featsieve.selection.evidence import KeptSet, path_contributions, path_curves
from featsieve.selection.path import EliminationPath, LearnerConfig
from featsieve.selection.request import Request
from featsieve.selection.settings import Settings
from featsieve.selection.verdicts import Evidence, VerdictContext, explain
from featsieve.stats.correlation import correlated_features, label_association, rank_basis
from featsieve.stats.scoreboard import HeldOutScorer
from featsieve.stats.significance import SIGNAL_LEVEL
from featsieve.stats.stand_ins import StandInFinder
from featsieve.stats.uncertainty import Estimate, benjamini_hochberg

ROWS_FOR_CORRELATION = (1000, 5000)
CELLS_FOR_CORRELATION = 1_000_000
NOTHING_TO_LEARN = "Every column is constant or an identifier, so there is nothing to learn from."


@dataclass(frozen=True, eq=False)
class Trial:
    """One path, and the set that was chosen from it. Lists hold features' names."""

    dataset: Dataset
    path: EliminationPath
    p_value: float  # Against the baseline.
    kept: list[str]
    ranked: list[str]  # All, beginning with the kept ones.

    @property
    def has_signal(self) -> bool:
        return self.p_value < SIGNAL_LEVEL

    @property
    def best_loss(self) -> float:
        return float(self.path.losses().loss.means.min()) if self.has_signal else 1.0

    @cached_property
    def is_kept(self) -> np.ndarray:
        """For each of the path's features."""
        return np.isin(self.path.dataset.features, self.kept)

    @property
    def size(self) -> int:
        return min(int(self.is_kept.sum()), int(self.path.sizes[-1]))


def build_result(
    trials: Sequence[Trial], request: Request, scoring: Any, config: LearnerConfig, n_checked: int
) -> Selection:
    """The last trial gives the set. The first has all columns, so it speaks for the others."""
    first, last, settings = trials[0], trials[-1], config.settings
    dataset, path = first.dataset, last.path
    kept_set = KeptSet(path.dataset, np.flatnonzero(last.is_kept), config) if last.size else None
    allowed = allowance(last.best_loss, request.tolerance, settings)
    evidence: dict[str, Evidence] = {}
    for trial in trials:
        evidence |= _evidence_from_path(trial, request, settings)
    if kept_set:
        evidence |= _evidence_from_kept_set(
            kept_set, evidence, len(dataset.features), allowed, settings
        )
    stand_ins, groups = _stand_ins(dataset, evidence, settings)
    context = VerdictContext(
        unit=points_unit(dataset.objective.task),
        allowance=allowed,
        has_signal=last.has_signal,
        n_asked_for=request.n_columns,
        replaced=settings.replaced,
    )
    ranks = column_ranks(dataset, [*last.ranked, *first.ranked])
    rows = _feature_rows(dataset, last.kept, evidence | stand_ins, context, ranks, groups)

    scorer = HeldOutScorer.of_dataset(path.dataset, scoring)
    after = path.train(last.size).predictions if last.size else scorer.baseline
    before = path.steps[path.sizes[-1]].predictions
    sizes = _size_scores(dataset, last, scorer, ranks)
    with_signal = [row for row in rows if row.kept or row.verdict in ("redundant", "weak")]
    drawn = [row.feature for row in sorted(with_signal, key=lambda row: row.rank)[:MOST_CURVES]]
    curves = kept_set.curves(drawn) if kept_set else {}
    for trial in reversed(trials):
        curves |= path_curves(trial.path, set(drawn) - curves.keys())
    return Selection(
        selected=tuple(row.feature for row in rows if row.kept),
        setting=scorer.setting(path.dataset),
        score=scorer.score(after),
        score_all=scorer.score(before),
        score_change=scorer.change(after, before),
        features=rows,
        sizes=sizes,
        groups=groups,
        curves=tuple(point for name in drawn for point in curves.get(name, ())),
        warnings=diagnose(first.path.dataset.unrepeated(), last.has_signal) + _no_signal(last),
        notes=_notes(trials, n_checked),
    )


def without_training(dataset: Dataset, request: Request, scorer: HeldOutScorer) -> Selection:
    """The result when every column is set aside."""
    names = sorted(dataset.members)
    kept = request.forced if request.n_columns is None else request.fill(dataset, names)
    ranks = column_ranks(dataset, sorted(kept))
    n_kept = sum(len(dataset.members[feature]) for feature in kept)
    rows = [set_aside_row(dataset, n, ranks[n], ranks[n] <= n_kept) for n in dataset.names]
    return Selection(
        selected=tuple(row.feature for row in rows if row.kept),
        setting=scorer.setting(dataset),
        score=scorer.score(scorer.baseline),
        score_all=scorer.score(scorer.baseline),
        score_change=scorer.change(scorer.baseline, scorer.baseline),
        features=tuple(rows),
        warnings=(*diagnose(dataset, has_signal=False), NOTHING_TO_LEARN),
        notes=dataset.notes,
    )


def _evidence_from_path(trial: Trial, request: Request, settings: Settings) -> dict[str, Evidence]:
    dataset, path = trial.dataset, trial.path
    correlations, p_values = label_association(
        dataset.table, dataset.target, dataset.rows.weights, dataset.units, dataset.rows.time
    )
    is_associated = benjamini_hochberg(p_values, settings.association_level)
    shuffled = path_contributions(path, max(trial.size, 1), ~trial.is_kept)
    stands_out = benjamini_hochberg(shuffled.p_value, settings.effect_level)
    intervals = _intervals(shuffled)
    n_folds_kept = (path.places < trial.size).sum(axis=0)
    number_in_path = {name: feature for feature, name in enumerate(path.dataset.features)}
    kept, found = set(trial.kept), {}
    for column, name in enumerate(dataset.table.names):
        feature = dataset.features[dataset.feature_of_column[column]]
        at = number_in_path.get(feature)
        found[name] = Evidence(
            kept=feature in kept,
            forced=feature in request.forced,
            was_trained_on=at is not None,
            n_folds=len(path.folds),
            n_folds_kept=0 if at is None else int(n_folds_kept[at]),
            contribution=None if at is None or shuffled.n_blocks[at] < 1 else intervals[at],
            stands_out=at is not None and bool(stands_out[at]),
            correlation=float(correlations[column]),
            is_associated=bool(is_associated[column]),
        )
    return found


def _evidence_from_kept_set(
    kept_set: KeptSet,
    evidence: dict[str, Evidence],
    n_tried: int,
    allowed: float,
    settings: Settings,
) -> dict[str, Evidence]:
    dataset = kept_set.dataset
    intervals = _intervals(kept_set.contributions())
    conditional = kept_set.conditional_contributions()
    # These rows also chose the set, so a feature must also stand out among all that were tried:
    # here, or by its own tie to the target.
    n_others = max(n_tried - len(intervals), 0)
    p_values = np.pad(conditional.p_value, (0, n_others), constant_values=1)
    stands_out = benjamini_hochberg(p_values, settings.effect_level)[: len(intervals)]
    is_associated = [evidence[name].is_associated for name in dataset.table.names]
    stands_out[dataset.feature_of_column[is_associated]] = True
    is_missed = stands_out & (conditional.p_value < settings.needed_level)
    # A wrong value costs twice what no value does, unless other features can make up for it.
    loss_without = conditional.value / 2
    for feature in tracked(np.flatnonzero(is_missed).tolist(), "Refitting"):
        if kept_set.has_relatives(feature):
            refit = kept_set.refit_without(feature)
            loss_without[feature] = refit.value
            is_large = refit.value > settings.refit_floor * allowed
            is_missed[feature] = is_large and refit.p_value < settings.needed_level
    date_parts = kept_set.date_parts()
    return {
        name: replace(
            evidence[name],
            contribution=intervals[feature],
            loss_without=float(loss_without[feature]),
            is_missed=bool(is_missed[feature]),
            date_parts=date_parts.get(name, ()),
        )
        for name, feature in zip(dataset.table.names, dataset.feature_of_column, strict=True)
    }


def _intervals(estimate: Estimate) -> list[tuple[float, float, float]]:
    bounds = (estimate.value.tolist(), estimate.low.tolist(), estimate.high.tolist())
    return list(zip(*bounds, strict=True))


def _stand_ins(
    dataset: Dataset, evidence: dict[str, Evidence], settings: Settings
) -> tuple[dict[str, Evidence], tuple[CorrelationGroup, ...]]:
    """The evidence with each column's stand-ins added, and the correlation groups."""
    names = [n for n in dataset.table.names if evidence[n].was_trained_on or evidence[n].kept]
    n_rows = np.clip(CELLS_FOR_CORRELATION // len(names), *ROWS_FOR_CORRELATION)
    rows = subsample(len(dataset.table), n_rows)
    table, weights = dataset.table.select(names).take(rows), dataset.rows.weights[rows]
    basis = rank_basis(table, weights, dataset.target.take(rows))
    finder = StandInFinder(table, basis, weights)
    is_kept = np.array([evidence[name].kept for name in names])
    kept, dropped = np.flatnonzero(is_kept), np.flatnonzero(~is_kept)
    found = [*finder.together(dropped, kept), *finder.alone(kept, dropped, settings.replaced)]
    return {
        names[column]: replace(
            evidence[names[column]],
            stand_ins=tuple(names[other] for other in best.columns),
            predictable=best.explained,
        )
        for column, best in zip([*dropped, *kept], found, strict=True)
        if best.explained >= settings.replaced
    }, numbered_groups(dataset, names, basis)


def _feature_rows(
    dataset: Dataset,
    kept: Sequence[str],
    evidence: dict[str, Evidence],
    context: VerdictContext,
    ranks: dict[str, int],
    groups: Sequence[CorrelationGroup],
) -> tuple[SelectedFeature, ...]:
    n_kept = sum(len(dataset.members[feature]) for feature in kept)
    group_of = {name: group.group for group in groups for name in group.members}
    rows = {n: set_aside_row(dataset, n, ranks[n], ranks[n] <= n_kept) for n in dataset.set_aside}
    owners = [dataset.features[feature] for feature in dataset.feature_of_column]
    by_feature = dict(zip(owners, (evidence[name] for name in dataset.table.names), strict=True))
    total = sum(max(one.contribution[0], 0) for one in by_feature.values() if one.contribution)
    for name, feature in zip(dataset.table.names, owners, strict=True):
        column = evidence[name]
        verdict, reason = explain(column, context)
        value, low, high = column.contribution or (None, None, None)
        rows[name] = SelectedFeature(
            feature=name,
            kept=column.kept,
            verdict=verdict,
            reason=f"In group `{feature}`. {reason}"
            if len(dataset.members[feature]) > 1
            else reason,
            rank=ranks[name],
            contribution=number(value),
            low=number(low),
            high=number(high),
            share=None if value is None else max(value, 0) / max(total, 1e-300),
            label_correlation=number(column.correlation),
            stability=column.n_folds_kept / column.n_folds,
            stand_ins=column.stand_ins,
            group=group_of.get(name),
            type=dataset.schema.types[name],
            date_parts=column.date_parts,
            loss_without=number(column.loss_without),
        )
    return tuple(rows[name] for name in dataset.names)


def _size_scores(
    dataset: Dataset, trial: Trial, scorer: HeldOutScorer, ranks: dict[str, int]
) -> tuple[SizeScore, ...]:
    """A size counts the columns of that many features, as `top` does."""

    def n_columns(feature: str) -> int:
        return ranks[dataset.names[dataset.members[feature][-1]]]

    trained = set(trial.path.dataset.features)
    ranked = [name for name in trial.ranked if name in trained]
    return tuple(
        SizeScore(
            n_columns(trial.kept[-1] if size == trial.size else ranked[size - 1]),
            *astuple(scorer.score(trial.path.steps[size].predictions)),
        )
        for size in trial.path.sizes
    )


def _no_signal(trial: Trial) -> tuple[str, ...]:
    if trial.has_signal:
        return ()
    so = "these features may mean nothing" if trial.kept else "nothing is kept"
    return (
        f"No model beat guessing on held-out rows (p = {trial.p_value:.2g}, where "
        f"{SIGNAL_LEVEL} is needed), so {so}. Either the features hold no signal about the "
        "target, or there are too few rows to show it.",
    )


def _notes(trials: Sequence[Trial], n_checked: int) -> tuple[str, ...]:
    first, last = trials[0], trials[-1]
    notes = [*last.dataset.notes, *first.dataset.schema.notes]
    if (widest := int(first.path.sizes[-1])) < len(first.dataset.features):
        notes.append(
            f"Each fold began with the {counted(widest, 'feature')} most tied to the target in "
            "its training rows; the score with all features is the score with those."
        )
    if n_checked:
        notes.append(f"Checked the dropped columns on all {counted(n_checked, 'row')}.")
    if last is not first:
        notes.append(
            f"The first {len(first.dataset.table):,} rows could not settle it, so "
            f"{counted(len(last.dataset.names), 'column')} had a second trial on more; the score "
            "with all features is the score with those."
        )
    return tuple(dict.fromkeys(notes))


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


def column_ranks(dataset: Dataset, ranked_features: Sequence[str]) -> dict[str, int]:
    """Each column's rank, from 1. Features that are not listed come last."""
    ordered = dict.fromkeys([*ranked_features, *sorted(dataset.members)])
    columns = [dataset.names[c] for feature in ordered for c in dataset.members[feature]]
    return {name: rank for rank, name in enumerate(columns, start=1)}


def set_aside_row(dataset: Dataset, name: str, rank: int, kept: bool) -> SelectedFeature:
    why, kind = dataset.set_aside[name], dataset.schema.types[name]
    if not kept:
        return SelectedFeature(name, False, why.verdict, why.reason, rank, type=kind)
    reason = f"Kept by name, by group or to make up the number. {why.reason}"
    return SelectedFeature(name, True, "forced", reason, rank, type=kind)
