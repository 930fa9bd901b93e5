"""Matching y to the outputs of a user's model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from featsieve.adapters.head_losses import class_at_each_step, head_loss
from featsieve.adapters.wrapping import WrappedModel
from featsieve.data.containers import as_array, as_pandas, as_series
from featsieve.data.names import listed, require_choice
from featsieve.data.target import TASK_CHOICES
from featsieve.stats.losses import (
    Loss,
)

MEANINGS = ("auto", "logits", "probabilities", "values")


def targets_by_head(y: Any, wrapped: WrappedModel, n_rows: int) -> dict[Any, np.ndarray]:
    """(rows, columns) of truth for each of the model's outputs that has one."""
    keys = list(wrapped.outputs.widths)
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
    return {"logits" if "logits" in keys else keys[0]: columns}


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
    for number, (key, width) in enumerate(wrapped.outputs.widths.items()):
        columns = slice(start, start + width)
        start += width
        classes = wrapped.classes
        if classes is not None and np.ndim(classes[0]):  # One list for each output.
            classes = classes[number]
        if key not in targets:
            continue
        y, output, shape = targets[key], baseline[:, columns], wrapped.outputs.shapes[key]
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
    return Loss(name, total, parts[0][1].scorable)
