"""Matching y to the outputs of a user's model, and the loss that fits each pair."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from featsieve.adapters.wrapping import WrappedModel
from featsieve.data.amounts import Tweedie
from featsieve.data.conversion import as_array, as_pandas, as_series
from featsieve.data.names import counted, listed, require_choice
from featsieve.data.objectives import Binary, Multiclass, Regression
from featsieve.data.several import SeveralTargets
from featsieve.data.target import TASK_CHOICES, Target
from featsieve.stats.calibration import as_log_hazards
from featsieve.stats.scoring import (
    Loss,
    Scorable,
    binary_log_losses,
    error_rate,
    log_loss,
    log_probabilities,
    mean_loss_name,
    mean_squared_error,
    squared_errors,
)

MEANINGS = ("auto", "logits", "probabilities", "values")

LOSS_HINT = "Or say how to compare them, with loss=."
SURELY_NOT = -50.0  # As a logit.


def targets_by_head(y: Any, wrapped: WrappedModel, n_rows: int) -> dict[Any, np.ndarray]:
    """(rows, columns) of y for each of the model's outputs that has one."""
    keys = list(wrapped.widths)
    key_of = dict(zip(wrapped.head_names, keys, strict=False)) | {key: key for key in keys}
    has_classes = wrapped.classes is not None or bool(wrapped.outputs.labels)
    frame = as_pandas(y)
    if frame is not None and all(isinstance(name, str) and name in key_of for name in frame):
        y = dict(frame.items())
    if isinstance(y, tuple) and len(y) != n_rows:
        y = {keys[i] if i < len(keys) else i: part for i, part in enumerate(y)}
    if isinstance(y, Mapping):
        if unknown := [name for name in y if name not in key_of]:
            raise ValueError(
                f"y has a part {listed(unknown)}, but the model's outputs are {listed(key_of)}."
            )
        return {key_of[name]: _columns(part, n_rows, has_classes) for name, part in y.items()}
    columns = _columns(y, n_rows, has_classes)
    if len(keys) > 1 and columns.shape[1] == len(keys):
        return {key: columns[:, [number]] for number, key in enumerate(keys)}
    return {keys[0]: columns}


def _columns(y: Any, n_rows: int, has_classes: bool) -> np.ndarray:
    frame = as_pandas(y)
    if frame is None and np.ndim(y) < 2:
        series = as_series(y, "y", n_rows)
        is_coded = isinstance(series.dtype, pd.CategoricalDtype) and not has_classes
        if is_coded and series.cat.categories.dtype.kind not in "biuf":
            series = series.cat.codes.where(series.notna())  # Its order is the outputs'.
        return series.to_numpy()[:, None]
    values = as_array(y) if frame is None else frame.to_numpy()
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values):,} rows, but X has {n_rows:,}.")
    return values.reshape(n_rows, -1)


def usual_loss(
    targets: dict[Any, np.ndarray],
    baseline: np.ndarray,
    wrapped: WrappedModel,
    task: str,
    meaning: str,
) -> Loss:
    """Squared error or log loss for each output that has a target, summed."""
    require_choice("task", task, TASK_CHOICES)
    require_choice("outputs", meaning, MEANINGS)
    meaning = wrapped.meaning if meaning == "auto" else meaning
    meaning = "values" if task == "regression" else meaning
    parts, start = [], 0
    for number, (key, width) in enumerate(wrapped.widths.items()):
        columns = slice(start, start + width)
        start += width
        classes = wrapped.classes
        if classes is not None and np.ndim(classes[0]):  # One list for each output.
            classes = classes[number]
        if key not in targets:
            continue
        y, output, shape = targets[key], baseline[:, columns], wrapped.shapes[key]
        if (
            y.shape[1] == 1
            and len(shape) == 2
            and shape[0] > 1
            and (shape[1] > 1 or len(np.unique(y)) != shape[0] or shape[0] == 2)
        ):
            raise ValueError(
                f"y has one value a row, but the model returns the shape {shape}. If the first "
                "axis "
                "holds an ensemble's members, give output=lambda out: out.mean(1); if it holds "
                "steps, output=lambda out: out[:, -1]."
            )
        if (
            meaning != "values"
            and len(shape) == 2
            and 1 < y.shape[1] < width
            and y.shape[1] in shape
        ):
            parts.append((columns, class_at_each_step(y.astype(float), output, shape, meaning)))
        else:
            parts.append((columns, head_loss(y, output, classes, meaning, wrapped)))
    if task not in ("auto", "regression") and any(loss.is_for_amounts for _, loss in parts):
        raise ValueError(f"task is {task!r}, but the model's output does not score y's classes.")

    def total(predictions: np.ndarray, rows: np.ndarray) -> Any:
        return sum(loss.of(predictions[..., at], rows) for at, loss in parts)

    name = " + ".join(dict.fromkeys(loss.name for _, loss in parts))
    if len(parts) == 1 and parts[0][0] == slice(0, baseline.shape[1]):
        return parts[0][1]

    def each(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.stack([loss.of(predictions[..., at], rows) for at, loss in parts], axis=-1)

    scorable = parts[0][1].scorable
    return Loss(name, total, scorable and scorable._replace(target=None), each=each)


def objective_loss(
    target: Target, baseline: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> Loss:
    """For a loss that the user named. All but `rows` have an entry for every row, usable or not."""
    objective, y = target.objective, target.encoded()
    if baseline.shape[1] != len(target.output_names):
        raise ValueError(
            f"The {objective.name} needs {counted(len(target.output_names), 'number')} a row from "
            f"the model, but it returns {baseline.shape[1]}."
        )
    is_deviance = any(isinstance(one, Tweedie) for one, _ in objective.parts)
    if is_deviance and (baseline[rows] <= 0).any():
        raise ValueError(
            f"The {objective.name} needs positive predictions, but the model gives "
            f"{baseline[rows].min():g}. If it returns logarithms, pass a function that undoes them."
        )
    # A shuffled row may still come out below zero, which must not make the loss infinite.
    scale: Callable[[np.ndarray], np.ndarray] = partial(
        np.maximum, baseline[rows].min() / 10 if is_deviance else -np.inf
    )
    if target.is_survival:
        scale = as_log_hazards(baseline[rows], y[rows], weights[rows])
    held = objective.held_at(y[rows], scale(baseline[rows]), weights[rows])
    return Loss(
        mean_loss_name(objective),
        lambda predictions, at: held.loss(y[at], scale(predictions)),
        Scorable(objective, y, scale(baseline), target, scale),
        each=(lambda p, at: np.moveaxis(objective.losses(y[at], scale(p)), 0, -1))
        if isinstance(objective, SeveralTargets)
        else None,
    )


def head_loss(
    y: np.ndarray, output: np.ndarray, classes: Any, meaning: str, wrapped: WrappedModel
) -> Loss:
    is_soft = (
        meaning in ("logits", "probabilities") and y.dtype.kind == "f" and bool((y % 1 > 0).any())
    )
    if y.shape[1] > 1 or (is_soft and output.shape[1] == 1 and _is_bounded(y)):
        return _column_by_column(y.astype(float), output, meaning, is_soft)
    labels = pd.Series(y[:, 0]).infer_objects()
    seen = pd.Index(labels.unique()).sort_values()
    if words := wrapped.outputs.labels:
        return _error_rate(np.array([words.setdefault(label, len(words)) for label in labels]))
    if output.shape[1] > 1 and labels.dtype.kind == "f" and (labels % 1).any():
        return _column_by_column(y.astype(float), output, meaning, is_soft)
    if output.shape[1] > 1:
        return _class_scores(labels, seen, output, classes, meaning)
    if labels.dtype.kind not in "biuf":
        if meaning == "values" or len(seen) > 2:
            raise ValueError(f"y holds {len(seen)} labels, but the model returns one number a row.")
    elif meaning == "auto" and _are_labels(output, seen):
        return _error_rate(labels.to_numpy())
    elif meaning == "values" or not _are_two_classes(seen, output):
        return _amounts(y.astype(float), output)
    return _class_scores(labels, seen, output, classes, meaning)


def _is_bounded(values: np.ndarray) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _sums_to_one(output: np.ndarray) -> bool:
    return _is_bounded(output) and np.allclose(output.sum(axis=1), 1, atol=1e-2)


def _are_labels(output: np.ndarray, seen: pd.Index) -> bool:
    are_codes = len(seen) <= len(output) / 5 and not (seen.to_numpy(float) % 1).any()
    return bool(are_codes and np.isin(output, seen).all())


def _are_two_classes(seen: pd.Index, output: np.ndarray) -> bool:
    """Not so for two amounts, such as 5 and 15, with predictions between them."""
    if len(seen) != 2:
        return len(seen) == 1 and seen[0] in (0, 1)
    is_between = output.min() > 0 and 0 < seen[0] <= output.mean() <= seen[1]
    return _is_bounded(output) or not is_between


def _column_by_column(
    y_encoded: np.ndarray, output: np.ndarray, meaning: str, is_soft: bool
) -> Loss:
    if y_encoded.shape != output.shape:
        raise ValueError(
            f"y has {counted(y_encoded.shape[1], 'value')} a row, but the model returns "
            f"{output.shape[1]}. Give y in the output's shape. {LOSS_HINT}"
        )
    known = ~np.isnan(y_encoded)
    filled = np.nan_to_num(y_encoded)
    if meaning == "values" or not (is_soft or np.isin(filled, (0, 1)).all()):
        return _over_known_cells(_amounts(filled, output), known, 0.0)
    logits = meaning == "logits" or not _is_bounded(output)
    whole = known.all(axis=1)
    exclusive = bool(
        whole.any()
        and np.allclose(y_encoded[whole].sum(axis=1), 1)
        and (logits or _sums_to_one(output))
    )
    if exclusive:  # Part of a row says nothing about one choice among the classes.
        known &= whole[:, None]
        filled *= known
    each = None if exclusive else binary_log_losses(filled, logits)
    loss = Loss("log loss", log_loss(filled, logits=logits, exclusive=exclusive), each=each)
    return _over_known_cells(loss, known, SURELY_NOT if logits else 0.0)


def _over_known_cells(loss: Loss, known: np.ndarray, right_for_zero: float) -> Loss:
    """Gaps in y were filled with zero, so there the prediction becomes one that costs nothing."""
    if known.all():
        return loss
    share = known.mean()

    def of(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return loss.of(np.where(known[rows], predictions, right_for_zero), rows) / share

    def each(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        assert loss.each is not None
        losses = loss.each(np.where(known[rows], predictions, right_for_zero), rows)
        return losses / np.maximum(known.mean(axis=0), 1e-12)

    return replace(loss, of=of, scorable=None, each=each if loss.each else None)


def class_at_each_step(
    labels: np.ndarray, output: np.ndarray, shape: tuple[int, ...], meaning: str
) -> Loss:
    """For (steps, classes) or (classes, steps) a row. A label that is NaN, -1 or -100 is a gap."""
    if shape[0] == shape[1]:
        raise ValueError(
            f"The output is {shape} a row, so either axis could hold the classes. {LOSS_HINT}"
        )
    class_axis = -1 if shape[0] == labels.shape[1] else -2

    def by_step(predictions: np.ndarray) -> np.ndarray:
        return np.moveaxis(predictions.reshape(*predictions.shape[:-1], *shape), class_axis, -1)

    known = ~(np.isnan(labels) | np.isin(labels, (-1, -100)))
    n_classes = shape[class_axis]
    if not (known.any() and np.isin(labels[known], range(n_classes)).all()):
        raise ValueError(
            f"The model scores {n_classes} classes at each step, so y should hold whole numbers "
            f"from 0 to {n_classes - 1}. {LOSS_HINT}"
        )
    logits = meaning == "logits" or not _sums_to_one(by_step(output).reshape(-1, n_classes))
    y_encoded = labels[..., None] == np.arange(n_classes)
    steps_per_row = known.sum(axis=1).mean()

    def of(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        logs = log_probabilities(by_step(predictions), logits)
        return -np.einsum("...rsk,rsk->...r", logs, y_encoded[rows]) / steps_per_row

    return Loss("log loss", of)


def _class_scores(
    labels: pd.Series, seen: pd.Index, output: np.ndarray, classes: Any, meaning: str
) -> Loss:
    width = output.shape[1]
    n_classes = max(width, 2)
    if classes is None and labels.dtype.kind in "biuf" and np.isin(seen, range(n_classes)).all():
        classes = range(n_classes)
        labels = labels.astype(int)
    classes = pd.Index(seen if classes is None else classes)
    codes = classes.get_indexer(pd.Index(labels))
    if len(classes) != n_classes or (codes < 0).any():
        raise ValueError(
            f"The model scores {n_classes} classes, but y holds {len(seen):,} distinct values, "
            f"such as {listed(seen, 3)}. Give y as the model was trained on it. {LOSS_HINT}"
        )
    y_encoded = (codes[:, None] == np.arange(n_classes - width, n_classes)).astype(np.float32)
    logits = meaning == "logits" or not (_is_bounded if width == 1 else _sums_to_one)(output)
    scorable = Scorable(Multiclass(), y_encoded, output)
    if n_classes == 2:
        scorable = Scorable(Binary(), y_encoded[:, -1:], np.diff(output) if width == 2 else output)

    def chances(outputs: np.ndarray) -> np.ndarray:
        if logits:
            outputs = special.expit(outputs) if width == 1 else special.softmax(outputs, axis=-1)
        return outputs[:, -1:] if n_classes == 2 else outputs

    target = Target("y", scorable.objective, codes, tuple(classes.tolist()))
    return Loss(
        "log loss",
        log_loss(y_encoded, logits=logits),
        scorable._replace(target=target, finish=chances),
    )


def _error_rate(codes: np.ndarray) -> Loss:
    return Loss("error rate", error_rate(codes[:, None]))


def _amounts(y_encoded: np.ndarray, output: np.ndarray) -> Loss:
    scorable = Scorable(Regression(), y_encoded, output, Target("y", Regression(), y_encoded))
    return Loss(
        "mean squared error",
        mean_squared_error(y_encoded),
        scorable,
        True,
        squared_errors(y_encoded),
    )
