"""scikit-learn scorers applied to predictions that are already made."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer


class _Amounts(RegressorMixin, BaseEstimator):
    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]


class _Classes(ClassifierMixin, BaseEstimator):
    classes_: np.ndarray

    def predict_proba(self, predictions: np.ndarray) -> np.ndarray:
        if predictions.shape[1] == 1:
            return np.hstack([1 - predictions, predictions])
        return predictions / predictions.sum(axis=1, keepdims=True)

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(predictions).argmax(axis=1)]


def scikit_learn_scorer(
    scoring: Any, labels: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], Callable[[np.ndarray], float]]:
    """The scorer gets an estimator whose input is its own output."""
    scorer = get_scorer(scoring)
    echo: Any = _Amounts()
    if len(labels):
        echo = _Classes()
        echo.classes_ = labels

    def prepare(y_encoded: np.ndarray, predictions: np.ndarray) -> Callable[[np.ndarray], float]:
        y = echo.predict(y_encoded)

        def score(weights: np.ndarray) -> float:
            rows = weights > 0
            weighting = {"sample_weight": weights[rows]} if np.ptp(weights[rows]) else {}
            return float(scorer(echo, predictions[rows], y[rows], **weighting))

        return score

    return prepare
