"""The third default learner: a ridge regression, on the objective's own loss."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg, optimize

from featsieve.adapters.model import Model, SideBySide
from featsieve.data.axes import Outputs, PositionIndex
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.objectives import Objective
from featsieve.learners.base import Encode, FoldByFoldLearner, FoldData
from featsieve.stats.uncertainty import effective_rows

PENALTIES = np.logspace(-6, 1, 22)  # For each row, on standardised columns.
WIDEST_RIDGE = 200  # Above this, its penalty is not searched for.
MOST_STEPS = 8
NUDGE = 0.3  # In raw outputs, to measure a loss's curvature.


class RidgeLearner(FoldByFoldLearner):
    """It follows a straight line into the tails, and needs the fewest rows to see one.

    For a loss other than squared error, importances and the penalty come from its gradient at the
    baseline, and a few steps on the loss itself then give the slopes.
    """

    is_flexible = False

    def __init__(self, dataset: Dataset, folds: Sequence[FoldData]) -> None:
        super().__init__(dataset, folds)
        self._y, self._moments = [], []
        for data, encoded in zip(folds, self.encoded, strict=True):
            rows = data.fold.train
            self._y.append(y := dataset.winsorized_y(data.fold)[rows])
            weights = dataset.rows.weights[rows]
            self._moments.append(_Moments.of(encoded.values[rows], y, weights, dataset.objective))

    def encoding(self, data: FoldData) -> Encode:
        """Behind a log link, an input's tail would decide the fit."""
        return data.for_linear if self.dataset.objective.is_least_squares else data.for_network

    def trainer(self, k: int, positions: PositionIndex) -> Callable[[], tuple[Model, np.ndarray]]:
        moments, objective = self._moments[k].take(positions), self.dataset.objective
        if objective.is_least_squares:
            return partial(_train, moments, objective, None)
        rows = self.dataset.folds[k].train
        x = self.encoded[k].values[np.ix_(rows, positions)]
        return partial(_train, moments, objective, (x, self._y[k], self.dataset.rows.weights[rows]))


@dataclass(frozen=True, eq=False)
class _Moments:
    """Of the inputs and then the outputs, where each target is in `units` of its own spread."""

    means: np.ndarray
    covariance: np.ndarray
    units: np.ndarray
    n_rows: float

    @classmethod
    def of(cls, x: np.ndarray, y: Outputs, weights: np.ndarray, objective: Objective) -> _Moments:
        weights, outputs, units = weights / weights.sum(), [], []
        for one, at in objective.parts:
            part = y[:, at]
            if not one.is_least_squares:
                part = -one.gradient(part, one.baseline(part, weights), weights)
            unit = float((weights @ np.square(part - weights @ part)).sum() ** 0.5) or 1.0
            outputs.append(part / unit)
            units += [unit] * part.shape[1]
        both = np.hstack([x, *outputs])
        means = weights @ both
        centred = (both - means) * np.sqrt(weights)[:, None]
        return cls(means, centred.T @ centred, np.array(units), effective_rows(weights))

    def take(self, positions: PositionIndex) -> _Moments:
        at = np.r_[positions, len(self.means) - len(self.units) : len(self.means)]
        return _Moments(self.means[at], self.covariance[np.ix_(at, at)], self.units, self.n_rows)


def _train(
    moments: _Moments, objective: Objective, rows: tuple[np.ndarray, Outputs, np.ndarray] | None
) -> tuple[Model, np.ndarray]:
    width, covariance = len(moments.means) - len(moments.units), moments.covariance
    among, towards = covariance[:width, :width], covariance[:width, width:]
    total = max(np.trace(covariance[width:, width:]), 1e-300)
    root, penalty = _inverse_root(among, towards, total, moments.n_rows)
    slopes = root @ (root.T @ towards)
    inverse_diagonal = np.square(root).sum(axis=1)
    loss_without = np.square(slopes).sum(axis=1) / inverse_diagonal / total
    left = 1 - (slopes * (towards + penalty * slopes)).sum() / total
    explained = 1 - _gcv(left, width - penalty * inverse_diagonal.sum(), moments.n_rows)
    centre, slopes = moments.means[:width], slopes * moments.units
    intercept = moments.means[width:] * moments.units - centre @ slopes
    lines: list[Model] = []
    for one, at in objective.parts:
        if rows is None or one.is_least_squares:
            lines.append(_Line(slopes[:, at], intercept[at], one.nearest_valid))
        else:
            x, y, weights = rows
            lines.append(_on_own_loss(one, x, y[:, at], weights, centre, root, penalty))
    return SideBySide(lines), _importances(loss_without, float(explained), moments.n_rows)


def _importances(loss_without: np.ndarray, explained: float, n_rows: float) -> np.ndarray:
    """The root of what an input clearly explains on its own or, if more, its part of the whole.

    Among many near-twins none explains anything on its own, though some serve the line far better.
    """
    luck = 2 * np.log(20 * len(loss_without)) / n_rows
    roots = np.sqrt(loss_without)
    parts = explained * roots / max(roots.sum(), 1e-300)
    return np.maximum(np.sqrt(np.maximum(loss_without - luck, 0)), parts)


def _gcv(left: np.ndarray, degrees: np.ndarray, n_rows: float) -> np.ndarray:
    """The loss to expect on new rows, from what is `left` on the training rows.

    Counting each degree of freedom 1.4 times keeps GCV from its habit of too little penalty.
    """
    return np.maximum(left, 0) / np.maximum(1 - (1 + 1.4 * degrees) / n_rows, 1e-9) ** 2


def _inverse_root(
    among: np.ndarray, towards: np.ndarray, total: float, n_rows: float
) -> tuple[np.ndarray, float]:
    """R with R R' = (among + penalty)^-1, and that penalty, which GCV chooses."""
    width = len(among)
    if width > WIDEST_RIDGE:
        lower = linalg.cholesky(among + width / n_rows * np.eye(width), lower=True)
        return linalg.solve_triangular(lower, np.eye(width), lower=True).T, width / n_rows
    variances, axes = np.linalg.eigh(among)
    shrunk = 1 / (np.maximum(variances, 0) + PENALTIES[:, None])
    explained = (2 * shrunk - variances * shrunk**2) @ np.square(axes.T @ towards).sum(axis=1)
    best = _gcv(total - explained, shrunk @ variances, n_rows).argmin()
    return axes * np.sqrt(shrunk[best]), float(PENALTIES[best])


def _on_own_loss(
    objective: Objective,
    x: np.ndarray,
    y: Outputs,
    weights: np.ndarray,
    centre: np.ndarray,
    root: np.ndarray,
    penalty: float,
) -> Model:
    """L-BFGS from the baseline, in coordinates where the curvature is about 1."""
    weights = weights / weights.sum()
    link = objective.learn_link(y, weights)
    whitened = np.column_stack([np.ones(len(x)), (x - centre) @ root])
    penalised = linalg.block_diag(0, penalty * root.T @ root)

    def loss_and_gradient(raw: Outputs) -> tuple[float, Outputs]:
        predictions = link.predictions(link.start + raw)
        held = objective.held_at(y, predictions, weights)
        gradient = link.scale * held.gradient(y, predictions) * weights[:, None]
        return float(weights @ held.loss(y, predictions)), gradient

    nudge = NUDGE * np.random.default_rng(0).choice([-1, 1], (len(y), len(link.start)))
    change = loss_and_gradient(nudge)[1] - loss_and_gradient(-nudge)[1]
    curvature = max(float((change * nudge).sum()) / (2 * NUDGE**2 * nudge.shape[1]), 1e-100)

    def penalised_loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        steps = flat.reshape(len(penalised), -1)
        loss, gradient = loss_and_gradient(whitened @ steps)
        pull = penalised @ steps
        slope = whitened.T @ gradient / curvature + pull
        return loss / curvature + (steps * pull).sum() / 2, slope.ravel()

    start = np.zeros(len(penalised) * len(link.start))
    options = {"maxiter": MOST_STEPS, "maxfun": 2 * MOST_STEPS, "gtol": 2e-3, "ftol": 0}
    found = optimize.minimize(penalised_loss, start, jac=True, method="L-BFGS-B", options=options)
    steps = found.x.reshape(len(penalised), -1)
    slopes = root @ steps[1:]
    return _Line(slopes, link.start + steps[0] - centre @ slopes, link.predictions)


@dataclass(frozen=True, eq=False)
class _Line(Model):
    slopes: np.ndarray
    intercept: np.ndarray
    finish: Callable[[Outputs], Outputs]

    def predict(self, batch: Batch) -> np.ndarray:
        return self.finish(batch.parts[0] @ self.slopes + self.intercept)
