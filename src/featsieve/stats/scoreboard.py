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
from featsieve.stats.uncertainty import Estimate, jackknife


@dataclass(frozen=True, eq=False)
class Scoreboard:
    """Scores predictions for some rows, each with its truth, weight and block."""

    metric: Metric
    truth: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray
    spans_folds: bool = False

    @classmethod
    def of_dataset(
        cls, dataset: Dataset, scoring: Any = None, folds: Sequence[Fold] | None = None
    ) -> "Scoreboard":
        """For the held-out rows of these folds, by default all, one fold after another."""
        folds = dataset.folds if folds is None else folds
        rows = np.concatenate([fold.test for fold in folds])
        metric = choose_metric(dataset.target, scoring)
        weights = dataset.rows.weights[rows]
        return cls(metric, dataset.truth[rows], weights, dataset.blocks[rows], len(folds) > 1)

    @cached_property
    def guess(self) -> np.ndarray:
        return np.tile(np.average(self.truth, axis=0, weights=self.weights), (len(self.truth), 1))

    @cached_property
    def guessing(self) -> float:
        return self.value(self.guess)

    def setting(self, dataset: Dataset) -> Setting:
        is_whole = len(self.truth) == len(dataset.held_out)
        return Setting(
            target=dataset.target.name,
            task=dataset.target.task,
            n_rows=len(dataset.target.values),
            validation=dataset.validation if is_whole else dataset.single_split,
            metric=self.metric.name,
            guessing=self.guessing,
            classes=dataset.target.class_sizes(),
        )

    def value(self, predictions: np.ndarray) -> float:
        return self.metric.prepare(self.truth, predictions)(self.weights)

    def score(self, predictions: np.ndarray) -> Score:
        scorer = self.metric.prepare(self.truth, predictions)
        return as_score(jackknife(scorer, self.weights, self.blocks))

    def beats_guessing(self, predictions: np.ndarray) -> bool:
        """Across folds, each pair of rows meets twice, which doubles the variance."""
        gain = self._gain(predictions, self.guess)
        return bool(replace(gain, error=gain.error * (2**0.5 if self.spans_folds else 1)).low > 0)

    def change(self, after: np.ndarray, before: np.ndarray) -> Score:
        return as_score(self._gain(after, before))

    def _gain(self, after: np.ndarray, before: np.ndarray) -> Estimate:
        new, old = (self.metric.prepare(self.truth, p) for p in (after, before))
        return jackknife(lambda w: new(w) - old(w), self.weights, self.blocks)


def as_score(estimate: Estimate) -> Score:
    return Score(float(estimate.value), float(estimate.low), float(estimate.high))
