"""The loss of a user's model, whatever its outputs mean."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from featsieve.data.names import listed
from featsieve.data.table import as_array, as_pandas, as_series
from featsieve.data.target import TASK_CHOICES, Task
from featsieve.models.adapters import Borrowed

RowLoss = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From predictions (..., rows, outputs) and those rows' numbers to losses (..., rows)."""

OWN_LOSS = "Or say how to compare them, with loss=."
MEANINGS = ("auto", "logits", "probabilities", "values")


@dataclass(frozen=True)
class Loss:
    name: str
    task: str
    of: RowLoss
    scorable: tuple[Task, np.ndarray, np.ndarray] | None = None  # As the usual metrics want them.


def squared_error(truth: np.ndarray) -> RowLoss:
    """Summed over outputs, which on class probabilities is the Brier score."""
    return lambda predictions, rows: np.square(predictions - truth[rows]).sum(axis=-1)


def mean_squared_error(truth: np.ndarray) -> RowLoss:
    summed = squared_error(truth)
    return lambda predictions, rows: summed(predictions, rows) / truth.shape[1]


def log_loss(truth: np.ndarray, *, logits: bool = False, exclusive: bool = True) -> RowLoss:
    """`truth` has a column per class. Unless `exclusive`, each is a yes or no of its own."""

    def loss(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        wanted, tiny = truth[rows], np.finfo(predictions.dtype).eps
        if exclusive and truth.shape[1] > 1:
            logs = (
                special.log_softmax(predictions, -1) if logits else np.log(predictions.clip(tiny))
            )
            return -np.einsum("...rk,rk->...r", logs, wanted)
        if logits:
            return (np.logaddexp(0, predictions) - wanted * predictions).mean(axis=-1)
        clipped = predictions.clip(tiny, 1 - tiny)
        return -(wanted * np.log(clipped) + (1 - wanted) * np.log1p(-clipped)).mean(axis=-1)

    return loss


def targets_by_head(y: Any, borrowed: Borrowed, n_rows: int) -> dict[Any, np.ndarray]:
    """(rows, columns) of truth for each of the model's outputs that has one."""
    keys = list(borrowed.outputs.widths)
    has_classes = borrowed.classes is not None or bool(borrowed.outputs.labels)
    if (frame := as_pandas(y)) is not None and set(frame.columns) <= {
        *keys,
        *borrowed.head_names,
    } - {0}:
        y = dict(frame.items())
    if isinstance(y, Mapping | tuple) and len(y) != n_rows:
        key_of = dict(zip(borrowed.head_names, keys, strict=False)) | dict(
            zip(keys, keys, strict=True)
        )
        given = (
            dict(y)
            if isinstance(y, Mapping)
            else dict(zip([*keys, *range(len(keys), len(y))], y, strict=False))
        )
        if unknown := [name for name in given if name not in key_of]:
            raise ValueError(
                f"y has a part {listed(unknown)}, but the model's outputs are {listed(key_of)}."
            )
        return {key_of[name]: _columns(part, n_rows, has_classes) for name, part in given.items()}
    columns = _columns(y, n_rows, has_classes)
    if len(keys) > 1 and columns.shape[1] == len(keys):
        return {key: columns[:, [number]] for number, key in enumerate(keys)}
    return {"logits" if "logits" in keys else keys[0]: columns}


def _columns(y: Any, n_rows: int, has_classes: bool) -> np.ndarray:
    frame = as_pandas(y)
    if frame is None and np.ndim(y) < 2:
        series = as_series(y, "y", n_rows)
        is_coded = isinstance(series.dtype, pd.CategoricalDtype) and not has_classes
        if (
            is_coded and series.cat.categories.dtype.kind not in "biuf"
        ):  # Its order is the outputs'.
            series = series.cat.codes.where(series.notna())
        return series.to_numpy()[:, None]
    values = as_array(y) if frame is None else frame.to_numpy()
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values):,} rows, but X has {n_rows:,}.")
    return values.reshape(n_rows, -1)


def usual_loss(
    targets: dict[Any, np.ndarray],
    baseline: np.ndarray,
    borrowed: Borrowed,
    task: str,
    meaning: str,
) -> Loss:
    """Squared error or log loss for each output that has a target, summed."""
    for name, value, choices in (("task", task, TASK_CHOICES), ("outputs", meaning, MEANINGS)):
        if value not in choices:
            raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(choices)}.")
    meaning = borrowed.meaning if meaning == "auto" else meaning
    meaning = "values" if task == "regression" else meaning
    parts, start = [], 0
    for number, (key, width) in enumerate(borrowed.outputs.widths.items()):
        columns, classes = slice(start, start := start + width), borrowed.classes
        classes = classes[number] if classes is not None and np.ndim(classes[0]) else classes
        if key in targets:
            predictions = baseline[:, columns]
            parts.append(
                (columns, _head_loss(targets[key], predictions, classes, meaning, borrowed))
            )
    if task not in ("auto", "regression") and any(loss.task == "regression" for _, loss in parts):
        raise ValueError(f"task is {task!r}, but the model's output does not score y's classes.")
    return Loss(
        " + ".join(dict.fromkeys(loss.name for _, loss in parts)),
        " and ".join(dict.fromkeys(loss.task for _, loss in parts)),
        lambda predictions, rows: sum(loss.of(predictions[..., at], rows) for at, loss in parts),  # type: ignore[arg-type, return-value]
        parts[0][1].scorable,
    )


def _head_loss(
    y: np.ndarray, predictions: np.ndarray, classes: Any, meaning: str, borrowed: Borrowed
) -> Loss:
    width = predictions.shape[1]
    is_bounded = predictions.min() >= 0 and predictions.max() <= 1
    sums_to_one = is_bounded and np.allclose(predictions.sum(axis=1), 1, atol=1e-2)
    is_soft = y.dtype.kind == "f" and meaning in ("logits", "probabilities") and (y % 1).any()
    if y.shape[1] > 1 or (is_soft and width == 1 and 0 <= y.min() <= y.max() <= 1):
        if y.shape[1] != width:
            raise ValueError(
                f"y has {y.shape[1]} columns, but the model returns {width} per row. {OWN_LOSS}"
            )
        truth = y.astype(float)
        if meaning == "values" or not (is_soft or np.isin(truth, (0, 1)).all()):
            return _amounts(truth, predictions)
        logits = meaning == "logits" or not is_bounded
        exclusive = np.allclose(truth.sum(axis=1), 1) and (logits or sums_to_one)
        task = "multiclass" if exclusive else "multilabel"
        return Loss("log loss", task, log_loss(truth, logits=logits, exclusive=exclusive))

    labels = pd.Series(y[:, 0]).infer_objects()
    seen = pd.Index(labels.unique()).sort_values()
    task = "binary" if max(len(seen), width) <= 2 else "multiclass"
    if words := borrowed.outputs.labels:
        codes = np.array([words.setdefault(label, len(words)) for label in labels])
        return Loss(
            "error rate", task, lambda predicted, rows: 1.0 * (predicted[..., 0] != codes[rows])
        )
    if width == 1:
        is_numeric = labels.dtype.kind in "biuf"
        is_hard = is_numeric and len(seen) <= len(y) / 5 and np.isin(predictions, seen).all()
        if is_hard and meaning == "auto" and not (seen.to_numpy(float) % 1).any():
            return Loss(
                "error rate", task, lambda predicted, rows: 1.0 * (predicted != y[rows])[..., 0]
            )
        # Two amounts, such as 5 and 15, with predictions between them.
        is_between = (
            is_numeric
            and seen[0] > 0
            and not is_bounded
            and predictions.min() > 0
            and seen[0] <= predictions.mean() <= seen[-1]
        )
        if (
            meaning == "values"
            or is_between
            or len(seen) > 2
            or (len(seen) == 1 and seen[0] not in (0, 1))
        ):
            if not is_numeric:
                raise ValueError(
                    f"y holds {len(seen)} labels, but the model returns one number a row."
                )
            return _amounts(y.astype(float), predictions)
    n_classes = max(width, 2)
    if classes is None:
        are_positions = labels.dtype.kind in "biuf" and np.isin(seen, range(n_classes)).all()
        classes, labels = (
            (range(n_classes), labels.astype(int)) if are_positions else (seen, labels)
        )
    codes = pd.Index(classes).get_indexer(pd.Index(labels))
    if len(classes) != n_classes or (codes < 0).any():
        raise ValueError(
            f"The model scores {n_classes} classes, but y holds {len(seen):,} distinct values, "
            f"such as {listed(seen, 3)}. Give y as the model was trained on it. {OWN_LOSS}"
        )
    truth = (codes[:, None] == np.arange(n_classes - width, n_classes)).astype(np.float32)
    logits = meaning == "logits" or not (is_bounded if width == 1 else sums_to_one)
    scorable: Any = (task, truth, predictions)
    if width == 2:
        scorable = (task, truth[:, 1:], np.diff(predictions))
    return Loss("log loss", task, log_loss(truth, logits=logits), scorable)


def _amounts(truth: np.ndarray, predictions: np.ndarray) -> Loss:
    scorable: Any = ("regression", truth, predictions)
    return Loss("mean squared error", "regression", mean_squared_error(truth), scorable)
