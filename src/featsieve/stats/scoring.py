"""How good predictions are: losses row by row, and metrics with intervals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from featsieve.data.dataset import Dataset
from featsieve.data.objectives import Objective
from featsieve.data.rows import Fold
from featsieve.data.several import SeveralTargets
from featsieve.data.target import Target
from featsieve.results.record import Score, Setting
from featsieve.stats.concordance import concordance
from featsieve.stats.uncertainty import SIGNAL_LEVEL, Estimate, baseline_p_value, jackknife

RowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From predictions (..., rows, outputs) and those rows' numbers to losses (..., rows)."""

WeightedScore = Callable[[np.ndarray], float]


class Scorable(NamedTuple):
    """The target and the predictions as the usual metrics want them."""

    objective: Objective
    y_encoded: np.ndarray
    predictions: np.ndarray
    target: Target | None = None  # For scorers: y in the user's labels,
    finish: Callable[[np.ndarray], np.ndarray] = np.asarray  # and outputs as its predictions.


@dataclass(frozen=True)
class Loss:
    name: str
    of: RowLoss
    scorable: Scorable | None = None
    is_for_amounts: bool = False
    each: RowLoss | None = None  # Where `of` is a mean over outputs: theirs, along a last axis.


def row_loss(objective: Objective, y_encoded: np.ndarray) -> RowLoss:
    return lambda predictions, rows: objective.loss(y_encoded[rows], predictions)


def mean_loss_name(objective: Objective) -> str:
    if isinstance(objective, SeveralTargets):
        return f"the targets' mean {objective.name}, each as a share of guessing's"
    return f"mean {objective.name}"


def total_and_each(objective: Objective, y_encoded: np.ndarray) -> RowLoss:
    """Along a new first axis: the loss and then, if there are several targets, each one's."""

    def losses(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if not isinstance(objective, SeveralTargets):
            return objective.loss(y_encoded[rows], predictions)[None]
        each = objective.losses(y_encoded[rows], predictions)
        return np.concatenate([each.mean(axis=0)[None], each])

    return losses


def mean_squared_error(y_encoded: np.ndarray) -> RowLoss:
    each = squared_errors(y_encoded)
    if y_encoded.shape[1] == 1:
        return lambda predictions, rows: each(predictions, rows)[..., 0]
    return lambda predictions, rows: each(predictions, rows).mean(axis=-1)


def squared_errors(y_encoded: np.ndarray) -> RowLoss:
    """(..., rows, outputs)."""
    return lambda predictions, rows: np.square(predictions - y_encoded[rows])


def error_rate(labels: np.ndarray) -> RowLoss:
    """1 where any output is not the label, for a model that answers in labels."""
    return lambda predictions, rows: 1.0 * (predictions != labels[rows]).any(axis=-1)


def log_probabilities(predictions: np.ndarray, logits: bool) -> np.ndarray:
    """Of classes along the last axis."""
    if logits:
        return special.log_softmax(predictions, -1)
    return np.log(predictions.clip(np.finfo(predictions.dtype).eps))


def log_loss(y_encoded: np.ndarray, *, logits: bool = False, exclusive: bool = True) -> RowLoss:
    """`y_encoded` has a column per class. Unless `exclusive`, each is a yes or no of its own."""
    if exclusive and y_encoded.shape[1] > 1:
        labels = y_encoded.argmax(axis=1)
        if not logits and (y_encoded == (labels[:, None] == np.arange(y_encoded.shape[1]))).all():
            # With one true class a row, the other classes need no logarithm.
            return lambda p, rows: -log_probabilities(_of_class(p, labels[rows]), logits=False)
        return lambda p, rows: (
            -np.einsum("...rk,rk->...r", log_probabilities(p, logits), y_encoded[rows])
        )
    each = binary_log_losses(y_encoded, logits)
    return lambda predictions, rows: each(predictions, rows).mean(axis=-1)


def _of_class(predictions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(..., rows), from (..., rows, classes)."""
    cells = np.arange(len(labels)) * predictions.shape[-1] + labels
    return predictions.reshape(*predictions.shape[:-2], -1).take(cells, axis=-1)


def binary_log_losses(y_encoded: np.ndarray, logits: bool) -> RowLoss:
    """(..., rows, outputs)."""

    def losses(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        wanted, tiny = y_encoded[rows], np.finfo(predictions.dtype).eps
        if logits:
            return np.logaddexp(0, predictions) - wanted * predictions
        clipped = predictions.clip(tiny, 1 - tiny)
        return -(wanted * np.log(clipped) + (1 - wanted) * np.log1p(-clipped))

    return losses


@dataclass(frozen=True)
class Metric:
    """`prepare` takes y, the predictions and the rows' weights. Its result takes those weights, or
    the same with some set to zero. Higher is better."""

    name: str
    prepare: Callable[[np.ndarray, np.ndarray, np.ndarray], WeightedScore]
    worst: float = -np.inf
    best: float = np.inf
    rests_on_rare_class: bool = False  # Whether it is only as certain as that class has rows.


def placements(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each positive row, the share of the others that score lower. Their mean is the AUC."""
    level = np.unique(scores, return_inverse=True)[1]
    others = np.bincount(level, weights * ~is_positive)
    return ((np.cumsum(others) - others / 2) / others.sum())[level[is_positive]]


def _auc(y_encoded: np.ndarray, predictions: np.ndarray, _: np.ndarray) -> WeightedScore:
    level, positive = np.unique(predictions[:, 0], return_inverse=True)[1], y_encoded[:, 0]

    def score(weights: np.ndarray) -> float:
        ones = np.bincount(level, weights * positive)
        zeros = np.bincount(level, weights * (1 - positive))
        pairs = ones.sum() * zeros.sum()
        return float(ones @ (np.cumsum(zeros) - zeros / 2) / pairs) if pairs else 0.5

    return score


def _accuracy(y_encoded: np.ndarray, predictions: np.ndarray, _: np.ndarray) -> WeightedScore:
    right = y_encoded.argmax(axis=1) == predictions.argmax(axis=1)
    return lambda weights: float(weights @ right / max(weights.sum(), 1e-300))


def _r2(y_encoded: np.ndarray, predictions: np.ndarray, _: np.ndarray) -> WeightedScore:
    # Around the median, so that a large mean or an outlier costs no digits.
    y = y_encoded - np.median(y_encoded, axis=0).astype(float)
    errors = np.square(y_encoded - predictions).sum(axis=1)
    terms = np.vstack([np.ones(len(y)), errors, np.square(y).sum(axis=1), y.T])

    def score(weights: np.ndarray) -> float:
        total, error, squares, *sums = (terms @ weights).tolist()
        spread = squares - sum(one**2 for one in sums) / max(total, 1e-300)
        return 1 - error / spread if spread > 1e-12 * squares else 0.0

    return score


def _d2(
    objective: Objective, y_encoded: np.ndarray, predictions: np.ndarray, all_weights: np.ndarray
) -> WeightedScore:
    loss = objective.loss(y_encoded, predictions)
    guessing = objective.loss(y_encoded, objective.baseline(y_encoded, all_weights))
    return lambda weights: float(1 - weights @ loss / of) if (of := weights @ guessing) else 0.0


USUAL = {
    "AUC": Metric("AUC", _auc, 0, 1, rests_on_rare_class=True),
    "accuracy": Metric("accuracy", _accuracy, 0, 1),
    "R²": Metric("R²", _r2, best=1),
    "concordance": Metric("concordance", concordance, 0, 1, rests_on_rare_class=True),
}


def usual_metric(objective: Objective) -> Metric:
    """For several targets, the mean of their own."""
    if objective.metric in USUAL:
        return USUAL[objective.metric]
    if objective.metric == "D²":
        return Metric(objective.unit, partial(_d2, objective), best=1)
    each = [(usual_metric(one), at) for one, at in objective.parts]

    def prepare(y: np.ndarray, predictions: np.ndarray, all_weights: np.ndarray) -> WeightedScore:
        scores = [one.prepare(y[:, at], predictions[:, at], all_weights) for one, at in each]
        return lambda weights: sum(score(weights) for score in scores) / len(scores)

    names = " and ".join(dict.fromkeys(one.name for one, _ in each))
    return Metric(f"mean {names}", prepare, min(one.worst for one, _ in each), 1)


@dataclass(frozen=True, eq=False)
class HeldOutScorer:
    """Scores predictions for some rows. With repeated folds, a row is listed more than once."""

    metric: Metric
    objective: Objective
    y_encoded: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray
    rows: np.ndarray  # In order of time, if there is one.
    groups: np.ndarray | None = None
    periods: np.ndarray | None = None
    cross_validated: bool = False

    @classmethod
    def of_dataset(
        cls, dataset: Dataset, metric: Metric | None = None, folds: Sequence[Fold] | None = None
    ) -> HeldOutScorer:
        """For the held-out rows of these folds, by default all, one fold after another."""
        folds = dataset.folds if folds is None else folds
        rows = np.concatenate([fold.test for fold in folds])
        fold_of_row = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        is_timed = dataset.rows.time is not None
        has_groups = dataset.rows.groups is not None or not is_timed
        return cls(
            metric=metric or usual_metric(dataset.objective),
            objective=dataset.objective,
            y_encoded=dataset.y_encoded[rows],
            weights=dataset.rows.weights[rows],
            blocks=dataset.rows.blocks[rows],
            rows=rows,
            groups=dataset.rows.units[rows] if has_groups else None,
            periods=fold_of_row * min(len(folds), 5) // len(folds) if is_timed else None,
            cross_validated=len(folds) > 1,
        )

    @cached_property
    def baseline(self) -> np.ndarray:
        return np.tile(self.objective.baseline(self.y_encoded, self.weights), (len(self.rows), 1))

    @cached_property
    def guessing(self) -> float:
        return self.value(self.baseline)

    def setting(self, dataset: Dataset) -> Setting:
        validation = dataset.splits.description
        if len(self.rows) < len(dataset.splits.held_out):
            validation = f"{len(self.rows):,} held out as one of {validation}"
        return Setting(
            target=dataset.target.name,
            task=dataset.objective.task,
            n_rows=len(dataset.target.values),
            validation=validation,
            metric=self.metric.name,
            guessing=self.guessing,
            classes=dataset.target.class_sizes(),
            loss=dataset.objective.name,
            unit=dataset.objective.unit,
            targets=tuple(part.name for part in dataset.target.parts),
        )

    def value(self, predictions: np.ndarray) -> float:
        return self._prepared(predictions)(self.weights)

    def score(self, predictions: np.ndarray) -> Score:
        """With an interval that stays inside the metric's range, and is never a point."""
        found = self._estimate(self._prepared(predictions), predictions)
        value, best, worst = float(found.value), self.metric.best, self.metric.worst
        t, error = found.critical_value, float(found.error)
        if not worst <= value <= best or np.isinf(best):
            return as_score(found)
        if np.isinf(worst):  # An error is as likely to be double as half.
            gap = max(best - value, 1e-12)  # Even an exact fit leaves room for doubt.
            factor = np.exp(min(t * max(error / gap, 1 / self._n_rows), 10))
            return Score(value, float(best - gap * factor), max(float(best - gap / factor), value))
        # Wilson's interval, on as many rows as the error suggests, or else as there are.
        n = self._n_rows
        if error > 1e-12:
            n = min(n, max(value * (1 - value), 1e-12) / error**2)
        centre = (value + t**2 / (2 * n)) / (1 + t**2 / n)
        margin = t * np.sqrt(value * (1 - value) / n + t**2 / (4 * n**2)) / (1 + t**2 / n)
        return Score(
            value,
            float(np.clip(centre - margin, 0, value)),
            float(np.clip(centre + margin, value, 1)),
        )

    def change(self, after: np.ndarray, before: np.ndarray) -> Score:
        new, old = self._prepared(after), self._prepared(before)
        return as_score(self._estimate(lambda weights: new(weights) - old(weights), after))

    def p_value(self, predictions: np.ndarray) -> float:
        """Against the baseline, with the predictions for each row averaged."""
        _, first, row = np.unique(self.rows, return_index=True, return_inverse=True)
        means = np.transpose([np.bincount(row, p) / np.bincount(row) for p in predictions.T])
        scores = self.objective.scores(self.y_encoded[first])
        test = partial(
            baseline_p_value,
            weights=self.weights[first],
            groups=None if self.groups is None else self.groups[first],
            periods=None if self.periods is None else self.periods[first],
            cross_validated=self.cross_validated,
        )
        if len(parts := self.objective.parts) == 1:
            return test(means, scores)
        # Half the level is for each target alone, or many without signal would hide one with it.
        alone = min(test(means[:, at], scores[:, at]) for _, at in parts)
        return min(2 * test(means, scores), 2 * len(parts) * alone, 1)

    def beats_baseline(self, predictions: np.ndarray) -> bool:
        return self.p_value(predictions) < SIGNAL_LEVEL

    def _prepared(self, predictions: np.ndarray) -> WeightedScore:
        return self.metric.prepare(self.y_encoded, predictions, self.weights)

    def _estimate(self, statistic: Any, predictions: np.ndarray) -> Estimate:
        """Folds train on each other's test rows. With no signal, that doubles the variance; the
        more there is, the less the models depend on which rows they saw."""
        found = jackknife(statistic, self.weights, self.blocks)
        if not self.cross_validated:
            return found
        loss, baseline_loss = (
            self.objective.mean_loss(self.y_encoded, one, self.weights)
            for one in (predictions, self.baseline)
        )
        unexplained = min(loss / max(baseline_loss, 1e-300), 1)
        return replace(found, error=found.error * np.sqrt(1 + unexplained))

    @cached_property
    def _n_rows(self) -> float:
        """The most independent rows that a score can be worth."""
        first = np.unique(self.rows, return_index=True)[1]
        if not self.metric.rests_on_rare_class:
            return len(first)
        if self.metric.name == "concordance":
            return max(3 * self.y_encoded[first, 1].sum(), 1)
        shares = self.y_encoded[first].mean(axis=0)
        share = shares[shares > 0].min(initial=1)
        return max(3 * len(first) * share * (1 - share), 1)


def as_score(estimate: Estimate) -> Score:
    return Score(float(estimate.value), float(estimate.low), float(estimate.high))
