"""An outcome of the default selection, written up as a result."""

from dataclasses import astuple, replace

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.names import counted
from featsieve.diagnostics import diagnose
from featsieve.results.record import number
from featsieve.results.selection import SelectedFeature, Selection, SizeScore, points_unit
from featsieve.selection.choice import Request
from featsieve.selection.description import Description, column_ranks, set_aside_row
from featsieve.selection.elimination.curves import selection_curves
from featsieve.selection.elimination.procedure import Outcome
from featsieve.selection.elimination.reasons import Decision, Evidence, explain
from featsieve.selection.elimination.signal import SIGNAL_LEVEL
from featsieve.selection.elimination.threshold import held_out_predictions
from featsieve.stats.scoreboard import Scoreboard
from featsieve.stats.uncertainty import benjamini_hochberg

SCREENED_OUT = "Too loosely tied to the target to pass the first screening in any fold."
FILLS_UP = "Kept only to make up the number asked for."


def write_up(
    dataset: Dataset,
    request: Request,
    description: Description,
    outcome: Outcome,
    screened_out: dict[str, float],
    board: Scoreboard,
) -> Selection:
    rows = _feature_rows(dataset, request, description, outcome, screened_out)
    along_path = [held_out_predictions(step, outcome.learners) for step in outcome.steps]
    sizes = [
        SizeScore(step.size, *astuple(board.score(predictions)))
        for step, predictions in zip(outcome.steps, along_path, strict=True)
    ]
    after = outcome.predictions if set(outcome.kept) & set(dataset.features) else board.guess
    return Selection(
        selected=tuple(row.feature for row in rows if row.kept),
        setting=board.setting(dataset),
        score=board.score(after),
        score_all=board.score(along_path[0]),
        score_change=board.change(after, along_path[0]),
        features=rows,
        sizes=tuple(reversed(sizes)),
        groups=description.groups,
        has_groups=len(dataset.members) < len(dataset.names),
        curves=selection_curves(dataset, outcome, rows),
        warnings=diagnose(dataset, outcome.has_signal)
        + (() if outcome.has_signal else _no_signal_warning(outcome)),
        notes=dataset.notes + _screening_note(dataset, outcome),
    )


def without_training(
    dataset: Dataset, request: Request, board: Scoreboard, feature_axis: int | None
) -> Selection:
    """The result when every column is set aside."""
    names = sorted(dataset.members)
    kept = request.forced if request.n_columns is None else request.fill(dataset, names)
    ranks = column_ranks(dataset, sorted(kept))
    n_kept = sum(len(dataset.members[f]) for f in kept)
    rows = [set_aside_row(dataset, n, ranks[n], ranks[n] <= n_kept) for n in dataset.names]
    return Selection(
        selected=tuple(row.feature for row in rows if row.kept),
        setting=board.setting(dataset),
        score=board.score(board.guess),
        score_all=board.score(board.guess),
        score_change=board.change(board.guess, board.guess),
        features=tuple(rows),
        feature_axis=feature_axis,
        warnings=(
            *diagnose(dataset, False),
            "Every column is constant or an identifier, so there is nothing to learn from.",
        ),
        notes=dataset.notes,
    )


def _feature_rows(
    dataset: Dataset,
    request: Request,
    description: Description,
    outcome: Outcome,
    screened_out: dict[str, float],
) -> tuple[SelectedFeature, ...]:
    ranks = column_ranks(dataset, outcome.ranked)
    n_kept = sum(len(dataset.members[feature]) for feature in outcome.kept)
    rows = {n: set_aside_row(dataset, n, ranks[n], ranks[n] <= n_kept) for n in dataset.set_aside}
    for name, correlation in screened_out.items():
        row = SelectedFeature(name, False, "irrelevant", SCREENED_OUT, ranks[name], stability=0.0)
        if ranks[name] <= n_kept:
            row = replace(row, kept=True, verdict="uncertain", reason=FILLS_UP)
        rows[name] = replace(row, label_correlation=correlation)
    is_kept = np.array([ranks[name] <= n_kept for name in dataset.table.names])
    replacements = description.stand_ins(is_kept)
    contribution = outcome.contribution
    guessing_loss = max(outcome.curves.guessing_loss, 1e-300)
    value, low, high = (
        losses / guessing_loss
        for losses in (contribution.value, contribution.low, contribution.high)
    )
    share = np.maximum(value, 0) / max(np.maximum(value, 0).sum(), 1e-300)
    stands_out = benjamini_hochberg(contribution.p_value, 0.025)
    correlates = benjamini_hochberg(description.label_p_value, 0.01)
    decision = Decision(
        unit=points_unit(dataset.target.task),
        allowance=100 * request.tolerance * outcome.curves.explained_loss() / guessing_loss,
        n_folds=len(dataset.folds),
        has_signal=outcome.has_signal,
        n_asked_for=request.n_columns,
    )
    for column, name in enumerate(dataset.table.names):
        feature = dataset.feature_of_column[column]
        stand_ins, predictable = replacements.get(name, ((), 0.0))
        evidence = Evidence(
            kept=is_kept[column],
            forced=dataset.features[feature] in request.forced,
            points=100 * value[feature],
            low=100 * low[feature],
            stands_out=stands_out[feature],
            correlation=description.label_correlation[column],
            correlates=correlates[column],
            n_folds_kept=outcome.n_folds_kept[feature],
            stand_ins=stand_ins,
            predictable=predictable,
            marks_groups=outcome.marks_groups[feature],
        )
        verdict, reason = explain(evidence, decision)
        if len(dataset.members[group := dataset.features[feature]]) > 1:
            reason = f"In group `{group}`. {reason}"
        rows[name] = SelectedFeature(
            feature=name,
            kept=bool(is_kept[column]),
            verdict=verdict,
            reason=reason,
            rank=ranks[name],
            contribution=number(value[feature]),
            low=number(low[feature]),
            high=number(high[feature]),
            share=number(share[feature]),
            label_correlation=number(evidence.correlation),
            stability=float(evidence.n_folds_kept / decision.n_folds),
            stand_ins=stand_ins if verdict == "redundant" else (),
            group=description.group_of.get(name),
            type=dataset.schema.types[name],
        )
    return tuple(rows[name] for name in dataset.names)


def _no_signal_warning(outcome: Outcome) -> tuple[str, ...]:
    so = "these features may mean nothing" if outcome.kept else "nothing is kept"
    return (
        f"No model beat guessing on held-out rows (p = {outcome.p_value:.2g}, where "
        f"{SIGNAL_LEVEL} is needed), so {so}. Either the features hold no signal about the "
        "target, or there are too few rows to show it.",
    )


def _screening_note(dataset: Dataset, outcome: Outcome) -> tuple[str, ...]:
    if (widest := outcome.steps[0].size) == len(dataset.features):
        return ()
    return (
        f"Each fold began with the {counted(widest, 'feature')} most tied to the target in its "
        "training rows; the score with all features is the score with those.",
    )
