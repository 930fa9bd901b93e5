"""scikit-learn's scorers as metrics. Each gets an estimator whose input is its own output."""

import re
import warnings
from collections.abc import Mapping
from functools import partial
from inspect import isfunction
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from featsieve.data.names import nearest_name
from featsieve.data.target import Target, decoded
from featsieve.stats.scoring import Metric, WeightedScore, usual_metric

SHARES = re.compile("accuracy|balanced|top_k|roc_auc|average_precision|f1|precision|recall|jaccard")
FOR_AMOUNTS = re.compile(r".*(_error|_deviance|absolute_error_score)|r2|explained_variance")


def metrics_for(target: Target, scoring: Any, weights: np.ndarray, pos_label: Any) -> list[Metric]:
    """From a scorer, its name, or a list or dict of them. Each is tried on the target now."""
    if isinstance(scoring, Mapping):
        named = list(scoring.items())
    else:
        several = sorted(scoring) if isinstance(scoring, set) else scoring
        several = several if isinstance(several, list | tuple) else [several]
        named = [(_name_of(scorer), scorer) for scorer in several]
    if not named:
        raise ValueError("scoring is empty. Name a scorer, or leave it out.")
    return [_metric(target, str(name), scorer, weights, pos_label) for name, scorer in named]


def _name_of(scorer: Any) -> str:
    made_from = re.match(r"make_scorer\((\w+)", repr(scorer))
    name = scorer if isinstance(scorer, str) else getattr(scorer, "__name__", "")
    return made_from[1] if made_from else name if name.isidentifier() else "custom score"


def _metric(target: Target, name: str, scorer: Any, weights: np.ndarray, pos_label: Any) -> Metric:
    usual = usual_metric(target.objective)
    known = scorer if isinstance(scorer, str) else ""
    if scorer is None or known == usual.name:
        return usual
    if not (callable(scorer) or known in get_scorer_names()):
        nearest = nearest_name(str(scorer), get_scorer_names())
        hint = (
            f"Did you mean {nearest!r}?" if nearest else "See sklearn.metrics.get_scorer_names()."
        )
        raise ValueError(f"scoring is {scorer!r}, which is no scikit-learn scorer. {hint}")
    if str(getattr(scorer, "__module__", "")).startswith("sklearn.metrics") and isfunction(scorer):
        raise ValueError(
            f"scoring is the metric {scorer.__name__}, which is not a scorer. Give the scorer's "
            "name, such as 'r2', or wrap the metric in sklearn.metrics.make_scorer."
        )
    prepare = partial(_prepare, get_scorer(scorer), _echo(target, known, pos_label), known)
    try:
        wants_classes = not FOR_AMOUNTS.fullmatch(known)
        if known and (target.is_survival or wants_classes != _has_classes(target)):
            raise ValueError(f"it is for {'classes' if wants_classes else 'amounts'}")
        y = target.encoded()
        guess = np.tile(target.objective.baseline(y, weights), (len(y), 1))
        prepare(y, guess, weights, may_fail=False)(weights)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(
            f"The scorer `{name}` does not suit the {target.objective.task} target "
            f"`{target.name}`: {str(error).rstrip('.')}. Choose another, or leave scoring out."
        ) from error
    if SHARES.match(known):
        rests_on_rare_class = not (known.startswith(("accuracy", "top_k")) or target.parts)
        return Metric(name, prepare, 0, 1, rests_on_rare_class)
    return Metric(name, prepare, best=0 if known.startswith("neg_") else 1 if known else np.inf)


def _has_classes(target: Target) -> bool:
    return any(part.classes for part in target.parts or [target])


class _Amounts(RegressorMixin, BaseEstimator):
    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0] if predictions.shape[1] == 1 else predictions

    def truth(self, y: np.ndarray) -> np.ndarray:
        return self.predict(y)


class _Risks(_Amounts):
    def truth(self, y: np.ndarray) -> np.ndarray:
        return decoded(y, ())


class _Classes(ClassifierMixin, BaseEstimator):
    """`labels` are in the order of the outputs, and `classes_` in scikit-learn's."""

    def __init__(self, labels: np.ndarray, outputs: np.ndarray) -> None:
        self.labels, self.outputs = labels, outputs[np.argsort(labels[outputs])]
        self.classes_ = labels[self.outputs]

    def predict_proba(self, predictions: np.ndarray) -> np.ndarray:
        shares = self._shares(predictions)[:, self.outputs].clip(1e-300)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return self.labels[self._shares(predictions).argmax(axis=1)]

    truth = predict

    def _shares(self, predictions: np.ndarray) -> np.ndarray:
        is_binary = predictions.shape[1] == 1
        return np.hstack([1 - predictions, predictions]) if is_binary else predictions


class _Labels(ClassifierMixin, BaseEstimator):
    """Several targets of two classes, as scikit-learn's forests give them."""

    def __init__(self, n_labels: int) -> None:
        self.n_labels, self.classes_ = n_labels, [np.arange(2)] * n_labels

    def predict_proba(self, predictions: np.ndarray) -> list[np.ndarray]:
        return [np.column_stack([1 - chance, chance]) for chance in predictions.T]

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return (predictions > 0.5).astype(int)

    truth = predict


def _echo(target: Target, name: str, pos_label: Any) -> Any:
    if not _has_classes(target):
        return _Risks() if target.is_survival else _Amounts()
    if target.parts:
        if not all(part.is_binary for part in target.parts):
            raise ValueError(
                "With several targets, a scorer needs them all to be amounts, or all to have two "
                "classes. Leave scoring out, and each target gets its usual score."
            )
        return _Labels(len(target.parts))
    outputs = np.arange(len(target.classes))
    # A scorer that is given by name takes 1 for the positive class. Unless that is one of the
    # user's labels, and they named no other, our positive class becomes 1.
    keeps_labels = not name or (pos_label is None and 1 in target.classes)
    return _Classes(decoded(outputs, target.classes) if keeps_labels else outputs, outputs)


def _prepare(
    scorer: Any,
    echo: Any,
    name: str,
    y_encoded: np.ndarray,
    predictions: np.ndarray,
    all_weights: np.ndarray,
    may_fail: bool = True,
) -> WeightedScore:
    """Where a score is undefined on some rows, it is NaN."""
    y = echo.truth(y_encoded)

    def score(weights: np.ndarray) -> float:
        rows = np.flatnonzero(weights > 0)
        model, shown, truth, weights = echo, predictions[rows], y[rows], weights[rows]
        if isinstance(echo, _Classes) and y_encoded.shape[1] > 2:
            is_present = y_encoded[rows].sum(axis=0) > 0
            if name.startswith(("roc_auc", "average_precision")):
                model = _Classes(echo.labels, np.flatnonzero(is_present))
            elif name.startswith(("neg_", "top_k", "d2_")):
                # These learn the classes from y, so each absent one gets a row of no weight.
                absent = np.eye(len(is_present))[~is_present]
                shown, truth = np.r_[shown, absent], np.r_[truth, echo.truth(absent)]
                weights = np.pad(weights, (0, len(absent)))
        weighting = {"sample_weight": weights} if np.ptp(weights) else {}
        try:
            with warnings.catch_warnings(action="ignore"):
                value = float(scorer(model, shown, truth, **weighting))
        except ValueError:
            if not may_fail:
                raise
            return np.nan
        return value if np.isfinite(value) else np.nan

    return score
