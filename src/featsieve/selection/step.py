"""One size of the path: the learners' fits, their held-out losses, and their best mixture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import optimize

from featsieve.data.axes import FeatureIndex
from featsieve.data.dataset import Dataset
from featsieve.learners.base import FoldFit, Learner
from featsieve.nn.hardware import Workers
from featsieve.stats.scoring import placements


@dataclass(frozen=True, eq=False)
class Step:
    """The learners' fits at one size, [learner][fold]."""

    dataset: Dataset
    fits: list[list[FoldFit]]
    active: Sequence[FeatureIndex]  # Each fold's features.

    @classmethod
    def train(
        cls,
        dataset: Dataset,
        learners: Sequence[Learner],
        active: Sequence[FeatureIndex],
        workers: Workers,
    ) -> Step:
        running = [learner.start([np.sort(one) for one in active], workers) for learner in learners]
        return cls(dataset, [finish() for finish in running], [one.copy() for one in active])

    @cached_property
    def each(self) -> np.ndarray:
        """(learners, held-out rows, outputs) of predictions."""
        return np.array([np.concatenate([fit.predictions for fit in f]) for f in self.fits], float)

    @cached_property
    def loss_by_target(self) -> np.ndarray:
        """(targets, learners, blocks) of loss, in units of the baseline's.

        Predictions are first shrunk as far as that helps: a learner that overfits many features
        is overconfident, and that must not make few features look good.
        """
        found = []
        for dataset, each in self._by_target:
            baseline = dataset.held_out_baseline
            scale = np.array([_best_weights(dataset, one[None]) for one in each])[..., None]
            found.append(dataset.held_out_loss(baseline + scale * (each - baseline)))
        return np.array(found)

    @property
    def loss(self) -> np.ndarray:
        return self.loss_by_target.mean(axis=0)

    @cached_property
    def rank_loss(self) -> np.ndarray:
        """(learners, blocks) of 1 - AUC, in units of guessing's, for two classes.

        Each row adds its influence on the AUC, so that blocks give DeLong's standard error.
        """
        dataset, rows = self.dataset, self.dataset.splits.held_out
        is_positive, weights = dataset.target.values[rows] == 1, dataset.rows.weights[rows]
        losses = np.empty(self.each.shape[:2])
        for in_class, sign in ((is_positive, 1), (~is_positive, -1)):
            own = 2 - 2 * np.array(
                [placements(sign * scores, in_class, weights) for scores in self.each[..., 0]]
            )
            mean = np.average(own, axis=1, weights=weights[in_class], keepdims=True)
            losses[:, in_class] = mean + (own - mean) / np.average(in_class, weights=weights)
        return dataset.rows.block_sums(losses * weights, rows)

    @cached_property
    def weights(self) -> np.ndarray:
        """(learners, outputs), in their best mixture with the baseline. A lone one stays whole."""
        if len(self.fits) == 1:
            return np.ones((1, self.each.shape[2]))
        return np.hstack(
            [
                np.tile(_best_weights(dataset, each)[:, None], each.shape[2])
                for dataset, each in self._by_target
            ]
        )

    @cached_property
    def mixtures(self) -> list[FoldFit]:
        """One for each fold."""
        folds = zip(zip(*self.fits, strict=True), self.dataset.baselines, strict=True)
        return [FoldFit.combined(fits, self.weights, baseline) for fits, baseline in folds]

    @cached_property
    def predictions(self) -> np.ndarray:
        return np.concatenate([mixture.predictions for mixture in self.mixtures])

    @cached_property
    def mixed_loss(self) -> float:
        """Of `predictions`, as a share of the baseline's."""
        return float(
            self.dataset.held_out_loss(self.predictions).sum() / self.dataset.held_out_weights.sum()
        )

    @property
    def _by_target(self) -> list[tuple[Dataset, np.ndarray]]:
        pairs = zip(self.dataset.by_target, self.dataset.objective.parts, strict=True)
        return [(dataset, self.each[..., at]) for dataset, (_, at) in pairs]


def _best_weights(dataset: Dataset, each: np.ndarray) -> np.ndarray:
    """Of held-out predictions, mixed with the baseline: none negative, and at most 1 in all."""
    y, baseline, weights = dataset.held_out_y, dataset.held_out_baseline, dataset.held_out_weights
    if dataset.objective.is_least_squares:
        both = (np.concatenate([each, y[None]]) - baseline) * np.sqrt(weights)[:, None]
        flat = both.reshape(len(both), -1)
        moments = flat @ flat.T
        moments /= max(moments[-1, -1], 1e-300)
        root = np.linalg.cholesky(moments + 1e-9 * np.eye(len(moments))).T
        mix = optimize.nnls(root[:, :-1], root[:, -1])[0]
        return mix / max(mix.sum(), 1)

    def loss(mix: np.ndarray) -> float:
        predictions = baseline + np.tensordot(mix / max(mix.sum(), 1), each - baseline, 1)
        return dataset.objective.mean_loss(y, predictions, weights) / dataset.baseline_loss

    start = np.full(len(each), 0.9 / len(each))
    # In units of what is explained, so that a faint signal is followed as closely as a strong one.
    unit = max(abs(1 - loss(start)), 1e-4)
    found = optimize.minimize(
        lambda mix: loss(mix) / unit,
        start,
        method="SLSQP",
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(np.ones(len(each)), ub=1),
        options={"ftol": 1e-4, "maxiter": 10, "eps": 1e-4},
    )
    mix = np.where(found.x > 1e-3, found.x, 0)
    return mix / max(mix.sum(), 1)
