"""The elimination path: in each fold, train, rank the features, drop the weakest, and repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize

from featsieve.data.dataset import Dataset
from featsieve.importance.estimator_learner import EstimatorLearner
from featsieve.learners.base import FoldFit, Learner
from featsieve.learners.built_in import NetworkLearner, RidgeLearner, TreeLearner
from featsieve.learners.fold_data import FoldData
from featsieve.learners.workers import Workers
from featsieve.nn.hardware import device_for
from featsieve.report.progress import tracked
from featsieve.selection.decision import LossCurves, PathLosses
from featsieve.selection.ranking import Ranker, importance_share, screen
from featsieve.selection.request import Request
from featsieve.selection.settings import DEFAULTS, Settings
from featsieve.stats.metrics import placements


@dataclass(frozen=True)
class LearnerConfig:
    """What to train, and where. With no `estimator`, the built-in learners."""

    workers: Workers
    estimator: Any = None
    feature_axis: int | None = None
    device: str = "auto"
    settings: Settings = DEFAULTS

    def learners(self, dataset: Dataset, folds: Sequence[FoldData]) -> list[Learner]:
        device = device_for(self.device, dataset.table)
        if self.estimator is not None:
            return [EstimatorLearner(dataset, folds, self.estimator, self.feature_axis, device)]
        learners = [NetworkLearner(dataset, folds, device), TreeLearner(dataset, folds)]
        return [*learners, RidgeLearner(dataset, folds)] if dataset.table.is_flat else learners


@dataclass(frozen=True, eq=False)
class Step:
    """The learners' fits at one size, [learner][fold]."""

    dataset: Dataset
    fits: list[list[FoldFit]]

    @classmethod
    def train(
        cls,
        dataset: Dataset,
        learners: Sequence[Learner],
        active: Sequence[np.ndarray],
        workers: Workers,
    ) -> "Step":
        running = [learner.start([np.sort(one) for one in active], workers) for learner in learners]
        return cls(dataset, [finish() for finish in running])

    @cached_property
    def each(self) -> np.ndarray:
        """(learners, held-out rows, outputs) of predictions."""
        return np.array([np.concatenate([fit.predictions for fit in f]) for f in self.fits], float)

    @cached_property
    def loss(self) -> np.ndarray:
        """(learners, blocks) of squared error, in units of the baseline's.

        Predictions are first shrunk as far as that helps: a learner that overfits many features
        is overconfident, and that must not make few features look good.
        """
        dataset, rows = self.dataset, self.dataset.held_out
        squares, products = np.diag(self._moments)[:-1], self._moments[-1, :-1]
        scale = np.clip(products / np.maximum(squares, 1e-300), 0, 1)[:, None, None]
        baseline = dataset.baselines[dataset.fold_of_held_out]
        shrunk = baseline + scale * (self.each - baseline)
        losses = (
            dataset.objective.loss(dataset.held_out_y, shrunk)
            * dataset.rows.weights[rows]
            / dataset.baseline_loss
        )
        return dataset.block_sums(losses, rows)

    @cached_property
    def rank_loss(self) -> np.ndarray:
        """(learners, blocks), from the rows of the rarer class: 1 - AUC, in units of guessing's."""
        dataset, rows = self.dataset, self.dataset.held_out
        rare = _rarer_class(dataset)
        is_rare, weights = dataset.target.values[rows] == rare, dataset.rows.weights[rows]
        scores = self.each[..., 0] * (1 if rare else -1)
        losses = [2 * (1 - placements(one, is_rare, weights)) for one in scores]
        return dataset.block_sums(np.array(losses) * weights[is_rare], rows[is_rare])

    @cached_property
    def weights(self) -> np.ndarray:
        """Of the learners in their best mixture with the baseline. A lone one stays as it is."""
        if len(self.fits) == 1:
            return np.ones(1)
        root = np.linalg.cholesky(self._moments + 1e-9 * np.eye(len(self._moments))).T
        weights = optimize.nnls(root[:, :-1], root[:, -1])[0]
        return weights / max(weights.sum(), 1)

    @cached_property
    def mixtures(self) -> list[FoldFit]:
        """One for each fold."""
        folds = zip(zip(*self.fits, strict=True), self.dataset.baselines, strict=True)
        return [FoldFit.combined(fits, self.weights, baseline) for fits, baseline in folds]

    @cached_property
    def predictions(self) -> np.ndarray:
        return np.concatenate([mixture.predictions for mixture in self.mixtures])

    @cached_property
    def _moments(self) -> np.ndarray:
        """Of the predictions and then y, about the baseline, as shares of the baseline's loss."""
        dataset = self.dataset
        both = np.concatenate([self.each, dataset.held_out_y[None]])
        both -= dataset.baselines[dataset.fold_of_held_out]
        both *= np.sqrt(dataset.rows.weights[dataset.held_out])[:, None]
        flat = both.reshape(len(both), -1)
        moments = flat @ flat.T
        return moments / max(moments[-1, -1], 1e-300)


class EliminationPath:
    """Features are those of `dataset`, which lacks any that no fold started with."""

    def __init__(self, dataset: Dataset, request: Request, config: LearnerConfig) -> None:
        self._config = config
        forced, workers = request.is_forced(dataset), config.workers
        width = max(config.settings.widest, request.n_columns or 0, int(forced.sum()))
        starts = workers.map(lambda fold: screen(dataset, fold, forced, width), dataset.folds)
        passed = np.unique(starts)
        self.dataset = dataset if len(passed) == len(forced) else dataset.narrowed(passed)
        self.forced = forced[passed]
        self.ranked = [np.searchsorted(passed, start) for start in starts]  # Best first, by fold.
        self.folds = [
            FoldData(self.dataset, fold, features)
            for fold, features in zip(dataset.folds, self.ranked, strict=True)
        ]
        self.learners = config.learners(self.dataset, self.folds)
        self.steps: dict[int, Step] = {}

    def train(self, size: int) -> Step:
        """With each fold's best `size` features."""
        if size not in self.steps:
            active = [features[:size] for features in self.ranked]
            self.steps[size] = Step.train(self.dataset, self.learners, active, self._config.workers)
        return self.steps[size]

    @property
    def sizes(self) -> np.ndarray:
        return np.array(sorted(self.steps))

    @property
    def places(self) -> np.ndarray:
        """(folds, features): each one's place in each fold, from 0."""
        places = np.full((len(self.folds), len(self.forced)), len(self.forced))
        for own, ranked in zip(places, self.ranked, strict=True):
            own[ranked] = np.arange(len(ranked))
        return places

    def losses(self) -> PathLosses:
        dataset, steps = self.dataset, [self.steps[size] for size in self.sizes]
        is_flexible = np.array([learner.is_flexible for learner in self.learners])

        def curves(sums: list[np.ndarray], rows: np.ndarray) -> LossCurves:
            return LossCurves(
                np.stack(sums, axis=1), dataset.block_sums(dataset.rows.weights[rows], rows)
            )

        rows, rank_loss = dataset.held_out, None
        if dataset.target.is_binary:
            is_rare = dataset.target.values[rows] == _rarer_class(dataset)
            if (
                0
                < np.average(is_rare, weights=dataset.rows.weights[rows])
                < self._config.settings.rare_class
            ):
                rank_loss = curves([step.rank_loss for step in steps], rows[is_rare])
        return PathLosses(
            self.sizes, is_flexible, curves([step.loss for step in steps], rows), rank_loss
        )

    def pooled_predictions(self) -> np.ndarray:
        """Of all learners and sizes, each at the same spread, for one test against the baseline."""
        each = np.concatenate([step.each for step in self.steps.values()])
        each -= each.mean(axis=1, keepdims=True)
        return (
            each / (each.std(axis=(1, 2), keepdims=True) + 1e-12 * np.abs(each).max() + 1e-300)
        ).mean(axis=0)


def fit_path(dataset: Dataset, request: Request, config: LearnerConfig) -> EliminationPath:
    path, settings = EliminationPath(dataset, request, config), config.settings
    rankers = config.workers.map(
        lambda k: Ranker(
            path.dataset, dataset.folds[k].train, path.ranked[k], path.forced, settings
        ),
        range(len(dataset.folds)),
    )
    scores = np.zeros((len(rankers), len(path.forced)))
    sizes = path_sizes(len(path.ranked[0]), max(1, int(path.forced.sum())), settings)
    for size in tracked(sizes, "Dropping features"):
        step = path.train(size)
        for k, (score, ranked) in enumerate(zip(scores, path.ranked, strict=True)):
            score *= settings.memory
            for learner, fits in zip(path.learners, step.fits, strict=True):
                score += importance_share(fits[k], len(score), learner.is_flexible)
            ranked[:size] = rankers[k].rank(np.sort(ranked[:size]), score)
    return path


def path_sizes(widest: int, narrowest: int, settings: Settings) -> list[int]:
    sizes = [widest]
    while sizes[-1] > narrowest:
        share = 0.5 if sizes[-1] > settings.halve_above else settings.share_kept
        sizes.append(max(narrowest, min(sizes[-1] - 1, round(sizes[-1] * share))))
    return sizes


def _rarer_class(dataset: Dataset) -> int:
    return int(dataset.baselines.mean() < 0.5)
