"""Whatever a user's model returns, as one matrix."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from featsieve.data.conversion import as_array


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
    """Joins whatever a model returns into (rows, outputs)."""

    def __init__(self) -> None:
        self.labels: dict[Any, int] = {}  # Where the model answers in words: each word's code.
        self.rows_expected: int | None = None  # Where that is not the number of rows given.

    def join(self, output: Any, n_rows: int) -> Any:
        parts = [head.reshape(len(head), -1) for head in self.heads(output, n_rows).values()]
        if all(isinstance(part, Tensor) for part in parts):
            return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return np.hstack([as_array(part) for part in parts])

    def heads(self, output: Any, n_rows: int) -> dict[Any, Any]:
        """Each part of the output that is a prediction, as numbers."""
        heads = {}
        n_rows = self.rows_expected or n_rows
        for key, head in _heads(output, n_rows).items():
            heads[key] = head = head if isinstance(head, Tensor) else self._numbers(head)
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


def _heads(output: Any, n_rows: int) -> dict[Any, Any]:
    if isinstance(output, Mapping):
        return {key: head for key, head in output.items() if hasattr(head, "shape")} or {0: output}
    is_several = isinstance(output, tuple) or (
        isinstance(output, list) and all(getattr(h, "shape", ())[:1] == (n_rows,) for h in output)
    )
    if not (is_several and output):
        return {0: output}
    # What a recurrent layer returns beside its output is state, with rows on another axis.
    return {
        key: head
        for key, head in enumerate(output)
        if key == 0 or getattr(head, "shape", ())[:1] == (n_rows,)
    }
