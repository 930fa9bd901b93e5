"""Scores in the terms that users know, as functions of row weights so that they resample."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from featsieve.data.target import Target
from featsieve.stats.scorers import scikit_learn_scorer

SHARES = re.compile("accuracy|balanced|top_k|roc_auc|average_precision|f1|precision|recall|jaccard")

WeightedScore = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class Metric:
    """`prepare` takes the truth and the predictions, both (rows, outputs). Higher is better."""

    name: str
    prepare: Callable[[np.ndarray, np.ndarray], WeightedScore]
    worst: float = -np.inf
    best: float = np.inf


def placements(scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each positive row, the share of the others that score lower. Their mean is the AUC."""
    level = np.unique(scores, return_inverse=True)[1]
    others = np.bincount(level, weights * ~is_positive)
    return ((np.cumsum(others) - others / 2) / others.sum())[level[is_positive]]


def _auc(y_encoded: np.ndarray, predictions: np.ndarray) -> WeightedScore:
    level, positive = np.unique(predictions[:, 0], return_inverse=True)[1], y_encoded[:, 0]

    def score(weights: np.ndarray) -> float:
        ones = np.bincount(level, weights * positive)
        zeros = np.bincount(level, weights * (1 - positive))
        pairs = ones.sum() * zeros.sum()
        return float(ones @ (np.cumsum(zeros) - zeros / 2) / pairs) if pairs else 0.5

    return score


def _accuracy(y_encoded: np.ndarray, predictions: np.ndarray) -> WeightedScore:
    right = y_encoded.argmax(axis=1) == predictions.argmax(axis=1)
    return lambda weights: float(weights @ right / max(weights.sum(), 1e-300))


def _r2(y_encoded: np.ndarray, predictions: np.ndarray) -> WeightedScore:
    error = np.square(y_encoded - predictions).sum(axis=1)

    def score(weights: np.ndarray) -> float:
        centre = weights @ y_encoded / max(weights.sum(), 1e-300)
        spread = weights @ np.square(y_encoded - centre).sum(axis=1)
        return float(1 - weights @ error / spread) if spread else 0.0

    return score


USUAL = {
    "AUC": Metric("AUC", _auc, 0, 1),
    "accuracy": Metric("accuracy", _accuracy, 0, 1),
    "R²": Metric("R²", _r2, best=1),
}


def choose_metric(target: Target, scoring: Any = None) -> Metric:
    """The task's usual metric, or a scikit-learn scorer or its name."""
    if scoring is None:
        return USUAL[target.objective.metric]
    name = scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "custom score")
    prepare = scikit_learn_scorer(scoring, np.array(target.classes))
    known = scoring if isinstance(scoring, str) else ""
    if SHARES.match(known):
        return Metric(name, prepare, 0, 1)
    return Metric(name, prepare, best=0 if known.startswith("neg_") else 1 if known else np.inf)
