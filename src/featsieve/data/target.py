"""The target, and whether it holds classes or amounts."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from featsieve.data.column_types import type_column

Task = Literal["binary", "multiclass", "regression"]
TASK_CHOICES = ("auto", "classification", "binary", "multiclass", "regression")
OUTLYING = 1.0
MOST_OUTLIERS = 10  # More rows than this are a tail, and no slip.
MANY_LOST = 0.05
MAX_CLASSES = 200
MOST_INFERRED_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Target:
    """`values` holds amounts, or each row's position in `classes`."""

    name: str
    task: Task
    values: np.ndarray
    classes: tuple[Any, ...] = ()

    def take(self, rows: np.ndarray) -> "Target":
        return replace(self, values=self.values[rows])

    @property
    def outputs(self) -> list[str]:
        """A name for each column of `matrix`."""
        shown = self.classes[1:] if self.task == "binary" else self.classes
        return [f"P({label})" for label in shown] or [self.name]

    def class_sizes(self) -> tuple[tuple[str, int], ...]:
        sizes = np.bincount(self.values, minlength=len(self.classes)) if self.classes else ()
        return tuple(zip(map(str, self.classes), map(int, sizes), strict=True))

    def matrix(self) -> np.ndarray:
        """(rows, outputs): the amount, the second of two classes, or one column per class."""
        if self.task == "multiclass":
            return np.eye(len(self.classes))[self.values]
        return self.values[:, None].astype(float)


def outlier_limits(task: Task, training: np.ndarray) -> tuple[float, float]:
    """Where learners clip amounts, or else one mistyped cell could be the whole loss."""
    if task != "regression":
        return -np.inf, np.inf
    share = min(0.01, MOST_OUTLIERS / len(training))
    low, high = np.quantile(training, [share, 1 - share])
    if low == high:
        return -np.inf, np.inf
    return float(low - OUTLYING * (high - low)), float(high + OUTLYING * (high - low))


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
    if task not in TASK_CHOICES:
        raise ValueError(f"task is {task!r}, but must be one of {', '.join(TASK_CHOICES)}.")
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
        return Target(name, "regression", column.values)
    if len(distinct) > min(MAX_CLASSES, max(len(y) // 2, 2)):
        raise ValueError(
            f"The target `{name}` has {len(distinct):,} classes in {len(y):,} rows; at most "
            f"{MAX_CLASSES} are supported, with two rows each on average. Merge rare classes or, "
            "if these are amounts, write them as plain numbers and use regression."
        )
    if task == "binary" and len(distinct) > 2:
        raise ValueError(f"task is 'binary', but the target `{name}` has {len(distinct)} classes.")
    classes = tuple(y.iloc[first].tolist())
    return Target(name, "binary" if len(classes) == 2 else "multiclass", codes, classes)


def _are_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Two values, or consecutive whole numbers without the thin tail that counts have."""
    if len(distinct) == 2:
        return True
    consecutive = distinct[0] % 1 == 0 and (np.diff(distinct) == 1).all()
    well_filled = len(distinct) <= 4 or counts.min() >= max(5, 0.05 * counts.mean())
    return bool(consecutive and well_filled and len(distinct) <= MOST_INFERRED_CLASSES)
