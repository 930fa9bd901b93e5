"""The default selection: walk the path, choose a size, vote, and measure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from featsieve.data.study import Study
from featsieve.importance.engine import LossRise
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
    folds = [FoldData(study, fold, start) for fold, start in zip(study.folds, starts, strict=True)]
    widest = len(np.unique(folds[0].feature_of_column))
    sizes = path_sizes(widest, max(1, int(forced.sum())), request.n_columns)
    steps = walk(study, folds, make_judges(study, folds), sizes, forced, workers)
    path = _Path(study, request, description.basis, steps)
    judges = path.curves.competent(path.curves.all_folds)
    p_value = signal_p_value(study, steps)
    has_signal = p_value < SIGNAL_LEVEL

    if request.n_columns is None and has_signal:
        chosen = path.curves.choose(request.tolerance, path.curves.all_folds)
        order = path.ranking(sizes[chosen])
        tallies = contributions(study, steps, chosen, judges)
        best = path.trimmed(order[: sizes[chosen]], tallies, path.curves.all_folds)
        kept = [*(study.features[feature] for feature in best), *sorted(request.forced)]
        as_large = path.step_that_holds(len(best))
        own_steps = [path.step_by_others(k, tallies) for k in range(len(folds))]
    else:
        order = path.ranking(min(request.n_columns or sizes[-1], widest))
        names = list(dict.fromkeys([*(study.features[f] for f in order), *sorted(study.members)]))
        if request.n_columns is None:
            kept = [name for name in names if name in request.forced]
        else:
            kept = request.fill(study, names)
        size = len(set(kept).intersection(study.features))
        as_large = chosen = int(np.abs(np.array(sizes) - size).argmin())
        tallies = contributions(study, steps, chosen, judges)
        own_steps = [chosen] * len(folds)

    size_in_folds = sizes[as_large] if set(kept).intersection(study.features) else 0
    return Outcome(
        folds=folds,
        steps=steps,
        curves=path.curves,
        judges=judges,
        chosen=chosen,
        p_value=p_value,
        has_signal=has_signal,
        ranked=list(dict.fromkeys([*kept, *(study.features[feature] for feature in order)])),
        kept=list(dict.fromkeys(kept)),
        contribution=LossRise.pooled(tallies).estimate(),
        n_folds_kept=(path.place < size_in_folds).sum(axis=0),
        marks_groups=path.marks_groups,
        predictions=np.concatenate([path.predictions(k, step) for k, step in enumerate(own_steps)]),
    )


class _Path:
    """The walked path, and what some or all of its folds decide from it."""

    def __init__(
        self, study: Study, request: Request, basis: np.ndarray, steps: list[Step]
    ) -> None:
        self._study, self._basis, self._steps = study, basis, steps
        self._tolerance = request.tolerance
        self._forced = request.is_forced(study)
        self.curves = LossCurves(study, steps)
        self.place = places(steps, len(self._forced))
        self.marks_groups = _marks_groups(study)

    def ranking(self, size: int) -> np.ndarray:
        return vote(self.place, size, self._basis, self._study.feature_of_column, self._forced)

    def trimmed(self, best: np.ndarray, tallies: list[LossRise], folds: np.ndarray) -> np.ndarray:
        """Those of the `best` features that these folds' contributions call for."""
        contribution = LossRise.pooled([tallies[k] for k in folds]).estimate()
        unproven = (self.marks_groups & (contribution.low <= 0) & ~self._forced)[best]
        best = best if unproven.all() else best[~unproven]
        budget = self._tolerance * self.curves.explained_loss(folds)
        owners = self._study.feature_of_column
        return trim(best, contribution, self._basis, owners, self._forced, budget)

    def step_that_holds(self, size: int) -> int:
        """The last with at least this many features."""
        return sum(step.size >= size for step in self._steps) - 1

    def step_by_others(self, k: int, tallies: list[LossRise]) -> int:
        """Where fold k stops if the other folds choose its size, and then trim it."""
        if not len(others := self._others(k)):
            return 0
        best = self._steps[self.curves.choose(self._tolerance, others)].ranked[k]
        return self.step_that_holds(len(self.trimmed(best, tallies, others)))

    def predictions(self, k: int, step: int) -> np.ndarray:
        """For fold k's held-out rows, by the judges that the other folds find competent."""
        judges = self.curves.competent(self._others(k))
        return held_out_predictions(self._steps[step], judges)[self._study.fold_of_held_out == k]

    def _others(self, k: int) -> np.ndarray:
        """With time, only the earlier ones."""
        is_forward = self._study.rows.time is not None
        return np.arange(k) if is_forward else np.delete(self.curves.all_folds, k)


def _marks_groups(study: Study) -> np.ndarray:
    """Features that never change within a group, and so can tell groups apart by heart."""
    groups = study.rows.groups
    if groups is None or groups.max() + 1 > len(groups) / 2:
        return np.zeros(len(study.features), dtype=bool)
    first = np.unique(groups, return_index=True)[1][groups]
    varies = [(np.abs(s.values - s.values[first]) > 0).any(axis=0) for s in study.table.slabs()]
    return np.bincount(study.feature_of_column, np.concatenate(varies)) == 0
