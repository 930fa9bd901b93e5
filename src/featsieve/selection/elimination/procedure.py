"""The default selection: walk the path, choose a size, vote, and measure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from featsieve.data.study import Study
from featsieve.models.judges import FoldData, Judge
from featsieve.models.scoring.uncertainty import Estimate
from featsieve.models.workers import Workers
from featsieve.selection.choice import Request
from featsieve.selection.description import Description
from featsieve.selection.elimination.contribution import contributions
from featsieve.selection.elimination.path import Step, path_sizes, walk
from featsieve.selection.elimination.signal import SIGNAL_LEVEL, signal_p_value
from featsieve.selection.elimination.threshold import LossCurves, held_out_predictions
from featsieve.selection.elimination.vote import places, trim, vote

MakeJudges = Callable[[Study, Sequence[FoldData]], Sequence[Judge]]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays are indexed by `study.features`."""

    folds: list[FoldData]
    steps: list[Step]
    curves: LossCurves
    judges: np.ndarray  # The competent ones.
    chosen: int  # A step.
    p_value: float
    has_signal: bool
    ranked: list[str]  # Kept features first.
    kept: list[str]
    contribution: Estimate
    n_folds_kept: np.ndarray
    marks_groups: np.ndarray
    predictions: np.ndarray  # Of the whole procedure, for `study.held_out`.

    @property
    def explained_share(self) -> float:
        """Of the loss of guessing, by the best judge."""
        if not self.has_signal:
            return 0.0
        return self.curves.explained_loss() / max(self.curves.guessing_loss, 1e-300)


def sift(
    study: Study,
    request: Request,
    description: Description,
    starts: list[np.ndarray],
    make_judges: MakeJudges,
    workers: Workers,
) -> Outcome:
    forced = request.is_forced(study)
    n_asked_for = request.n_columns
    folds = [FoldData(study, fold, start) for fold, start in zip(study.folds, starts, strict=True)]
    widest = len(np.unique(folds[0].feature_of_column))
    sizes = path_sizes(widest, max(1, int(forced.sum())), n_asked_for)
    steps = walk(study, folds, make_judges(study, folds), sizes, forced, workers)
    curves = LossCurves(study, steps)
    place = places(steps, len(forced))
    judges = curves.competent(curves.all_folds)
    p_value = signal_p_value(study, steps)
    has_signal = p_value < SIGNAL_LEVEL

    def ranking(size: int) -> np.ndarray:
        return vote(place, size, description.basis, study.feature_of_column, forced)

    if n_asked_for is not None:
        order = ranking(min(n_asked_for, widest))
        names = [study.features[feature] for feature in order]
        kept = request.fill(study, list(dict.fromkeys([*names, *sorted(study.members)])))
        size = max(len(set(kept).intersection(study.features)), 1)
        chosen = int(np.abs(np.array(sizes) - size).argmin())
    else:
        chosen = len(steps) - 1
        if has_signal:
            chosen = curves.choose(request.tolerance, curves.all_folds)
        order = ranking(sizes[chosen])
    contribution = contributions(study, steps, chosen, judges)
    marks_groups = _marks_groups(study)
    if n_asked_for is None:
        best = order[: sizes[chosen] if has_signal else int(forced.sum())]
        unproven = marks_groups[best] & (contribution.low[best] <= 0) & ~forced[best]
        best = best if unproven.all() else best[~unproven]
        budget = request.tolerance * curves.explained_loss()
        best = trim(best, contribution, description.basis, study.feature_of_column, forced, budget)
        kept = list(dict.fromkeys([*(study.features[f] for f in best), *sorted(request.forced)]))

    n_trained = len(set(kept).intersection(study.features))
    fixed = chosen if n_asked_for is not None or not has_signal else None
    return Outcome(
        folds=folds,
        steps=steps,
        curves=curves,
        judges=judges,
        chosen=chosen,
        p_value=p_value,
        has_signal=has_signal,
        ranked=list(dict.fromkeys([*kept, *(study.features[feature] for feature in order)])),
        kept=kept,
        contribution=contribution,
        n_folds_kept=(place < (sizes[chosen] if n_trained else 0)).sum(axis=0),
        marks_groups=marks_groups,
        predictions=_nested_predictions(study, steps, curves, request.tolerance, fixed),
    )


def _nested_predictions(
    study: Study, steps: list[Step], curves: LossCurves, tolerance: float, fixed: int | None
) -> np.ndarray:
    """Each fold at the size that the other folds choose: with time, the earlier ones."""
    parts = []
    for k in curves.all_folds:
        others = np.arange(k) if study.rows.time is not None else np.delete(curves.all_folds, k)
        step = steps[curves.choose(tolerance, others) if fixed is None else fixed]
        predictions = held_out_predictions(step, curves.competent(others))
        parts.append(predictions[study.fold_of_held_out == k])
    return np.concatenate(parts)


def _marks_groups(study: Study) -> np.ndarray:
    """Features that never change within a group, and so can tell groups apart by heart."""
    groups = study.rows.groups
    if groups is None or groups.max() + 1 > len(groups) / 2:
        return np.zeros(len(study.features), dtype=bool)
    first = np.unique(groups, return_index=True)[1][groups]
    varies = [(np.abs(s.values - s.values[first]) > 0).any(axis=0) for s in study.table.slabs()]
    return np.bincount(study.feature_of_column, np.concatenate(varies)) == 0
