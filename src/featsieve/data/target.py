"""The target, and its objective: all that differs between classes and amounts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from scipy import special

from featsieve.data.axes import Outputs, RowIndex
from featsieve.data.conversion import type_column
from featsieve.data.names import require_choice
from featsieve.data.order import ranks

if TYPE_CHECKING:
    from torch import Tensor

Task = Literal["binary", "multiclass", "regression"]
TASK_CHOICES = ("auto", "classification", "binary", "multiclass", "regression")
OUTLYING = 1.0
MOST_OUTLIERS = 10  # More rows than this are a tail, and no slip.
MANY_LOST = 0.05
MAX_CLASSES = 200
MOST_INFERRED_CLASSES = 50


class Objective(ABC):
    """All that depends on the kind of target. Both y and predictions are (rows, outputs)."""

    task: ClassVar[Task]  # Its name in results.
    lightgbm: ClassVar[str]  # LightGBM's objective.
    metric: ClassVar[str]  # The one that is reported by default.
    unit: ClassVar[str]  # Of a reason's points: the share of the baseline's `loss` explained.

    @abstractmethod
    def encode(self, values: np.ndarray, n_classes: int) -> Outputs:
        """From `Target.values` to what a perfect model would predict."""

    @abstractmethod
    def learn_link(self, y: Outputs, weights: np.ndarray) -> "Link":
        """From training rows."""

    @abstractmethod
    def training_loss(self, raw: "Tensor", scaled_y: "Tensor") -> "Tensor":
        """In nats per row, summed over any leading axis of networks."""

    def inverse_link(self, raw: Outputs) -> Outputs:
        return raw

    def nearest_valid(self, predictions: Outputs) -> Outputs:
        """For a model without a link, such as a straight line."""
        return predictions

    def limits(self, y: Outputs) -> tuple[float, float]:
        """Where learners clip y, from their training rows."""
        return -np.inf, np.inf

    def baseline(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        """The best prediction without features."""
        return np.average(y, axis=0, weights=weights)

    def loss(self, y: Outputs, predictions: Outputs) -> np.ndarray:
        """Per row: the loss that decides a selection. For classes, it is the Brier score."""
        return np.square(y - predictions).sum(axis=-1)


class Regression(Objective):
    task, lightgbm, metric, unit = "regression", "regression", "R²", "R²"

    def encode(self, values: np.ndarray, n_classes: int) -> Outputs:
        return values.reshape(len(values), -1).astype(float)

    def learn_link(self, y: Outputs, weights: np.ndarray) -> "Link":
        limits = self.limits(y)
        clipped = y.clip(*limits)
        centre = self.baseline(clipped, weights)
        scale = float(np.average(self.loss(clipped, centre), weights=weights) ** 0.5) or 1.0
        return Link(self, np.zeros(len(centre)), centre, scale, limits)

    def training_loss(self, raw: "Tensor", scaled_y: "Tensor") -> "Tensor":
        return 0.5 * ((raw - scaled_y).square().mean((-2, -1)) + 1e-3).log().sum()

    def limits(self, y: Outputs) -> tuple[float, float]:
        """Without them, one mistyped cell could be the whole loss."""
        share = min(0.01, MOST_OUTLIERS / len(y))
        low, high = np.quantile(y, [share, 1 - share])
        if low == high:
            return super().limits(y)
        return float(low - OUTLYING * (high - low)), float(high + OUTLYING * (high - low))


class Multiclass(Objective):
    """One output for each class."""

    task: ClassVar[Task] = "multiclass"
    lightgbm, metric, unit = "multiclass", "accuracy", "Brier skill"

    def encode(self, values: np.ndarray, n_classes: int) -> Outputs:
        return np.eye(n_classes)[values]

    def learn_link(self, y: Outputs, weights: np.ndarray) -> "Link":
        """Training leaves out each class's mean weight, or a model would barely see a light one."""
        labels = _labels(y)
        counts = np.bincount(labels, minlength=max(y.shape[1], 2))
        totals = np.bincount(labels, weights / weights.mean(), len(counts))
        class_weights = np.where(counts > 0, totals / np.maximum(counts, 1), 1)
        shares = (counts / counts.sum()).clip(1e-4, 1 - 1e-4)
        start, offset = (self._link(one).astype(np.float32) for one in (shares, class_weights))
        return Link(self, start, offset, class_weights=class_weights)

    def training_loss(self, raw: "Tensor", scaled_y: "Tensor") -> "Tensor":
        return -(raw.log_softmax(-1) * scaled_y).sum() / raw.shape[-2]

    def inverse_link(self, raw: Outputs) -> Outputs:
        return special.softmax(raw, axis=-1)

    def nearest_valid(self, predictions: Outputs) -> Outputs:
        shares = predictions.clip(1e-6, 1 - 1e-6)
        return shares / shares.sum(axis=1, keepdims=True)

    def _link(self, shares: np.ndarray) -> np.ndarray:
        return np.log(shares)


class Binary(Multiclass):
    """One output, for the second class."""

    task, lightgbm, metric = "binary", "binary", "AUC"

    def encode(self, values: np.ndarray, n_classes: int) -> Outputs:
        return values[:, None].astype(float)

    def training_loss(self, raw: "Tensor", scaled_y: "Tensor") -> "Tensor":
        from torch.nn.functional import binary_cross_entropy_with_logits

        return binary_cross_entropy_with_logits(raw, scaled_y, reduction="sum") / raw.shape[-2]

    def inverse_link(self, raw: Outputs) -> Outputs:
        return special.expit(raw)

    def nearest_valid(self, predictions: Outputs) -> Outputs:
        return predictions.clip(1e-6, 1 - 1e-6)

    def _link(self, shares: np.ndarray) -> np.ndarray:
        return np.diff(np.log(shares))


# By the name that a saved result holds.
OBJECTIVES: dict[str, Objective] = {o.task: o for o in (Regression(), Binary(), Multiclass())}


@dataclass(frozen=True, eq=False)
class Link:
    """How a model's raw outputs stand for the target, as learned from its training rows."""

    objective: Objective
    start: np.ndarray  # The raw output of a model that has learned nothing.
    offset: np.ndarray
    scale: float = 1.0
    limits: tuple[float, float] = (-np.inf, np.inf)
    class_weights: np.ndarray | None = None

    def scaled(self, y: Outputs) -> Outputs:
        """What the model is trained on."""
        if self.class_weights is None:
            y = (y.clip(*self.limits) - self.offset) / self.scale
        return y.astype(np.float32)

    def training_weights(self, y: Outputs, weights: np.ndarray) -> np.ndarray:
        return weights if self.class_weights is None else weights / self.class_weights[_labels(y)]

    def predictions(self, raw: Outputs) -> Outputs:
        precise = raw.astype(np.result_type(raw, self.offset), copy=False)
        return self.objective.inverse_link(precise * self.scale + self.offset)


def _labels(y: Outputs) -> np.ndarray:
    return y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0].astype(int)


@dataclass(frozen=True, eq=False)
class Target:
    """`values` holds amounts, or each row's position in `classes`."""

    name: str
    objective: Objective
    values: np.ndarray
    classes: tuple[Any, ...] = ()

    def take(self, rows: RowIndex) -> "Target":
        return replace(self, values=self.values[rows])

    def encoded(self) -> Outputs:
        return self.objective.encode(self.values, len(self.classes))

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def is_ordered(self) -> bool:
        """Whether a correlation with `values` has a sign."""
        return len(self.classes) <= 2

    @property
    def output_names(self) -> list[str]:
        shown = self.classes[1:] if self.is_binary else self.classes
        return [f"P({label})" for label in shown] or [self.name]

    def strata(self, n_bins: int) -> np.ndarray:
        """Each row's class, or else its bin among so many equally filled ones."""
        if self.classes:
            return self.values
        return (ranks(self.values[:, None])[:, 0] * n_bins // len(self.values)).astype(int)

    def class_sizes(self) -> tuple[tuple[str, int], ...]:
        sizes = np.bincount(self.values, minlength=len(self.classes)) if self.classes else ()
        return tuple(zip(map(str, self.classes), map(int, sizes), strict=True))


def is_known(y: pd.Series) -> np.ndarray:
    return ~np.isnan(type_column(y, "the target").values)


def lost_rows_warning(y: pd.Series, known: np.ndarray, words: str | None) -> tuple[str, ...]:
    """`words` are those that the file had in the gaps, where that is known."""
    if (~known).sum() <= MANY_LOST * len(known):
        return ()
    words = words or " and ".join(map(repr, y[~known].dropna().unique()[:3].tolist()))
    cause = (
        f"as {words} counts as missing"
        if words
        else "perhaps as a word such as None was read as missing"
    )
    return (
        f"Left out {(~known).sum():,} of {len(y):,} rows for want of a target, {cause}. If that is "
        "a class, make the target a category (--type COLUMN=category); if it means 0, write 0.",
    )


def as_target(y: pd.Series, task: str) -> Target:
    """Type a target that has no missing values."""
    require_choice("task", task, TASK_CHOICES)
    name = "y" if y.name in (None, "") else str(y.name)
    column = type_column(y, name, may_be_codes=task != "regression")
    distinct, first, codes, counts = np.unique(
        column.values, return_index=True, return_inverse=True, return_counts=True
    )
    if len(distinct) == 1:
        raise ValueError(
            f"The target `{name}` is constant: every row has the one class or value "
            f"{y.iloc[0]}. There is nothing to predict; choose another target."
        )
    is_text = column.levels is not None
    if task == "regression" and is_text:
        words = y[pd.to_numeric(y.astype(object), errors="coerce").isna()]
        raise ValueError(
            f"Regression needs numbers, but the target `{name}` holds {words.iloc[0]!r}."
        )
    if task == "regression" or (task == "auto" and not (is_text or _are_codes(distinct, counts))):
        return Target(name, Regression(), column.values)
    if len(distinct) > min(MAX_CLASSES, max(len(y) // 2, 2)):
        raise ValueError(
            f"The target `{name}` has {len(distinct):,} classes in {len(y):,} rows; at most "
            f"{MAX_CLASSES} are supported, with two rows each on average. Merge rare classes or, "
            "if these are amounts, write them as plain numbers and use regression."
        )
    if task == "binary" and len(distinct) > 2:
        raise ValueError(f"task is 'binary', but the target `{name}` has {len(distinct)} classes.")
    classes = tuple(y.iloc[first].tolist())
    return Target(name, Binary() if len(classes) == 2 else Multiclass(), codes, classes)


def _are_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Two values, or consecutive whole numbers without the thin tail that counts have."""
    if len(distinct) == 2:
        return True
    consecutive = distinct[0] % 1 == 0 and (np.diff(distinct) == 1).all()
    well_filled = len(distinct) <= 4 or counts.min() >= max(5, 0.05 * counts.mean())
    return bool(consecutive and well_filled and len(distinct) <= MOST_INFERRED_CLASSES)
