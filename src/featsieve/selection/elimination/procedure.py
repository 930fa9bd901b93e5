"""The default selection: walk the path, choose a size, vote, and measure."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.importance.engine import LossRise
from featsieve.learners.built_in import FoldData, Learner
from featsieve.learners.workers import Workers
from featsieve.selection.choice import Request
from featsieve.selection.description import Description
from featsieve.selection.elimination.contribution import contributions
from featsieve.selection.elimination.path import Step, path_sizes, walk
from featsieve.selection.elimination.signal import SIGNAL_LEVEL, signal_p_value
from featsieve.selection.elimination.threshold import LossCurves, held_out_predictions
from featsieve.selection.elimination.vote import places, trim, vote
from featsieve.stats.uncertainty import Estimate

MakeLearners = Callable[[Dataset, Sequence[FoldData]], Sequence[Learner]]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays are indexed by `dataset.features`."""

    folds: list[FoldData]
    steps: list[Step]
    curves: LossCurves
    learners: np.ndarray  # The competent ones.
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
    dataset: Dataset,
    request: Request,
    description: Description,
    starts: list[np.ndarray],
    make_learners: MakeLearners,
    workers: Workers,
) -> Outcome:
    forced = request.is_forced(dataset)
    folds = [
        FoldData(dataset, fold, start) for fold, start in zip(dataset.folds, starts, strict=True)
    ]
    widest = len(np.unique(folds[0].feature_of_column))
    sizes = path_sizes(widest, max(1, int(forced.sum())), request.n_columns)
    steps = walk(dataset, folds, make_learners(dataset, folds), sizes, forced, workers)
    path = _Path(dataset, request, description.basis, steps)
    learners = path.curves.competent(path.curves.all_folds)
    p_value = signal_p_value(dataset, steps)
    has_signal = p_value < SIGNAL_LEVEL

    if request.n_columns is None and has_signal:
        chosen = path.curves.choose(request.tolerance, path.curves.all_folds)
        order = path.ranking(sizes[chosen])
        tallies = contributions(dataset, steps, chosen, learners)
        best = path.trimmed(order[: sizes[chosen]], tallies, path.curves.all_folds)
        kept = [*(dataset.features[feature] for feature in best), *sorted(request.forced)]
        as_large = path.step_that_holds(len(best))
        own_steps = [path.step_by_others(k, tallies) for k in range(len(folds))]
    else:
        order = path.ranking(min(request.n_columns or sizes[-1], widest))
        names = list(
            dict.fromkeys([*(dataset.features[f] for f in order), *sorted(dataset.members)])
        )
        if request.n_columns is None:
            kept = [name for name in names if name in request.forced]
        else:
            kept = request.fill(dataset, names)
        size = len(set(kept).intersection(dataset.features))
        as_large = chosen = int(np.abs(np.array(sizes) - size).argmin())
        tallies = contributions(dataset, steps, chosen, learners)
        own_steps = [chosen] * len(folds)

    size_in_folds = sizes[as_large] if set(kept).intersection(dataset.features) else 0
    return Outcome(
        folds=folds,
        steps=steps,
        curves=path.curves,
        learners=learners,
        chosen=chosen,
        p_value=p_value,
        has_signal=has_signal,
        ranked=list(dict.fromkeys([*kept, *(dataset.features[feature] for feature in order)])),
        kept=list(dict.fromkeys(kept)),
        contribution=LossRise.pooled(tallies).estimate(),
        n_folds_kept=(path.place < size_in_folds).sum(axis=0),
        marks_groups=path.marks_groups,
        predictions=np.concatenate([path.predictions(k, step) for k, step in enumerate(own_steps)]),
    )


class _Path:
    """The walked path, and what some or all of its folds decide from it."""

    def __init__(
        self, dataset: Dataset, request: Request, basis: np.ndarray, steps: list[Step]
    ) -> None:
        self._dataset, self._basis, self._steps = dataset, basis, steps
        self._tolerance = request.tolerance
        self._forced = request.is_forced(dataset)
        self.curves = LossCurves(dataset, steps)
        self.place = places(steps, len(self._forced))
        self.marks_groups = _marks_groups(dataset)

    def ranking(self, size: int) -> np.ndarray:
        return vote(self.place, size, self._basis, self._dataset.feature_of_column, self._forced)

    def trimmed(self, best: np.ndarray, tallies: list[LossRise], folds: np.ndarray) -> np.ndarray:
        """Those of the `best` features that these folds' contributions call for."""
        contribution = LossRise.pooled([tallies[k] for k in folds]).estimate()
        unproven = (self.marks_groups & (contribution.low <= 0) & ~self._forced)[best]
        best = best if unproven.all() else best[~unproven]
        budget = self._tolerance * self.curves.explained_loss(folds)
        owners = self._dataset.feature_of_column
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
        learners = self.curves.competent(self._others(k))
        return held_out_predictions(self._steps[step], learners)[
            self._dataset.fold_of_held_out == k
        ]

    def _others(self, k: int) -> np.ndarray:
        """With time, only the earlier ones."""
        is_forward = self._dataset.rows.time is not None
        return np.arange(k) if is_forward else np.delete(self.curves.all_folds, k)


def _marks_groups(dataset: Dataset) -> np.ndarray:
    """Features that never change within a group, and so can tell groups apart by heart."""
    groups = dataset.rows.groups
    if groups is None or groups.max() + 1 > len(groups) / 2:
        return np.zeros(len(dataset.features), dtype=bool)
    first = np.unique(groups, return_index=True)[1][groups]
    varies = [(np.abs(s.values - s.values[first]) > 0).any(axis=0) for s in dataset.table.slabs()]
    return np.bincount(dataset.feature_of_column, np.concatenate(varies)) == 0
