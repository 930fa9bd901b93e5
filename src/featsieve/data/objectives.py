"""Objectives: all that differs between kinds of target. These are for classes and plain amounts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy import special

from featsieve.data.axes import Outputs
from featsieve.data.order import centred_ranks

if TYPE_CHECKING:
    from torch import Tensor

OUTLYING = 1.0
MOST_OUTLIERS = 10  # More rows than this are a tail, and no slip.

Weights = np.ndarray | None


class Objective(ABC):
    """Predictions are (rows, outputs), and so is y unless the objective says otherwise."""

    task: ClassVar[str]  # Its name in results.
    metric: ClassVar[str]  # The one that is reported by default.
    is_ranked: ClassVar[bool] = True  # Whether `scores` are y's plain ranks.

    @property
    def name(self) -> str:
        """Of `loss`."""
        return "squared error"

    @property
    def unit(self) -> str:
        """Of a reason's points: the share of the baseline's `loss` that is explained."""
        return f"{self.name} explained"

    @property
    def is_least_squares(self) -> bool:
        """Whether `loss` is squared error, for which some steps have a closed form."""
        return type(self).loss is Objective.loss

    @property
    def lightgbm(self) -> dict[str, Any]:
        """LightGBM's settings. With the objective "none", it asks for `derivatives`."""
        return {"objective": "none"}

    @property
    def parts(self) -> list[tuple[Objective, slice]]:
        """Each target's objective, with its columns of y and of the predictions."""
        return [(self, slice(None))]

    def encode(self, data: np.ndarray, n_classes: int) -> Outputs:
        """From `Target.data` to y."""
        return data.reshape(len(data), -1).astype(float)

    @abstractmethod
    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        """From training rows."""

    @abstractmethod
    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        """In nats per row, summed over any leading axes of networks."""

    def inverse_link(self, raw: Outputs) -> Outputs:
        return raw

    def nearest_valid(self, predictions: Outputs) -> Outputs:
        """For a model without a link, such as a straight line."""
        return predictions

    def limits(self, y: Outputs) -> tuple[Any, Any]:
        """Where learners clip y, from their training rows."""
        return -np.inf, np.inf

    def baseline(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        """The best prediction without features."""
        return np.average(y, axis=0, weights=weights)

    def loss(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> np.ndarray:
        """Per row: the loss that decides a selection. For classes, this is the Brier score."""
        return np.square(y - predictions).sum(axis=-1)

    def gradient(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> Outputs:
        """Of `loss`, in what `inverse_link` takes; for least squares, in the predictions."""
        return 2 * (predictions - y)

    def derivatives(self, y: Outputs, weights: np.ndarray) -> Callable[..., Any]:
        """For a loss that LightGBM lacks: from raw outputs to weighted gradients and Hessians."""
        raise NotImplementedError

    def held_at(self, y: Outputs, predictions: Outputs, weights: np.ndarray) -> Objective:
        """Where a row's loss depends on other rows: the objective with those rows held as here."""
        return self

    def scores(self, y: Outputs) -> Outputs:
        """Centred, and shaped like the predictions: what tests of association correlate with."""
        return centred_ranks(y)

    def mean_loss(self, y: Outputs, predictions: Outputs, weights: np.ndarray) -> float:
        return float(np.average(self.loss(y, predictions, weights), weights=weights))


@dataclass(frozen=True)
class Regression(Objective):
    task = "regression"
    metric: ClassVar[str] = "R²"

    @property
    def unit(self) -> str:
        return "R²" if self.is_least_squares else super().unit

    @property
    def lightgbm(self) -> dict[str, Any]:
        return {"objective": "regression"}

    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        limits = self.limits(y)
        clipped = y.clip(*limits)
        centre = self.baseline(clipped, weights)
        scale = self.mean_loss(clipped, centre, weights) ** (0.5 if self.is_least_squares else 1)
        return Link(self, np.zeros(len(centre)), centre, scale or 1.0, limits)

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        return 0.5 * ((raw - scaled_y).square().mean((-2, -1)) + 1e-3).log().sum()

    def limits(self, y: Outputs) -> tuple[float, float]:
        """Without them, one mistyped cell could be the whole loss."""
        share = min(0.01, MOST_OUTLIERS / len(y))
        low, high = np.quantile(y, [share, 1 - share])
        if low == high:
            return super().limits(y)
        return float(low - OUTLYING * (high - low)), float(high + OUTLYING * (high - low))


@dataclass(frozen=True)
class Multiclass(Objective):
    """One output for each class. Models always train on log loss."""

    decides_on_log_loss: bool = False

    task: ClassVar[str] = "multiclass"
    metric: ClassVar[str] = "accuracy"

    @property
    def name(self) -> str:
        return "log loss" if self.decides_on_log_loss else "Brier score"

    @property
    def unit(self) -> str:
        return super().unit if self.decides_on_log_loss else "Brier skill"

    @property
    def is_least_squares(self) -> bool:
        return not self.decides_on_log_loss

    @property
    def lightgbm(self) -> dict[str, Any]:
        return {"objective": self.task}

    def encode(self, data: np.ndarray, n_classes: int) -> Outputs:
        return np.eye(n_classes)[data]

    def learn_link(self, y: Outputs, weights: np.ndarray) -> Link:
        """Training leaves out each class's mean weight, or a model would barely see a light one."""
        labels = _labels(y)
        counts = np.bincount(labels, minlength=max(y.shape[1], 2))
        totals = np.bincount(labels, weights / weights.mean(), len(counts))
        class_weights = np.where(counts > 0, totals / np.maximum(counts, 1), 1)
        shares = (counts / counts.sum()).clip(1e-4, 1 - 1e-4)
        start, offset = (self._link(one).astype(np.float32) for one in (shares, class_weights))
        return ClassLink(self, start, offset, class_weights=class_weights)

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        return -(raw.log_softmax(-1) * scaled_y).sum() / raw.shape[-2]

    def inverse_link(self, raw: Outputs) -> Outputs:
        return special.softmax(raw, axis=-1)

    def nearest_valid(self, predictions: Outputs) -> Outputs:
        shares = predictions.clip(1e-6, 1 - 1e-6)
        return shares / shares.sum(axis=1, keepdims=True)

    def loss(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> np.ndarray:
        if self.is_least_squares:
            return super().loss(y, predictions)
        return -np.log(self._chance_of_label(y, predictions).clip(1e-7))

    def gradient(self, y: Outputs, predictions: Outputs, weights: Weights = None) -> Outputs:
        return (2 if self.is_least_squares else 1) * (predictions - y)

    def _chance_of_label(self, y: Outputs, predictions: Outputs) -> np.ndarray:
        return (y * predictions).sum(axis=-1)

    def _link(self, shares: np.ndarray) -> np.ndarray:
        return np.log(shares)


class Binary(Multiclass):
    """One output, for the second class."""

    task, metric = "binary", "AUC"

    def encode(self, data: np.ndarray, n_classes: int) -> Outputs:
        return data[:, None].astype(float)

    def training_loss(self, raw: Tensor, scaled_y: Tensor) -> Tensor:
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(raw, scaled_y, reduction="sum") / raw.shape[-2]

    def inverse_link(self, raw: Outputs) -> Outputs:
        return special.expit(raw)

    def nearest_valid(self, predictions: Outputs) -> Outputs:
        return predictions.clip(1e-6, 1 - 1e-6)

    def _chance_of_label(self, y: Outputs, predictions: Outputs) -> np.ndarray:
        return np.where(y > 0.5, predictions, 1 - predictions)[..., 0]

    def _link(self, shares: np.ndarray) -> np.ndarray:
        return np.diff(np.log(shares))


@dataclass(frozen=True, eq=False)
class Link:
    """How a model's raw outputs stand for the target, as learned from its training rows."""

    objective: Objective
    start: np.ndarray  # The raw output of a model that has learned nothing.
    offset: np.ndarray
    scale: float = 1.0
    limits: tuple[float, float] = (-np.inf, np.inf)
    dispersion: float = 1.0  # The variance of the trees' gradients, in units of their Hessians.

    def scaled(self, y: Outputs) -> Outputs:
        """What a network is trained on."""
        return ((y.clip(*self.limits) - self.offset) / self.scale).astype(np.float32)

    def label(self, y: Outputs) -> np.ndarray:
        """What LightGBM is trained on."""
        return self.scaled(y)[:, 0].copy()

    def training_weights(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        return weights

    def noise(self, label: np.ndarray, raw: np.ndarray) -> float:
        """The dispersion that is left once the trees give these raw outputs."""
        is_plain = self.objective.lightgbm["objective"] == "regression"
        return float(np.var(label - raw)) if is_plain else self.dispersion

    def predictions(self, raw: Outputs) -> Outputs:
        precise = raw.astype(np.result_type(raw, self.offset), copy=False)
        return self.objective.inverse_link(precise * self.scale + self.offset)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassLink(Link):
    class_weights: np.ndarray

    def scaled(self, y: Outputs) -> Outputs:
        return y.astype(np.float32)

    def label(self, y: Outputs) -> np.ndarray:
        return _labels(y)

    def training_weights(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        return weights / self.class_weights[_labels(y)]


def _labels(y: Outputs) -> np.ndarray:
    return y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0].astype(int)
