"""From the chosen set to the result: a verdict and a reason for each column, and the scores."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from featsieve.data.axes import Outputs
from featsieve.data.dataset import Dataset
from featsieve.data.names import counted, in_order, listed
from featsieve.diagnostics import diagnose
from featsieve.importance.sweeps import MOST_CURVES
from featsieve.report.summary import shown
from featsieve.results.parts import CorrelationGroup
from featsieve.results.record import amount, number
from featsieve.results.selection import (
    CostScore,
    MetricScore,
    SelectedFeature,
    Selection,
    SizeScore,
    Verdict,
)
from featsieve.selection.evidence import Evidence, Findings, path_curves
from featsieve.selection.request import Request
from featsieve.selection.trial import Trial
from featsieve.stats.scoring import HeldOutScorer, Metric, usual_metric
from featsieve.stats.uncertainty import SIGNAL_LEVEL

NEARLY_ALL = 0.9
MOST_SERVED = 6
TELLING_CORRELATION = 0.1
NOTHING_TO_LEARN = "Every column is constant or an identifier, so there is nothing to learn from."


@dataclass(frozen=True)
class VerdictContext:
    """What holds for all features."""

    unit: str
    has_signal: bool
    n_asked_for: int | None
    stand_in_share: float  # Of a column's variance, which its stand-ins must predict.
    fdr: float | None = None
    budget: float | None = None
    unspent: float = 0.0  # Of the budget.
    is_survival: bool = False
    squared_errors: tuple[float, float] | None = None  # Of the kept set and of guessing.


def build_result(
    trials: Sequence[Trial],
    findings: Findings,
    request: Request,
    metrics: Sequence[Metric],
    n_checked: int,
) -> Selection:
    """`n_checked` is the number of rows that a sample's dropped columns were checked on."""
    first, last, kept_set = trials[0], trials[-1], findings.kept_set
    dataset, path = first.dataset, last.path
    scorer = HeldOutScorer.of_dataset(path.dataset, metrics[0])
    after = last.step.predictions if last.step else scorer.baseline
    context = VerdictContext(
        unit=dataset.objective.unit,
        has_signal=last.has_signal,
        n_asked_for=request.n_columns,
        stand_in_share=path.config.settings.stand_in_share,
        fdr=request.fdr,
        budget=request.budget,
        unspent=0 if request.budget is None else request.budget - request.cost_of(last.kept),
        is_survival=dataset.objective.task == "survival",
        squared_errors=_squared_errors(path.dataset, after, scorer.baseline),
    )
    ranks = column_ranks(dataset, [*last.ranked, *first.ranked])
    rows = _feature_rows(dataset, last.kept, findings.evidence, context, ranks, findings.groups)

    before = path.steps[path.sizes[-1]].predictions
    sizes = () if request.prices else _size_scores(dataset, last, scorer, ranks)
    by_amount = last.purchase.steps.items() if last.purchase else ()
    with_signal = [
        row for row in rows if row.kept or row.verdict in ("redundant", "weak", "costly")
    ]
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
        costs=tuple(
            CostScore(a, *astuple(scorer.score(step.predictions))) for a, step in by_amount
        ),
        **_goal(request, last.kept),
        scores=_scores(path.dataset, metrics, after, before),
        groups=findings.groups,
        curves=tuple(point for name in drawn for point in curves.get(name, ())),
        warnings=diagnose(first.path.dataset.unrepeated(), last.has_signal)
        + _no_signal(last, scorer.score(before).low > scorer.guessing),
        notes=_notes(trials, n_checked),
    )


def without_training(dataset: Dataset, request: Request, metrics: Sequence[Metric]) -> Selection:
    """The result when every column is set aside."""
    scorer = HeldOutScorer.of_dataset(dataset, metrics[0])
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
        **_goal(request, kept),
        scores=_scores(dataset, metrics, scorer.baseline, scorer.baseline),
        warnings=(*diagnose(dataset, has_signal=False), NOTHING_TO_LEARN),
        notes=dataset.notes,
    )


def _goal(request: Request, kept: Iterable[str]) -> dict[str, Any]:
    cost = request.cost_of(kept) if request.prices else None
    return {"fdr": request.fdr, "budget": request.budget, "cost": cost}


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
    rows = {
        n: set_aside_row(dataset, n, ranks[n], ranks[n] <= n_kept) for n in dataset.schema.set_aside
    }
    owners = [dataset.feature_named[name] for name in dataset.table.names]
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
            serves=column.serves,
            p_value=column.p_value,
            q_value=column.q_value,
            cost=column.price,
        )
    return tuple(rows[name] for name in dataset.names)


def _scores(
    dataset: Dataset, metrics: Sequence[Metric], after: Outputs, before: Outputs
) -> tuple[MetricScore, ...]:
    """By each metric and then, of several targets, for each by its usual one."""
    wanted = [(dataset, metric, slice(None)) for metric in metrics]
    if dataset.target.parts:
        pairs = zip(dataset.by_target, dataset.objective.parts, strict=True)
        wanted += [(part, usual_metric(objective), at) for part, (objective, at) in pairs]
    found = []
    for part, metric, at in wanted:
        scorer = HeldOutScorer.of_dataset(part, metric)
        score = astuple(scorer.score(after[:, at]))
        others = scorer.value(before[:, at]), scorer.guessing
        found.append(MetricScore(metric.name, part.target.name, *map(number, (*score, *others))))
    return tuple(found)


def _size_scores(
    dataset: Dataset, trial: Trial, scorer: HeldOutScorer, ranks: dict[str, int]
) -> tuple[SizeScore, ...]:
    """A size counts the columns of that many features, as `top` does."""

    def n_columns(feature: str) -> int:
        return ranks[dataset.members[feature][-1]]

    trained = set(trial.path.dataset.features)
    ranked = [name for name in trial.ranked if name in trained]
    return tuple(
        SizeScore(
            n_columns(trial.kept[-1] if size == trial.size else ranked[size - 1]),
            *astuple(scorer.score(trial.path.steps[size].predictions)),
        )
        for size in trial.path.sizes
    )


def _no_signal(trial: Trial, scores_well: bool) -> tuple[str, ...]:
    if trial.has_signal:
        return ()
    so = "these features may mean nothing" if trial.kept else "nothing is kept"
    rows = trial.dataset.rows
    units = "rows" if rows.groups is None else "groups"
    units = units if rows.time is None else "independent stretches of time"
    why = f"Either the features hold no signal, or there are too few {units} to show it."
    if scores_well:
        why = f"The score looks good, but rests on too few {units} to rule out luck."
    return (
        f"No model beat guessing clearly on held-out rows (p = {trial.p_value:.2g}, where "
        f"{SIGNAL_LEVEL} is needed), so {so}. {why}",
    )


def _notes(trials: Sequence[Trial], n_checked: int) -> tuple[str, ...]:
    first, last = trials[0], trials[-1]
    notes = [*last.dataset.notes, *first.dataset.schema.notes]
    if (estimator := last.path.config.estimator) is not None:
        notes += estimator.notes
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


def column_ranks(dataset: Dataset, ranked_features: Sequence[str]) -> dict[str, int]:
    """Each column's rank, from 1. Features that are not listed come last."""
    ordered = in_order(ranked_features, sorted(dataset.members))
    columns = [name for feature in ordered for name in dataset.members[feature]]
    return {name: rank for rank, name in enumerate(columns, start=1)}


def set_aside_row(dataset: Dataset, name: str, rank: int, kept: bool) -> SelectedFeature:
    why, kind = dataset.schema.set_aside[name], dataset.schema.types[name]
    if not kept:
        return SelectedFeature(name, False, why.verdict, why.reason, rank, type=kind)
    reason = f"Kept by name, by group or to make up the number. {why.reason}"
    return SelectedFeature(name, True, "forced", reason, rank, type=kind)


def _squared_errors(
    dataset: Dataset, kept: np.ndarray, guessing: np.ndarray
) -> tuple[float, float] | None:
    """Where the loss has the target's units."""
    if dataset.objective.unit != "R²" or dataset.y_encoded.shape[1] > 1:
        return None
    rows = dataset.splits.held_out
    misses = np.column_stack([kept, guessing]) - dataset.y_encoded[rows]
    return tuple(np.average(np.square(misses), axis=0, weights=dataset.rows.weights[rows]))


def explain(column: Evidence, context: VerdictContext) -> tuple[Verdict, str]:
    if not column.kept:
        verdict, reason = _why_dropped(column, context)
        return verdict, f"Dropped: {reason[0].lower()}{reason[1:]}"
    verdict, reason = _why_kept(column, context)
    if column.serves:
        reason += f" It serves {listed(column.serves, MOST_SERVED)}."
    if column.date_parts:
        reason += f" What matters is its {listed(column.date_parts).replace('`', '')}."
    if column.stand_ins:
        others = listed(column.stand_ins).replace("` and `", "` or `")
        could = "could" if column.predictable >= NEARLY_ALL else "might partly"
        share = f"{'up to ' * (len(column.stand_ins) > 1)}{column.predictable:.0%}"
        reason += f" {others} {could} replace it, predicting {share} of it."
    return verdict, reason


def points(share: float) -> str:
    value = 100 * share
    if abs(value) < 0.01:
        return "under 0.01"
    return f"{value:.2f}" if abs(value) < 1 else f"{value:.1f}"


def _why_kept(column: Evidence, context: VerdictContext) -> tuple[Verdict, str]:
    if column.forced:
        return "forced", "Kept because you asked for it."
    if context.fdr is not None:
        return "relevant", f"Kept: it is related to the target{_strength(column, context)}."
    if not column.was_trained_on:
        return "uncertain", "Kept only to make up the number asked for."
    folds = f"picked in {column.n_folds_kept} of {column.n_folds} folds"
    if context.has_signal and column.is_missed and column.loss_without and column.n_folds_kept:
        loss = f"{points(column.loss_without)} points of {context.unit}"
        if context.squared_errors is not None:
            kept, guessing = context.squared_errors
            rise = (kept + column.loss_without * guessing) ** 0.5 - kept**0.5
            before, more = shown(kept**0.5), shown(float(f"{rise:.2g}"))
            loss += f", and its typical error (RMSE) of {before} grows by {more}"
        return "needed", f"Kept: without it the model loses {loss}; {folds}."
    opening = "Kept: leaving out just this one costs nothing clear, but"
    if context.n_asked_for is not None:
        return (
            "uncertain",
            f"{opening} it is among the best {context.n_asked_for} asked for; {folds}.",
        )
    if column.price is not None:
        return "uncertain", f"{opening} it is part of the best set at its cost; {folds}."
    return "uncertain", f"{opening} about this many are needed; {folds}."


def _strength(column: Evidence, context: VerdictContext) -> str:
    """A correlation near zero would only puzzle, for a U shape or an interaction."""
    q_value = "q < 0.001" if column.q_value < 0.001 else f"q = {column.q_value:.2g}"
    through = ", mainly through other features" * column.is_indirect
    if abs(column.correlation or 0) < TELLING_CORRELATION:
        return f"{through} ({q_value})"
    how = " with the risk" * context.is_survival if column.has_direction else ", with no direction"
    return f"{through} ({q_value}; correlation {column.correlation:z.2f}{how})"


def _why_dropped(column: Evidence, context: VerdictContext) -> tuple[Verdict, str]:
    verb = "is" if len(column.stand_ins) == 1 else "are"
    covered = (
        f"{column.predictable:.0%} predictable from {listed(column.stand_ins)}, which {verb} kept."
    )
    if context.fdr is not None:
        rate = f"a false discovery rate of {100 * context.fdr:g}%"
        return "irrelevant", f"No tie to the target at {rate} (q = {column.q_value:.2g})."
    if column.is_priced_out and column.is_related and (column.price or 0) > context.unspent:
        why = "cheaper features predict about as well"
        if context.budget is not None:
            why = "the budget buys more without it"
            why = "that is over the budget" if (column.price or 0) > context.budget else why
        reason = (
            f"It would be kept if prices did not count, but it costs {amount(column.price or 0)}, "
            f"and {why}."
        )
        return "costly", f"{reason} It is {covered}" if column.stand_ins else reason
    if column.predictable >= context.stand_in_share:
        return "redundant", covered
    if column.is_related:
        link = f"Related to the target{_strength(column, context)}"
        if not context.has_signal:
            return "weak", f"{link}, but no model beat guessing."
        if not column.was_trained_on:
            return "weak", f"{link}, but less than those that passed the first screening."
        if context.n_asked_for is not None:
            return "weak", f"{link}, but not among the best {context.n_asked_for} asked for."
        if context.budget is not None and (column.price or 0) > context.unspent:
            return "weak", f"{link}, but not in the best set that the budget buys."
        return "weak", f"{link}, but sets without it predict about as well."
    if not column.was_trained_on:
        return "irrelevant", "No tie to the target was found, and it failed the first screening."
    return "irrelevant", "No tie to the target was found, alone or with other features."
