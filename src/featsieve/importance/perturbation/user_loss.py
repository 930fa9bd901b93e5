"""The rise in a loss that the user gives, which need not be a sum over rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.conversion import as_array
from featsieve.data.names import parameters_of
from featsieve.data.target import Target
from featsieve.importance.engine import PermutationPlan, Sampler, swapped_predictions
from featsieve.stats.scorers import metrics_for
from featsieve.stats.scoring import Metric
from featsieve.stats.uncertainty import Estimate, block_mean, jackknife

N_BLOCKS = 12  # Each costs one more call of the loss per feature.
CELLS_AT_ONCE = 20_000_000


def loss_name(loss: Any) -> str:
    if not callable(loss) or isinstance(loss, type):
        hint = f" Give {loss.__name__}()." if isinstance(loss, type) else ""
        raise ValueError(f"loss should be a function of (y, predictions), but is {loss!r}.{hint}")
    name = str(getattr(loss, "__name__", type(loss).__name__))
    if name.endswith("_score") and str(getattr(loss, "__module__", "")).startswith("sklearn"):
        raise ValueError(
            f"loss is {name}, which is higher for a better model, and so would reverse the "
            f"ranking. Give scoring=make_scorer({name}), or the scorer's name."
        )
    return name.replace("<lambda>", "your loss")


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
    sampler: Sampler,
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

    swapped = _all_swapped(model, data, features, before, plan, sampler)
    parts = [jackknife(partial(rises, after), weights, coarse) for after in swapped]
    return Estimate.joined(parts), _evaluate(loss, y_encoded, weights[rows], before)


def _all_swapped(
    model: Model,
    data: Batch,
    features: FeaturePositions,
    before: np.ndarray,
    plan: PermutationPlan,
    sampler: Sampler,
) -> Iterator[np.ndarray]:
    """(features, the plan's rows, outputs), for some features at a time."""
    step = max(1, CELLS_AT_ONCE // before.size)
    for start in range(0, len(features), step):
        some = features[start : start + step]
        after = np.tile(before, (len(some), 1, 1))
        for chunk, stretch, found in swapped_predictions(
            model, data, some, plan.rows, plan.donors, sampler
        ):
            after[chunk, stretch] = found
        yield after


def by_query(
    loss: Any, y: np.ndarray, baseline: np.ndarray, groups: np.ndarray
) -> Callable[[np.ndarray], np.ndarray] | None:
    """From predictions to one loss for each group, if `loss` is of that kind.

    The arguments hold the usable rows in the user's order, which a loss may rely on.
    """
    n_groups = len(labels := np.unique(groups))
    try:
        takes = parameters_of(loss)
    except TypeError, ValueError:
        takes = {}
    needed = [n for n, one in takes.items() if one.default is one.empty and n != "sample_weight"]
    third = [n for n in needed[2:3] if takes[n].kind != takes[n].VAR_KEYWORD]
    takes_groups = ["groups"] if "groups" in takes else third

    def of(predictions: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        pair = (part[rows, 0] if part.shape[1] == 1 else part[rows] for part in (y, predictions))
        return as_array(loss(*pair, **dict.fromkeys(takes_groups, groups[rows])))

    if (shape := of(baseline).shape) == (n_groups,) and n_groups < len(y):
        return of
    if not takes_groups:
        return None
    if shape:
        raise ValueError(
            f"loss should return one value for each of the {n_groups:,} groups, or one in all, "
            f"but returned shape {shape}."
        )
    lots = np.searchsorted(labels, groups) % min(n_groups, 2 * N_BLOCKS)
    return lambda predictions: np.array(
        [of(predictions, lots == lot) for lot in range(lots.max() + 1)]
    )


def query_loss_increase(
    model: Model,
    data: Batch,
    features: FeaturePositions,
    losses: Callable[[np.ndarray], np.ndarray],
    baseline: np.ndarray,
    plan: PermutationPlan,
    sampler: Sampler,
) -> tuple[Estimate, float]:
    """Each repeat is scored on its own, so that a query holds each of its rows once."""
    rows = np.unique(plan.rows)
    order = np.argsort(plan.rows[: len(rows)])
    before, rises = losses(baseline[rows]), []
    for after in _all_swapped(model, data, features, baseline[plan.rows], plan, sampler):
        for repeats in after.reshape(len(after), -1, len(rows), after.shape[2]):
            rises.append(np.mean([losses(one[order]) for one in repeats], axis=0) - before)
    is_defined = np.isfinite(before)  # As NDCG is not, for a query with nothing relevant.
    return block_mean(np.array(rises)[:, is_defined], np.ones(is_defined.sum())), float(
        before[is_defined].mean()
    )


def scorer_loss(
    metric: Metric, y_encoded: np.ndarray, finish: Callable[[np.ndarray], np.ndarray]
) -> Callable[..., float]:
    """A score as a loss of (rows' numbers, outputs). `finish` makes predictions of those."""

    def loss(rows: np.ndarray, outputs: np.ndarray, sample_weight: Any = None) -> float:
        weights = np.ones(len(rows)) if sample_weight is None else sample_weight
        predictions = finish(outputs.reshape(len(rows), -1))
        return -metric.prepare(y_encoded[rows], predictions, weights)(weights)

    return loss


def one_metric(target: Target, scoring: Any, weights: np.ndarray, pos_label: Any) -> Metric:
    metric, *others = metrics_for(target, scoring, weights, pos_label)
    if others:
        raise ValueError("Importance is measured by one scorer. Call it once for each.")
    return metric


def _evaluate(loss: Any, y: np.ndarray, weights: np.ndarray, predictions: np.ndarray) -> float:
    y, predictions = (part[:, 0] if part.shape[1] == 1 else part for part in (y, predictions))
    is_weighted = bool(np.ptp(weights))
    if is_weighted and "sample_weight" in parameters_of(loss):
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
