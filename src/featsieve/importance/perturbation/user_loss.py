"""The rise in a loss that the user gives, which need not be a sum over rows."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.importance.engine import PermutationPlan, PlainSampler, swapped_predictions
from featsieve.stats.uncertainty import Estimate, jackknife

N_BLOCKS = 12  # Each costs one more call of the loss per feature.
CELLS_AT_ONCE = 20_000_000


def loss_name(loss: Any) -> str:
    if not callable(loss):
        raise ValueError(f"loss should be a function of (y, predictions), but is {loss!r}.")
    return str(getattr(loss, "__name__", type(loss).__name__)).replace("<lambda>", "your loss")


def on_arrays(loss: Any, shapes: Sequence[tuple[int, ...]]) -> Callable[..., Any]:
    """Any loss as a function of (y, predictions). `shapes` are those of the model's heads."""
    if not (isinstance(loss, torch.nn.Module) or "torch" in str(getattr(loss, "__module__", ""))):
        return loss

    def of_arrays(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        output, wanted = torch.from_numpy(predictions), torch.from_numpy(y)
        are_classes = y.shape != predictions.shape
        if are_classes and y.ndim == 2 and len(shapes) == 1:  # A class at each step or pixel.
            output = output.view(len(y), *shapes[0])
            classes_first = prod(shapes[0][1:]) == y.shape[1]  # As PyTorch has them.
            output = (output if classes_first else output.movedim(-1, 1)).flatten(2)
        # A loss with class weights must be called where they are.
        held = next(loss.buffers(), output) if isinstance(loss, torch.nn.Module) else output
        wanted = wanted.to(held.device, torch.long if are_classes else output.dtype)
        return as_array(loss(output.to(held.device), wanted))

    return of_arrays


def user_loss_increase(
    model: Model,
    data: Batch,
    features: FeaturePositions,
    loss: Callable[..., Any],
    y: np.ndarray,
    baseline: np.ndarray,
    plan: PermutationPlan,
) -> tuple[Estimate, float]:
    """The rise for each feature, and the loss before."""
    rows, donor_rows = plan.rows, plan.donors
    weights, blocks = plan.weights, plan.blocks
    coarse = blocks * N_BLOCKS // max(blocks.max() + 1, N_BLOCKS)
    y_encoded, before = y[rows], baseline[rows]

    def rises(predictions: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
        kept = row_weights[rows] * (row_weights[donor_rows] > 0)
        at = kept > 0
        measure = partial(_evaluate, loss, y_encoded[at], kept[at])
        return np.array([measure(one[at]) for one in predictions]) - measure(before[at])

    parts = []
    step = max(1, CELLS_AT_ONCE // before.size)
    for start in range(0, len(features), step):
        some = features[start : start + step]
        after = np.tile(before, (len(some), 1, 1))
        swaps = swapped_predictions(model, data, some, rows, donor_rows, PlainSampler(data))
        for chunk, stretch, found in swaps:
            after[chunk, stretch] = found
        parts.append(jackknife(partial(rises, after), weights, coarse))
    return Estimate.joined(parts), _evaluate(loss, y_encoded, weights[rows], before)


def _evaluate(loss: Any, y: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> float:
    y, predictions = (part[:, 0] if part.shape[1] == 1 else part for part in (y, predictions))
    is_weighted = bool(np.ptp(weights))
    if is_weighted and "sample_weight" in inspect.signature(loss).parameters:
        return float(loss(y, predictions, sample_weight=weights))
    value = as_array(loss(y, predictions))
    if value.shape[:1] == (len(y),):
        return float(np.average(value.reshape(len(y), -1).mean(axis=1), weights=weights))
    if value.size != 1 or is_weighted:
        raise ValueError(
            f"loss should return one value per row or, unless it must be weighted, one in all; for "
            f"{len(y):,} rows it returned shape {value.shape}."
        )
    return float(value.item())
