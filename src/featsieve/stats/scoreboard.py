"""Held-out predictions, as scores with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import Fold
from featsieve.results.record import Score, Setting
from featsieve.stats.metrics import Metric, choose_metric
from featsieve.stats.significance import SIGNAL_LEVEL, baseline_p_value
from featsieve.stats.uncertainty import Estimate, jackknife


@dataclass(frozen=True, eq=False)
class HeldOutScorer:
    """Scores predictions for some rows. With repeated folds, a row is listed more than once."""

    metric: Metric
    y_encoded: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray
    rows: np.ndarray  # In order of time, if there is one.
    groups: np.ndarray | None = None
    periods: np.ndarray | None = None
    cross_validated: bool = False

    @classmethod
    def of_dataset(
        cls, dataset: Dataset, scoring: Any = None, folds: Sequence[Fold] | None = None
    ) -> "HeldOutScorer":
        """For the held-out rows of these folds, by default all, one fold after another."""
        folds = dataset.folds if folds is None else folds
        rows = np.concatenate([fold.test for fold in folds])
        fold_of_row = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        is_timed = dataset.rows.time is not None
        has_groups = dataset.rows.groups is not None or not is_timed
        return cls(
            metric=choose_metric(dataset.target, scoring),
            y_encoded=dataset.y_encoded[rows],
            weights=dataset.rows.weights[rows],
            blocks=dataset.blocks[rows],
            rows=rows,
            groups=dataset.units[rows] if has_groups else None,
            periods=fold_of_row * min(len(folds), 5) // len(folds) if is_timed else None,
            cross_validated=len(folds) > 1,
        )

    @cached_property
    def baseline(self) -> np.ndarray:
        return np.tile(
            np.average(self.y_encoded, axis=0, weights=self.weights), (len(self.y_encoded), 1)
        )

    @cached_property
    def guessing(self) -> float:
        return self.value(self.baseline)

    def setting(self, dataset: Dataset) -> Setting:
        is_whole = len(self.y_encoded) == len(dataset.held_out)
        return Setting(
            target=dataset.target.name,
            task=dataset.objective.task,
            n_rows=len(dataset.target.values),
            validation=dataset.validation if is_whole else dataset.single_split,
            metric=self.metric.name,
            guessing=self.guessing,
            classes=dataset.target.class_sizes(),
        )

    def value(self, predictions: np.ndarray) -> float:
        return self.metric.prepare(self.y_encoded, predictions)(self.weights)

    def score(self, predictions: np.ndarray) -> Score:
        """With an interval that stays inside the metric's range, and is never a point."""
        found = self._estimate(self.metric.prepare(self.y_encoded, predictions), predictions)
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
        new, old = (self.metric.prepare(self.y_encoded, p) for p in (after, before))
        return as_score(self._estimate(lambda weights: new(weights) - old(weights), after))

    def p_value(self, predictions: np.ndarray) -> float:
        """Against the baseline, with the predictions for each row averaged."""
        _, first, row = np.unique(self.rows, return_index=True, return_inverse=True)
        means = np.transpose([np.bincount(row, p) / np.bincount(row) for p in predictions.T])
        return baseline_p_value(
            means,
            self.y_encoded[first],
            self.weights[first],
            groups=None if self.groups is None else self.groups[first],
            periods=None if self.periods is None else self.periods[first],
            cross_validated=self.cross_validated,
        )

    def beats_baseline(self, predictions: np.ndarray) -> bool:
        return self.p_value(predictions) < SIGNAL_LEVEL

    def _estimate(self, statistic: Any, predictions: np.ndarray) -> Estimate:
        """Folds train on each other's test rows. With no signal, that doubles the variance; the
        more there is, the less the models depend on which rows they saw."""
        found = jackknife(statistic, self.weights, self.blocks)
        if not self.cross_validated:
            return found
        errors = (
            self.weights @ np.square(self.y_encoded - p).sum(1)
            for p in (predictions, self.baseline)
        )
        unexplained = min(next(errors) / max(next(errors), 1e-300), 1)
        return replace(found, error=found.error * np.sqrt(1 + unexplained))

    @cached_property
    def _n_rows(self) -> float:
        """The most independent rows that a score can be worth."""
        first = np.unique(self.rows, return_index=True)[1]
        if self.metric.name != "AUC":
            return len(first)
        share = self.y_encoded[first].mean()
        return max(3 * len(first) * share * (1 - share), 1)


def as_score(estimate: Estimate) -> Score:
    return Score(float(estimate.value), float(estimate.low), float(estimate.high))
