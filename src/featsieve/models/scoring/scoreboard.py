"""Held-out predictions of a study, as scores with intervals."""

from dataclasses import replace
from typing import Any

import numpy as np

from featsieve.data.study import Study
from featsieve.models.scoring.metrics import choose_metric
from featsieve.models.scoring.uncertainty import Estimate, jackknife
from featsieve.results.record import Score, Setting


class Scoreboard:
    """Scores predictions for `rows`, which are by default every fold's held-out rows."""

    def __init__(self, study: Study, scoring: Any = None, rows: np.ndarray | None = None) -> None:
        rows = study.held_out if rows is None else rows
        self._study = study
        self._metric = choose_metric(study.target, scoring)
        self._truth, self._weights = study.truth[rows], study.rows.weights[rows]
        self._blocks = study.blocks[rows]
        self.guess = np.tile(np.average(self._truth, axis=0, weights=self._weights), (len(rows), 1))
        self.guessing = self.value(self.guess)

    def setting(self, validation: str | None = None) -> Setting:
        target = self._study.target
        return Setting(
            target=target.name,
            task=target.task,
            n_rows=len(target.values),
            validation=validation or self._study.validation,
            metric=self._metric.name,
            guessing=self.guessing,
        )

    def value(self, predictions: np.ndarray) -> float:
        return self._metric.prepare(self._truth, predictions)(self._weights)

    def score(self, predictions: np.ndarray) -> Score:
        scorer = self._metric.prepare(self._truth, predictions)
        return as_score(jackknife(scorer, self._weights, self._blocks))

    def beats_guessing(self, predictions: np.ndarray) -> bool:
        """Across folds, each pair of rows meets twice, which doubles the variance."""
        gain = self._gain(predictions, self.guess)
        spans_folds = len(predictions) > len(self._study.folds[-1].test)
        return bool(replace(gain, error=gain.error * (2**0.5 if spans_folds else 1)).low > 0)

    def change(self, after: np.ndarray, before: np.ndarray) -> Score:
        return as_score(self._gain(after, before))

    def _gain(self, after: np.ndarray, before: np.ndarray) -> Estimate:
        new, old = (self._metric.prepare(self._truth, p) for p in (after, before))
        return jackknife(lambda w: new(w) - old(w), self._weights, self._blocks)


def as_score(estimate: Estimate) -> Score:
    return Score(float(estimate.value), float(estimate.low), float(estimate.high))
