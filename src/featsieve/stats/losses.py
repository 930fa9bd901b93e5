"""Losses, row by row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from featsieve.data.target import Objective

RowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From predictions (..., rows, outputs) and those rows' numbers to losses (..., rows)."""


class Scorable(NamedTuple):
    """The target and the predictions as the usual metrics want them."""

    objective: Objective
    y_encoded: np.ndarray
    predictions: np.ndarray


@dataclass(frozen=True)
class Loss:
    name: str
    of: RowLoss
    scorable: Scorable | None = None
    is_for_amounts: bool = False


def row_loss(objective: Objective, y_encoded: np.ndarray) -> RowLoss:
    return lambda predictions, rows: objective.loss(y_encoded[rows], predictions)


def mean_squared_error(y_encoded: np.ndarray) -> RowLoss:
    return lambda predictions, rows: np.square(predictions - y_encoded[rows]).mean(axis=-1)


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

    def loss(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        wanted, tiny = y_encoded[rows], np.finfo(predictions.dtype).eps
        if exclusive and y_encoded.shape[1] > 1:
            return -np.einsum("...rk,rk->...r", log_probabilities(predictions, logits), wanted)
        if logits:
            return (np.logaddexp(0, predictions) - wanted * predictions).mean(axis=-1)
        clipped = predictions.clip(tiny, 1 - tiny)
        return -(wanted * np.log(clipped) + (1 - wanted) * np.log1p(-clipped)).mean(axis=-1)

    return loss
