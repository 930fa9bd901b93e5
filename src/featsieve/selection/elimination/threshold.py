"""How many features to keep, read from the judges' held-out loss along the path."""

from collections.abc import Sequence

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.selection.elimination.path import Step
from featsieve.stats.uncertainty import block_mean, block_sums

COMPETENT = 0.75
CAUTION = 1.0
WINDOW = 3
MANY_ROWS = 60_000


class LossCurves:
    """Held-out squared error of each judge at each size, summed by fold and block.

    With y and p measured from the fold's guess, a judge whose predictions are scaled by a explains
    2 a p.y - a² p.p of the loss. The best a is used: a judge that overfits many features is
    overconfident, and that must not make few features look good.
    """

    def __init__(self, dataset: Dataset, steps: Sequence[Step]) -> None:
        rows, fold = dataset.held_out, dataset.fold_of_held_out
        shape = (len(dataset.folds), dataset.blocks.max() + 1)
        cell = fold * shape[1] + dataset.blocks[rows]
        weights = dataset.rows.weights[rows]
        guess = np.array([dataset.guess(fold) for fold in dataset.folds])[fold]

        def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            return block_sums((a * b).sum(axis=1) * weights, np.prod(shape), cell).reshape(shape)

        y = (
            np.concatenate([dataset.winsorized_y(fold)[fold.test] for fold in dataset.folds])
            - guess
        )
        self._py, self._pp = np.empty((2, len(steps[0].fitted), len(steps), *shape))
        for learner, size in np.ndindex(self._py.shape[:2]):
            p = held_out_predictions(steps[size], [learner]) - guess
            self._py[learner, size] = dot(p, y)
            self._pp[learner, size] = dot(p, p)
        self._weight = np.bincount(cell, weights, np.prod(shape)).reshape(shape)
        self._yy = dot(y, y)
        self._has_many_rows = len(rows) > MANY_ROWS
        self.all_folds = np.arange(len(dataset.folds))

    @property
    def guessing_loss(self) -> float:
        return float(self._yy.sum() / self._weight.sum())

    def explained(self, folds: np.ndarray) -> np.ndarray:
        """(judge, size, block) sums of the loss that is explained in these folds."""
        py = self._py[:, :, folds].sum(axis=2)
        pp = self._pp[:, :, folds].sum(axis=2)
        best = py.sum(axis=-1, keepdims=True) / np.maximum(pp.sum(axis=-1, keepdims=True), 1e-300)
        scale = np.clip(best, 0, 1)
        return 2 * scale * py - np.square(scale) * pp

    def explained_loss(self, folds: np.ndarray | None = None) -> float:
        """Per row, by the best judge at its best size, in these folds or all."""
        folds = self.all_folds if folds is None else folds
        return float(self.explained(folds).sum(axis=-1).max() / self._weight[folds].sum())

    def competent(self, folds: np.ndarray) -> np.ndarray:
        """The judges that explain nearly as much as the best one; with no evidence, all."""
        best = self.explained(folds).sum(axis=-1).max(axis=1)
        return np.flatnonzero(best >= COMPETENT * best.max())

    def shortfall(self, folds: np.ndarray) -> np.ndarray:
        """(competent judge, size): how far it may be below its best, as a share of that."""
        explained = self.explained(folds)[self.competent(folds)]
        weight = self._weight[folds].sum(axis=0)
        shares = []
        for curve in explained:
            best = _plateau(curve)
            gap = block_mean(best - curve, weight)
            cautious_gap = gap.value + CAUTION * gap.error
            shares.append(cautious_gap * weight.sum() / max(best.sum(), 1e-300))
        return np.array(shares)

    def choose(self, tolerance: float, folds: np.ndarray) -> int:
        """The last step within tolerance or, if the judges never agree, nearest to it."""
        if not len(folds):
            return 0
        shortfalls = self.shortfall(folds)
        # On very many rows, a faint effect that one judge sees is real, though it is smaller than
        # what the other gains by training longer. So there, each judge has its own say.
        verdicts = shortfalls if self._has_many_rows else [shortfalls.max(axis=0)]
        return min(int(np.flatnonzero(s <= max(tolerance, s.min()))[-1]) for s in verdicts)


def _plateau(curve: np.ndarray) -> np.ndarray:
    """The mean over the best run of neighbouring sizes, as the single best is partly luck."""
    width = min(WINDOW, (len(curve) + 2) // 3)
    runs = np.lib.stride_tricks.sliding_window_view(curve, width, axis=0).mean(axis=-1)
    return runs[runs.sum(axis=1).argmax()]


def held_out_predictions(step: Step, learners: Sequence[int] | np.ndarray) -> np.ndarray:
    """The judges' mean prediction for `dataset.held_out`."""
    each = [
        np.concatenate([fold.predictions for fold in step.fitted[learner]]) for learner in learners
    ]
    return np.mean(each, axis=0, dtype=float)
