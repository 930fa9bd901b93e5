"""The user's y, checked and typed: classes, amounts, survival times, or several targets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.amounts import AbsoluteError, Quantile, Tweedie
from featsieve.data.axes import Outputs, RowIndex
from featsieve.data.conversion import as_array, as_pandas, as_series, type_column
from featsieve.data.names import (
    counted,
    fold_name,
    listed,
    require_choice,
    require_distinct,
)
from featsieve.data.objectives import Binary, Multiclass, Objective, Regression
from featsieve.data.order import ranks
from featsieve.data.several import SeveralTargets
from featsieve.data.survival import Cox

TASK_CHOICES = ("auto", "classification", "binary", "multiclass", "regression", "survival")
DEVIANCES = ("poisson", "gamma", "tweedie")
AMOUNT_LOSSES = ("squared_error", "absolute_error", "quantile", *DEVIANCES)
LOSS_CHOICES = ("auto", "log_loss", *AMOUNT_LOSSES)
MANY_LOST = 0.05
MAX_CLASSES = 200
MAX_TARGETS = 200
MOST_KINDS_OF_EVENT = 12
MOST_INFERRED_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Target:
    """`data` holds amounts, each row's position in `classes`, or (time, event).

    Several targets are `parts`, and then `data` has no columns. Of two classes, the second is the
    positive one.
    """

    name: str
    objective: Objective
    data: np.ndarray
    classes: tuple[Any, ...] = ()
    parts: tuple[Target, ...] = ()

    def take(self, rows: RowIndex) -> Target:
        return replace(self, data=self.data[rows], parts=tuple(p.take(rows) for p in self.parts))

    def encoded(self) -> Outputs:
        if self.parts:
            return np.hstack([part.encoded() for part in self.parts])
        return self.objective.encode(self.data, len(self.classes))

    @cached_property
    def values(self) -> np.ndarray:
        """One number for each row, to order and stratify by."""
        if self.parts:  # Unlike weights keep unlike rows apart.
            places = ranks(np.column_stack([part.values for part in self.parts]).astype(float))
            return (places * np.sqrt(np.arange(100, 100 + len(self.parts)))).sum(axis=1)
        return self.objective.scores(self.data)[:, 0] if self.is_survival else self.data

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def is_survival(self) -> bool:
        return isinstance(self.objective, Cox)

    @property
    def is_ordered(self) -> bool:
        """Whether a correlation with `values` has a sign."""
        return len(self.classes) <= 2 and not self.parts

    @property
    def output_names(self) -> list[str]:
        if self.parts:
            return [
                name.replace("P(", f"P({part.name} = ", 1) if part.classes else name
                for part in self.parts
                for name in part.output_names
            ]
        shown = self.classes[1:] if self.is_binary else self.classes
        plain = "log hazard ratio" if self.is_survival else self.name
        return [f"P({label})" for label in shown] or [plain]

    @property
    def kinds(self) -> np.ndarray | None:
        """Each row's kind, where one kind may be rare: its class, an event, or a claim."""
        if self.is_survival:
            return self.data[:, 1].astype(int)
        if isinstance(self.objective, Tweedie):
            return (self.data > 0).astype(int)
        return self.data if self.classes else None

    def strata(self, n_bins: int) -> np.ndarray:
        """Each row's class, or else its bin among so many equally filled ones."""
        if self.classes:
            return self.values
        return (ranks(self.values[:, None])[:, 0] * n_bins // len(self.values)).astype(int)

    def class_sizes(self) -> tuple[tuple[str, int], ...]:
        names = ("censored", "events") if self.is_survival else tuple(map(str, self.classes))
        return tuple((name, int(np.sum(self.kinds == kind))) for kind, name in enumerate(names))

    def as_given(self) -> np.ndarray:
        """In the user's labels, and for survival as scikit-survival has it."""
        if self.parts:
            return np.column_stack([part.as_given() for part in self.parts])
        return decoded(self.data, self.classes)


def decoded(data: np.ndarray, classes: tuple[Any, ...]) -> np.ndarray:
    if data.ndim == 1:
        return pd.Series(classes).to_numpy()[data] if classes else data
    survival = np.empty(len(data), dtype=[("event", bool), ("time", float)])
    survival["time"], survival["event"] = data.T
    return survival


@dataclass(frozen=True)
class TargetOptions:
    """What the user said about the target."""

    task: str = "auto"
    loss: Any = "auto"
    power: float = 1.5
    quantile: float = 0.5
    pos_label: Any = None

    def checked(self, y: Any, has_exposure: bool) -> TargetOptions:
        """With what the form of y and an exposure imply."""
        require_choice("task", self.task, TASK_CHOICES)
        require_choice("loss", self.loss, LOSS_CHOICES)
        task = "survival" if _is_structured(y) and self.task == "auto" else self.task
        loss = "poisson" if has_exposure and self.loss == "auto" else self.loss
        if _is_structured(y) and task != "survival":
            raise ValueError(
                f"y holds events and times, which do not suit {task}. Use a survival estimator or "
                "none, and leave task out."
            )
        if task == "survival" and loss != "auto":
            raise ValueError(
                "Survival has Cox's loss, and no exposure. Leave loss and exposure out."
            )
        if has_exposure and loss not in DEVIANCES:
            raise ValueError(f"exposure needs one of the losses {listed(DEVIANCES)}, not {loss!r}.")
        unsuited = ["log_loss"] if task == "regression" else AMOUNT_LOSSES[1:]
        if task != "auto" and loss in unsuited:
            raise ValueError(f"loss is {loss!r}, which does not suit {task}. Change one of them.")
        for name, default, owner in (("power", 1.5, "tweedie"), ("quantile", 0.5, "quantile")):
            if getattr(self, name) != default and loss != owner:
                raise ValueError(f"{name} only applies with loss={owner!r}. Add that loss.")
        if not (isinstance(self.power, Real) and 1 <= self.power <= 2):
            raise ValueError(f"power is {self.power!r}, but must be from 1 (Poisson) to 2 (gamma).")
        if not (isinstance(self.quantile, Real) and 0 < self.quantile < 1):
            raise ValueError(f"quantile is {self.quantile!r}, but must be between 0 and 1.")
        return replace(self, task=task, loss=loss)

    @property
    def for_amounts(self) -> Regression:
        if self.loss in DEVIANCES:
            return Tweedie({"poisson": 1.0, "gamma": 2.0}.get(self.loss, float(self.power)))
        others = {"absolute_error": AbsoluteError(), "quantile": Quantile(float(self.quantile))}
        return others.get(self.loss, Regression())


def _is_structured(y: Any) -> bool:
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def target_columns(y: Any, n_rows: int) -> list[pd.Series]:
    """One named series for each column of y. Survival comes as (time, event)."""
    if _is_structured(y):
        if len(y.dtype.names) != 2:
            raise ValueError(f"y has the fields {listed(y.dtype.names)}; give an event and a time.")
        event, time = y.dtype.names[:: -1 if y.dtype[1].kind == "b" else 1]
        named = [(time, y[time]), (event, y[event])]
    elif isinstance(y, Mapping):
        named = list(y.items())
    elif (frame := as_pandas(y)) is not None:
        named = [(f"y{n}" if isinstance(n, int) else n, column) for n, column in frame.items()]
    elif max((y.shape if hasattr(y, "shape") else as_array(y).shape)[1:], default=1) > 1:
        block = y.toarray() if sparse.issparse(y) else as_array(y)
        named = [(f"y{n}", column) for n, column in enumerate(block.reshape(len(block), -1).T)]
    else:
        series = as_series(y, "y", n_rows)
        return [series.rename("y" if series.name in (None, "") else str(series.name))]
    if not 0 < len(named) <= MAX_TARGETS:
        raise ValueError(f"y has {len(named):,} columns, but needs from 1 to {MAX_TARGETS}.")
    require_distinct([str(name) for name, _ in named])
    return [as_series(column, "y", n_rows).rename(str(name)) for name, column in named]


def is_known(y: pd.Series) -> np.ndarray:
    return ~np.isnan(type_column(y, "the target").values)


def lost_rows_warning(y: pd.Series, known: np.ndarray, words: str | None) -> tuple[str, ...]:
    """`words` are those that the file had in the gaps, where that is known."""
    if (~known).sum() <= MANY_LOST * len(known):
        return ()
    words = words or " and ".join(map(repr, y[~is_known(y)].dropna().unique()[:3].tolist()))
    cause = (
        f"as {words} counts as missing"
        if words
        else "perhaps as a word such as None was read as missing"
    )
    return (
        f"Left out {(~known).sum():,} of {len(y):,} rows for want of a target, {cause}. If that is "
        "a class, make the target a category (--type COLUMN=category); if it means 0, write 0.",
    )


def as_target(
    columns: list[pd.Series], options: TargetOptions, weights: np.ndarray, exposure: Any = None
) -> Target:
    """Type columns that have no missing values. With an exposure, amounts become rates."""
    if options.task == "survival":
        return _survival_target(columns, options.pos_label)
    parts = [_one_target(column, options, len(columns) > 1) for column in columns]
    if exposure is not None:
        parts = [
            part if part.classes else replace(part, data=part.data / exposure) for part in parts
        ]
    if options.pos_label is not None and not any(
        part.is_binary and _is_label(part.classes[1], options.pos_label) for part in parts
    ):
        has = f"has {listed(parts[0].classes)}" if parts[0].classes else "is an amount"
        raise ValueError(
            f"pos_label is {options.pos_label!r}, but must be one of a target's two classes; "
            f"`{parts[0].name}` {has}."
        )
    if len(parts) == 1:
        return parts[0]
    encoded = [part.encoded() for part in parts]
    objective = SeveralTargets(
        tuple(part.objective for part in parts), tuple(one.shape[1] for one in encoded)
    ).in_units_of(np.hstack(encoded), weights)
    name = listed([part.name for part in parts], 3).replace("`", "")
    return Target(name, objective, np.empty((len(weights), 0)), parts=tuple(parts))


def _one_target(y: pd.Series, options: TargetOptions, is_one_of_several: bool) -> Target:
    name, task = str(y.name), options.task
    # Beside other targets, a loss applies only to those that it can suit.
    is_label = is_one_of_several and (type_column(y, name).levels or y.dtype.kind == "b")
    if task == "auto" and options.loss in AMOUNT_LOSSES and not is_label:
        task = "regression"
    if task == "auto" and options.loss == "log_loss" and not is_one_of_several:
        task = "classification"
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
    if task == "regression" or (task == "auto" and not (is_text or _are_codes(distinct, counts))):
        return Target(name, options.for_amounts, _amounts(y, options.for_amounts))
    if len(distinct) > min(MAX_CLASSES, max(len(y) // 2, 2)):
        raise ValueError(
            f"The target `{name}` has {len(distinct):,} classes in {len(y):,} rows; at most "
            f"{MAX_CLASSES} are supported, with two rows each on average. Merge rare classes or, "
            "if these are amounts, write them as plain numbers and use regression."
        )
    if task == "binary" and len(distinct) > 2:
        raise ValueError(f"task is 'binary', but the target `{name}` has {len(distinct)} classes.")
    classes = y.iloc[first].tolist()
    order = _class_order(classes, counts, options.pos_label)
    objective = (Binary if len(classes) == 2 else Multiclass)(options.loss == "log_loss")
    return Target(name, objective, np.argsort(order)[codes], tuple(classes[c] for c in order))


def _class_order(classes: list[Any], counts: np.ndarray, pos_label: Any) -> np.ndarray:
    """Sorted. Of two, the positive comes last: as given, the larger number, or the rarer text."""
    is_positive = [pos_label is not None and _is_label(label, pos_label) for label in classes]
    if len(classes) == 2 and any(is_positive):
        return np.argsort(is_positive)
    if all(isinstance(label, Real | np.bool_) for label in classes):
        return np.argsort(classes)
    return np.argsort(-counts, kind="stable") if len(classes) == 2 else np.arange(len(classes))


def _is_label(label: Any, wanted: Any) -> bool:
    """`wanted` may be text from a command line."""
    if isinstance(label, bool):
        return bool(label == wanted) or fold_name(str(wanted)) in (str(label).lower(), f"{label:d}")
    spellings = (str(label), f"{label:g}") if isinstance(label, float) else (str(label),)
    return bool(label == wanted) or str(wanted) in spellings


def _amounts(y: pd.Series, objective: Objective) -> np.ndarray:
    """`y` keeps the numbers of the user's rows as its index."""
    column = type_column(y, str(y.name), may_be_codes=False)
    if column.levels is not None:
        words = y[pd.to_numeric(y.astype(object), errors="coerce").isna()]
        raise ValueError(
            f"Regression needs numbers, but the target `{y.name}` holds {words.iloc[0]!r}."
        )
    if isinstance(objective, Tweedie):
        fix = f"The {objective.name} allows none: correct those rows, or use"
        _refuse(y, column.values < 0, "negative", f"{fix} another loss")
        if objective.power == 2:
            _refuse(y, column.values == 0, "zero", f"{fix} the loss tweedie")
    return column.values


def _refuse(y: pd.Series, is_bad: np.ndarray, fault: str, fix: str) -> None:
    if is_bad.any():
        raise ValueError(
            f"`{y.name}` is {fault} in {counted(int(is_bad.sum()), 'row')}, first in row "
            f"{y.index[is_bad][0] + 1}. {fix}."
        )


def _survival_target(columns: list[pd.Series], pos_label: Any) -> Target:
    """From (time, event). `pos_label` is the value that marks an event."""
    if len(columns) != 2:
        raise ValueError(
            f"Survival needs two columns, (time, event), but y has {len(columns)}. On the command "
            "line, give the time as --target and add --event."
        )
    time, event = columns
    typed = type_column(time, str(time.name), may_be_codes=False)
    if typed.levels is not None or typed.is_date:
        raise ValueError(
            f"`{time.name}` must hold the time from entry to the event or to censoring, as a "
            f"number, but holds {time.iloc[0]!r}. For dates, subtract the date of entry."
        )
    _refuse(time, typed.values < 0, "negative", "Correct or remove those rows")
    flags = type_column(event, "event", may_be_codes=False)
    if pos_label is not None:
        labels = event.drop_duplicates().tolist()
        if len(labels) > MOST_KINDS_OF_EVENT:
            raise ValueError(
                f"`{event.name}` has {len(labels):,} different values, so it cannot be the event. "
                "Give y as (time, event), in that order."
            )
        marks = [one for one in labels if _is_label(one, pos_label)]
        marks += [one for one in labels if fold_name(str(one)) == fold_name(str(pos_label))]
        happened = event.isin(marks)
    elif flags.levels is None and np.isin(flags.values, (0, 1)).all():
        happened = flags.values
    else:
        raise ValueError(
            f"`{event.name}` must be 1 for an event and 0 for a censored row, but holds "
            f"{listed(event.unique(), 4)}. Give y as (time, event), or name the value that marks "
            "an event with pos_label (--pos-label)."
        )
    if not happened.any():
        mark = "1" if pos_label is None else repr(pos_label)
        raise ValueError(
            f"`{event.name}` has no events: no row holds {mark}. With every row censored there "
            "is nothing to learn; check how events are coded."
        )
    return Target(str(time.name), Cox(), np.column_stack([typed.values, happened]).astype(float))


def _are_codes(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Two values, or consecutive whole numbers without the thin tail that counts have."""
    if len(distinct) == 2:
        return True
    consecutive = distinct[0] % 1 == 0 and (np.diff(distinct) == 1).all()
    well_filled = len(distinct) <= 4 or counts.min() >= max(5, 0.05 * counts.mean())
    return bool(consecutive and well_filled and len(distinct) <= MOST_INFERRED_CLASSES)
