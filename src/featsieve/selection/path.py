"""The elimination path: in each fold, train, rank the features, drop the weakest, and repeat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featsieve.data.axes import FeatureIndex, PerFeature, RowIndex
from featsieve.data.dataset import Dataset
from featsieve.data.rows import Fold, subsample
from featsieve.importance.estimator_learner import EstimatorLearner
from featsieve.learners.base import FoldData, FoldFit, Learner
from featsieve.learners.built_in import NetworkLearner, TreeLearner
from featsieve.learners.estimator_setup import EstimatorSetup
from featsieve.learners.ridge import RidgeLearner
from featsieve.nn.hardware import Workers, device_for
from featsieve.report.progress import tracked
from featsieve.selection.decision import LossCurves, PathLosses, is_far_too_few
from featsieve.selection.request import Request
from featsieve.selection.settings import DEFAULTS, Settings
from featsieve.selection.step import Step
from featsieve.stats.association import label_association
from featsieve.stats.correlation import rank_basis, unexplained_in_order

ROWS_FOR_CORRELATION = 2000


@dataclass(frozen=True)
class LearnerConfig:
    """What to train, and where. With no `estimator`, the built-in learners."""

    workers: Workers
    estimator: EstimatorSetup | None = None
    device: str = "auto"
    settings: Settings = DEFAULTS

    @property
    def gives_own_columns(self) -> bool:
        return self.estimator is not None and self.estimator.gets_own_columns

    def fold_data(self, dataset: Dataset, fold: Fold, features: FeatureIndex) -> FoldData:
        return FoldData(dataset, fold, features, as_given=self.gives_own_columns)

    def learners(self, dataset: Dataset, folds: Sequence[FoldData]) -> list[Learner]:
        device = device_for(self.device, dataset.table)
        if self.estimator is not None:
            return [EstimatorLearner(dataset, folds, self.estimator, device)]
        learners = [NetworkLearner(dataset, folds, device), TreeLearner(dataset, folds)]
        return [*learners, RidgeLearner(dataset, folds)] if dataset.table.is_flat else learners


class EliminationPath:
    """Features are those of `dataset`, which lacks any that no fold started with."""

    def __init__(self, dataset: Dataset, request: Request, config: LearnerConfig) -> None:
        self.config = config
        forced, workers = request.is_forced(dataset), config.workers
        width = max(config.settings.widest, request.n_columns or 0, int(forced.sum()))
        starts = workers.map(lambda fold: screen(dataset, fold, forced, width), dataset.folds)
        passed = np.unique(starts)
        self.dataset = dataset if len(passed) == len(forced) else dataset.with_features(passed)
        self.forced = forced[passed]
        self.ranked = [np.searchsorted(passed, start) for start in starts]  # Best first, by fold.
        self.folds = [
            config.fold_data(self.dataset, fold, features)
            for fold, features in zip(dataset.folds, self.ranked, strict=True)
        ]
        self.learners = config.learners(self.dataset, self.folds)
        self.steps: dict[int, Step] = {}

    def train(self, size: int) -> Step:
        """With each fold's best `size` features."""
        if size not in self.steps:
            active = [features[:size] for features in self.ranked]
            self.steps[size] = Step.train(self.dataset, self.learners, active, self.config.workers)
        return self.steps[size]

    @property
    def sizes(self) -> np.ndarray:
        return np.array(sorted(self.steps))

    @property
    def places(self) -> np.ndarray:
        """(folds, features): each one's place in each fold, from 0."""
        places = np.full((len(self.folds), len(self.forced)), len(self.forced))
        for in_fold, ranked in zip(places, self.ranked, strict=True):
            in_fold[ranked] = np.arange(len(ranked))
        return places

    def losses(self, by_amount: Mapping[float, Step] | None = None) -> PathLosses:
        """Of the path's own steps, or of others with the same learners."""
        given: Mapping[Any, Step] = self.steps if by_amount is None else by_amount
        sizes = np.array(sorted(given))
        dataset, steps = self.dataset, [given[size] for size in sizes]
        is_flexible = np.array([learner.is_flexible for learner in self.learners])

        rows = dataset.splits.held_out
        weights = dataset.rows.weights[rows]

        def curves(sums: list[np.ndarray]) -> LossCurves:
            return LossCurves(np.stack(sums, axis=1), dataset.rows.block_sums(weights, rows))

        rank_loss, has_rare_class = None, False
        if dataset.target.is_binary:
            share = np.average(dataset.target.values[rows] == 1, weights=weights)
            has_rare_class = bool(min(share, 1 - share) < self.config.settings.rare_class)
            if 0 < share < 1:
                rank_loss = curves([step.rank_loss for step in steps])
        each = [
            curves([step.loss_by_target[target] for step in steps])
            for target in range(len(dataset.target.parts))
        ]
        loss = curves([step.loss for step in steps])
        return PathLosses(sizes, is_flexible, loss, rank_loss, each, has_rare_class)

    def pooled_predictions(self) -> np.ndarray:
        """Of all learners and sizes, each at the same spread, for one test against the baseline."""
        each = np.concatenate([step.each for step in self.steps.values()])
        each -= each.mean(axis=1, keepdims=True)
        for _, at in self.dataset.objective.parts:
            part = each[..., at]
            part /= part.std(axis=(1, 2), keepdims=True) + 1e-12 * np.abs(part).max() + 1e-300
        return each.mean(axis=0)


def fit_path(dataset: Dataset, request: Request, config: LearnerConfig) -> EliminationPath:
    path, settings = EliminationPath(dataset, request, config), config.settings
    rankers = config.workers.map(
        lambda k: Ranker(
            path.dataset, dataset.folds[k].train, path.ranked[k], path.forced, settings
        ),
        range(len(dataset.folds)),
    )
    scores = np.zeros((len(rankers), len(path.forced)))
    is_clear = np.zeros(scores.shape, dtype=bool)
    if len(path.forced) > settings.halve_above:
        is_clear = np.array(config.workers.map(partial(clear_ties, path.dataset), dataset.folds))
        is_clear &= is_clear.mean(axis=1, keepdims=True) <= settings.few_ties
    # Only the fewest features are read off the path. Other goals need just its ranking.
    is_halved = bool(request.fdr or request.prices)
    steps = replace(settings, share_kept=0.5) if is_halved else settings
    may_skip = not is_halved and request.n_columns is None
    sizes = path_sizes(len(path.ranked[0]), max(1, int(path.forced.sum())), steps)
    next_up_to = sizes[0]  # Sizes that cannot be chosen need no fine steps.
    for size in tracked(sizes, "Dropping features"):
        if size > next_up_to:
            continue
        step = path.train(size)
        if may_skip and is_far_too_few(path.losses(), request.tolerance, settings):
            next_up_to = max(size // 2, sizes[-1])
        scores = settings.memory * scores + settings.tie_vote * is_clear / size
        for k, ranker in enumerate(rankers):
            for learner, fits in zip(path.learners, step.fits, strict=True):
                scores[k] += importance_share(fits[k], len(path.forced), learner.is_flexible)
            path.ranked[k][:size] = ranker.rank(np.sort(path.ranked[k][:size]), scores[k])
    return path


def path_sizes(widest: int, narrowest: int, settings: Settings) -> list[int]:
    sizes = [widest]
    while sizes[-1] > narrowest:
        share = 0.5 if sizes[-1] > settings.halve_above else settings.share_kept
        sizes.append(max(narrowest, min(sizes[-1] - 1, round(sizes[-1] * share))))
    return sizes


def screen(dataset: Dataset, fold: Fold, forced: PerFeature, width: int) -> FeatureIndex:
    """The `width` features most tied to the target in the fold's training rows."""
    if len(forced) <= width:
        return np.arange(len(forced))
    strength, p_values = _association_in_training(dataset, fold)
    place = np.argsort(np.lexsort((-np.abs(strength), p_values)))
    best = np.where(forced, -1, len(place))
    np.minimum.at(best, dataset.feature_of_column, place)
    return np.sort(np.argsort(best, kind="stable")[:width])


def clear_ties(dataset: Dataset, fold: Fold) -> PerFeature:
    """Which features go with the target in the training rows more than any would by chance."""
    p_values = _association_in_training(dataset, fold)[1]
    return np.bincount(dataset.feature_of_column, p_values * len(p_values) < 1) > 0


def _association_in_training(dataset: Dataset, fold: Fold) -> tuple[np.ndarray, np.ndarray]:
    table, target = dataset.table.take(fold.train), dataset.target.take(fold.train)
    return label_association(table, target, dataset.rows.weights[fold.train])[:2]


def importance_share(fit: FoldFit, n_features: int, is_flexible: bool) -> PerFeature:
    """A flexible learner shares out one vote, thinly if it has learned nothing. Another sees only
    some features, and so votes only as much as it explains."""
    importances = np.sqrt(np.bincount(fit.features, np.square(fit.importances), n_features))
    return importances / max(importances.sum(), 1e-300 if is_flexible else 1)


class Ranker:
    """Ranks features by score, discounted where better ones all but predict them."""

    def __init__(
        self,
        dataset: Dataset,
        rows: RowIndex,
        features: FeatureIndex,
        forced: PerFeature,
        settings: Settings,
    ) -> None:
        rows, columns = subsample(rows, ROWS_FOR_CORRELATION), dataset.columns_of(features)
        table = dataset.table.take(rows, columns)
        basis = rank_basis(table, dataset.rows.weights[rows], dataset.target.take(rows))
        self._correlation = basis.T.astype(float) @ basis.astype(float)
        self._feature_of_column = dataset.feature_of_column[columns]
        self._n_rows, self._forced, self._settings = len(rows), forced, settings

    def rank(self, features: FeatureIndex, score: PerFeature) -> FeatureIndex:
        """`features`, best first. `score` has an entry for each of the dataset's features."""
        by_score = features[np.lexsort((-score[features], ~self._forced[features]))]
        place = np.full(len(score), -1)
        place[by_score] = np.arange(len(by_score))
        column_place = place[self._feature_of_column]
        columns = np.argsort(column_place, kind="stable")[(column_place < 0).sum() :]
        correlation = self._correlation[np.ix_(columns, columns)]
        novelty = np.zeros(len(by_score))
        np.maximum.at(
            novelty, column_place[columns], unexplained_in_order(correlation, self._n_rows)
        )
        discount = np.minimum(novelty / self._settings.near_twin, 1) ** self._settings.twin_discount
        return by_score[np.lexsort((-score[by_score] * discount, ~self._forced[by_score]))]


def vote(
    dataset: Dataset, places: np.ndarray, size: int, forced: PerFeature, settings: Settings
) -> FeatureIndex:
    """All features, best first, from their `places`, (folds, features), counted from 0.

    Folds may each keep a different twin, so their votes get the same discount as the scores.
    """
    support = (1 / (1 + ((places + 0.5) / size) ** settings.vote_shape)).mean(axis=0)
    order = np.argsort(np.where(forced, -2, -support), kind="stable")
    is_picked = places.min(axis=0) < size
    picked, others = order[is_picked[order]], order[~is_picked[order]]
    ranker = Ranker(dataset, np.arange(len(dataset.table)), picked, forced, settings)
    return np.concatenate([ranker.rank(picked, support), others])
