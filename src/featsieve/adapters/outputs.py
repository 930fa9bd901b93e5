"""Whatever a user's model returns, as one matrix."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from featsieve.data.conversion import as_array
from featsieve.data.names import listed


class ModelError(ValueError):
    """The user's model raised, or returned something that is not a prediction."""


def require_rows_apart(network: Any, predict: Callable[[list[int]], np.ndarray]) -> None:
    """If a layer takes steps first, that the network transposes. `predict` takes some of 5 rows."""
    layers = network.modules() if isinstance(network, torch.nn.Module) else ()
    if all(getattr(layer, "batch_first", True) for layer in layers):
        return
    first, again, backwards, among_others = map(
        predict, ([0, 1, 2], [0, 1, 2], [2, 1, 0], [3, 4, 2])
    )
    if first.shape != among_others.shape or not np.array_equal(first, again):
        return  # Its output varies in length, or it draws random numbers.
    change = max(np.abs(first - backwards[::-1]).max(), np.abs(first - among_others)[-1].max())
    spread = np.ptp(np.vstack([first, among_others]), axis=0).max()
    if change > 0.01 * spread + 1e-5 * np.abs(first).max():
        raise ModelError(
            "The model's prediction for a row depends on the other rows in its batch, as a layer "
            "takes steps first. Give X with rows first, and build recurrent and attention layers "
            "with batch_first=True, or give a tensor and a function that transposes."
        )


class OutputJoiner:
    """Joins whatever a model returns into (rows, outputs).

    `output` is the user's choice from it: a key, an attribute, an index or a function.
    """

    def __init__(self, output: Any = None) -> None:
        self.output = output
        self.head: Any = None  # Where we chose one ourselves: its key.
        self.n_members = 0  # Where they are averaged: the size of an ensemble's axis.
        self.labels: dict[Any, int] = {}  # Where the model answers in words: each word's code.
        self.rows_expected: int | None = None  # Where that is not the number of rows given.

    def choose(self, shapes: dict[Any, tuple[int, ...]], y_shape: tuple[int, ...] | None) -> None:
        """Among several heads of these shapes: the logits, or the only one shaped like y."""
        fitting = [key for key, shape in shapes.items() if y_shape and shape == y_shape]
        if "logits" not in shapes and len(fitting) != 1:
            listing = ", ".join(f"{key!r} of shape {shape}" for key, shape in shapes.items())
            raise ModelError(
                f"The model returns several things for a row: {listing}. Say which is the "
                f"prediction, as in output={next(iter(shapes))!r}; output=lambda all: all takes "
                "all."
            )
        self.head = "logits" if "logits" in shapes else fitting[0]

    def join(self, output: Any, n_rows: int) -> Any:
        parts = [head.reshape(len(head), -1) for head in self.heads(output, n_rows).values()]
        if all(isinstance(part, Tensor) for part in parts):
            return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return np.hstack([as_array(part) for part in parts])

    def heads(self, output: Any, n_rows: int) -> dict[Any, Any]:
        """Each part of the output that is a prediction, as numbers."""
        heads = {}
        n_rows = self.rows_expected or n_rows
        found = _heads(output if self.output is None else _picked(output, self.output), n_rows)
        for key, head in (found if self.head is None else {self.head: found[self.head]}).items():
            head = head if isinstance(head, Tensor) else self._numbers(head)
            heads[key] = head.mean(1) if self.n_members else head
            if head.shape[:1] != (n_rows,):
                raise ModelError(
                    f"The model was given {n_rows:,} rows and should return a prediction for each, "
                    f"but returned shape {tuple(head.shape)}. Rows must come first, in its input "
                    "and its output."
                )
        return heads

    def _numbers(self, head: Any) -> np.ndarray:
        values = as_array(head)
        if values.dtype.kind in "biuf":
            return values if values.dtype.kind == "f" else values.astype(float)
        if values.ndim == 0:
            raise ModelError(
                f"The model should return a prediction per row, but returned {head!r}."
            )
        codes, words = pd.factorize(values.ravel(), use_na_sentinel=False)
        known = np.array([self.labels.setdefault(word, len(self.labels)) for word in words], float)
        return known[codes].reshape(values.shape)


def _fields(output: Any) -> Mapping[Any, Any] | None:
    """Of a dict, or of an object that only holds results."""
    if isinstance(output, Mapping):
        return output
    if hasattr(output, "shape"):
        return None
    if is_dataclass(output):
        return {one.name: getattr(output, one.name) for one in fields(output)}
    return output._asdict() if hasattr(output, "_asdict") else getattr(output, "__dict__", None)


def _picked(output: Any, choice: Any) -> Any:
    if callable(choice):
        return choice(output)
    named = _fields(output) or {}
    if choice in named and named[choice] is not None:
        return named[choice]
    if isinstance(choice, str) and getattr(output, choice, None) is not None:
        return getattr(output, choice)
    parts = list(named.values()) if named else output if isinstance(output, tuple | list) else ()
    if isinstance(choice, int) and -len(parts) <= choice < len(parts):
        return parts[choice]
    has = (
        listed(named or range(len(parts)), 12)
        or "no parts; a function can pick from it, as in output=lambda p: p[:, 2]"
    )
    raise ModelError(f"output is {choice!r}, but what the model returns has {has}.")


def _heads(output: Any, n_rows: int) -> dict[Any, Any]:
    if (named := _fields(output)) is not None:
        arrays = {key: head for key, head in named.items() if getattr(head, "shape", ())}
        by_row = {key: head for key, head in arrays.items() if head.shape[0] == n_rows}
        return by_row or arrays or {0: output}
    is_several = isinstance(output, tuple) or (
        isinstance(output, list) and all(getattr(h, "shape", ())[:1] == (n_rows,) for h in output)
    )
    if not (is_several and output):
        return {0: output}
    # What a recurrent layer returns beside its output is state, with rows on another axis.
    heads = enumerate(output)
    return {key: head for key, head in heads if getattr(head, "shape", ())[:1] == (n_rows,)} or {
        0: output[0]
    }
