"""Training a clone of the user's scikit-learn-style estimator, and reading its predictions."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from torch import nn

from featsieve.adapters.model import Model, SideBySide
from featsieve.adapters.wrapping import FunctionModel
from featsieve.data.amounts import Tweedie
from featsieve.data.dataset import Dataset
from featsieve.data.rows import Fold, assign_folds, codes
from featsieve.data.target import Target
from featsieve.data.user_columns import Restore
from featsieve.learners.fit_arguments import (
    comes_from,
    final_estimator,
    fit_arguments,
    fresh_clone,
    is_ranker,
)
from featsieve.learners.modules import own_generator
from featsieve.stats.calibration import as_amounts, as_log_hazards

VALIDATION_SHARE = 5
LOWEST_RATE = 0.01  # Of the mean: what stands in for a prediction that a deviance cannot take.


def inner_split(dataset: Dataset, rows: np.ndarray, rng: np.random.Generator) -> Fold:
    """A fifth of a fold's training rows, for stopping and ranking: the latest, or whole blocks."""
    if dataset.rows.time is not None:
        is_held = np.arange(len(rows)) >= len(rows) - max(1, len(rows) // VALIDATION_SHARE)
    else:
        units = codes(dataset.rows.units[rows])
        is_held = assign_folds(units, dataset.target.values[rows], VALIDATION_SHARE, rng) == 1
    return Fold(rows[~is_held], rows[is_held]) if is_held.any() else Fold(rows, rows)


def is_scikit_learn(estimator: Any) -> bool:
    if isinstance(estimator, nn.Module):
        raise ValueError(
            "estimator is a module, but each set of features needs a fresh one. Pass a function, "
            "as in estimator=lambda n_features: MyNetwork(n_features)."
        )
    is_instance = hasattr(estimator, "fit") and not isinstance(estimator, type)
    if not (is_instance or (callable(estimator) and not hasattr(estimator, "fit"))):
        raise ValueError(
            f"estimator is {estimator!r}, but should be an unfitted estimator, such as "
            "RandomForestClassifier(), or a function from the number of features to a module."
        )
    return is_instance


def fit_estimator(
    estimator: Any, values: np.ndarray, restore: Restore, dataset: Dataset, split: Fold
) -> Model:
    """A clone trained on `split.train`, as a model of `values` with the objective's predictions.

    `restore` turns rows of `values` into the estimator's input. `split.test` is for early stopping,
    and to give a scale to scores that have none. The estimator gets the user's own labels if it
    takes them; else classes as 0, 1, 2, or one of several targets at a time.
    """
    target = dataset.target
    if target.classes and not np.ptp(target.values[split.train]):
        return FunctionModel(lambda x: np.tile(dataset.baseline(split), (len(x), 1)))
    fit = partial(_fit, estimator, values, restore, dataset, split)
    try:
        return fit(target)
    except Exception as error:
        if not (target.classes or target.parts):
            raise
        try:
            if target.parts:
                again = partial(fit_estimator, estimator, values, restore, split=split)
                return SideBySide([again(one) for one in dataset.by_target])
            present = np.unique(target.values[split.train])
            labels = np.full(len(target.classes), -1)
            labels[present] = np.arange(len(present))
            return fit(replace(target, classes=tuple(labels.tolist())))
        except Exception as later:
            raise later if target.parts else error from None


def _fit(
    estimator: Any,
    values: np.ndarray,
    restore: Restore,
    dataset: Dataset,
    split: Fold,
    target: Target,
) -> Model:
    fresh = fresh_clone(estimator, dataset.seed % 2**31)
    final = final_estimator(fresh)[1]
    is_skorch = comes_from(final, "skorch")

    def inputs(x: np.ndarray) -> Any:
        return _in_single_precision(restore(x)) if is_skorch else restore(x)

    train, held = split.train, split.test
    if target.classes:  # Boosters refuse to validate on a class that they have not seen.
        held = held[np.isin(target.values[held], target.values[train])]
    if is_ranker(final) and (groups := dataset.rows.groups) is not None:
        train, held = (rows[np.argsort(groups[rows], kind="stable")] for rows in (train, held))
    y, X = _labels(final, target), inputs(values[train])
    arguments = fit_arguments(
        fresh, dataset.rows, Fold(train, held), X, y, lambda: inputs(values[held])
    )
    with own_generator(dataset.seed % 2**31) if is_skorch else nullcontext():
        fresh.fit(X, y[train], **arguments)

    def predict(x: np.ndarray) -> np.ndarray:
        with own_generator(0) if is_skorch else nullcontext():  # Its data loader draws a seed.
            return _predictions(fresh, inputs(x), target, len(x))

    finish = _finisher(final, dataset, Fold(train, held), lambda: predict(values[held]))
    model = FunctionModel(lambda x: finish(predict(x)))
    predict(values[train[:2]])  # One that cannot predict such a target fails here.
    return model


def _in_single_precision(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return X.astype(dict.fromkeys(X.select_dtypes(float), np.float32))
    return X.astype(np.float32) if getattr(X, "dtype", None) == np.float64 else X


def _labels(final: Any, target: Target) -> np.ndarray:
    y = target.as_given()
    if target.is_survival and getattr(final, "objective", None) == "survival:cox":  # XGBoost's.
        return np.where(y["event"], 1, -1) * np.maximum(y["time"], np.finfo(np.float32).tiny)
    if not comes_from(final, "skorch"):
        return y
    if "Binary" in type(final).__name__:
        return y.astype(np.float32)
    is_amount = not (target.classes or target.is_survival)
    return y.astype(np.float32).reshape(len(y), -1) if is_amount else y


def _predictions(fitted: Any, X: Any, target: Target, n_rows: int) -> np.ndarray:
    if target.classes:
        return _for_classes(_class_shares(fitted, X), getattr(fitted, "classes_", None), target)
    if not any(part.classes for part in target.parts):
        return np.reshape(fitted.predict(X), (n_rows, len(target.output_names))).astype(float)
    shares = fitted.predict_proba(X)
    if isinstance(shares, list):
        each = zip(shares, fitted.classes_, target.parts, strict=True)
        return np.hstack([_for_classes(*one) for one in each])
    if not all(part.classes == (0, 1) for part in target.parts):
        raise ValueError("One column for each target needs labels of 0 and 1.")
    return np.reshape(shares, (n_rows, len(target.parts)))


def _class_shares(classifier: Any, X: Any) -> np.ndarray:
    """In the order of its `classes_`."""
    if hasattr(classifier, "predict_proba"):
        return np.asarray(classifier.predict_proba(X))
    if not hasattr(classifier, "decision_function"):
        return 1.0 * (np.reshape(classifier.predict(X), (-1, 1)) == classifier.classes_)
    margins = classifier.decision_function(X)
    return special.softmax(np.c_[-margins, margins] if margins.ndim == 1 else 2 * margins, axis=1)


def _for_classes(shares: np.ndarray, labels: Any, target: Target) -> np.ndarray:
    """In our order, with no chance for a class that the estimator has not seen."""
    if labels is None or len(labels) != shares.shape[1]:  # A network has an output for each.
        labels = sorted(target.classes)
    ordered = np.zeros((len(shares), len(target.classes)))
    ordered[:, [target.classes.index(label) for label in np.asarray(labels).tolist()]] = shares
    return ordered[:, 1:] if target.is_binary else ordered


def _finisher(
    final: Any, dataset: Dataset, split: Fold, predict_held: Callable[[], np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """From the estimator's output to the objective's predictions."""
    y, weights = dataset.y_encoded, dataset.rows.weights
    if dataset.target.is_survival or is_ranker(final):
        calibrate = as_log_hazards if dataset.target.is_survival else as_amounts
        return calibrate(predict_held(), y[split.test], weights[split.test])
    lowest, baseline = np.full(y.shape[1], -np.inf), dataset.baseline(split)
    for objective, at in dataset.objective.parts:
        if isinstance(objective, Tweedie):
            amounts = y[split.train, at]
            lowest[at] = np.minimum(
                LOWEST_RATE * baseline[at], amounts[amounts > 0].min(initial=np.inf)
            )
    return partial(np.maximum, lowest)
