"""Reconstruction from a layer of the user's trained network."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from featsieve.adapters.layers import Layer, LayerHook
from featsieve.adapters.losses import usual_loss
from featsieve.adapters.wrapping import is_keras
from featsieve.data.rows import Fold
from featsieve.importance.bottleneck.feature_results import (
    PERTURBED_ROWS,
    RESPONSE_ROWS,
    FeatureResult,
    feature_results,
    saturation_warning,
    with_perturbation,
)
from featsieve.importance.bottleneck.gating import InputGates
from featsieve.importance.bottleneck.reconstruction import N_SLOTS, DecoderSplit, reconstruct
from featsieve.importance.bottleneck.targets import ReconstructionTargets
from featsieve.importance.context import ModelContext
from featsieve.importance.engine import PermutationPlan, loss_increase
from featsieve.importance.sweeps import sweep
from featsieve.nn.decoders import FittedDecoder
from featsieve.nn.gated import default_kl_weight
from featsieve.results.bottleneck import Bottleneck
from featsieve.stats.scoring import mean_squared_error

KL_WEIGHT_FACTOR = 12  # A trained network has learned some noise, which must not be worth a gate.
FEWEST_ROWS = 30
HELD_OUT_SHARE = 0.25
FEWEST_BLOCKS = 5
STEADY_TEST_ROWS = 40
FEW_ROWS = (
    "With so few rows, the ranking changes from seed to seed by more than the intervals show. Give "
    "300 rows or more, or use perturbation_importance."
)


def reconstruct_from_user_network(
    context: ModelContext, model: Any, layer: Any, published: bool, task: str
) -> Bottleneck:
    inputs, rng = context.inputs, context.rng
    hook = LayerHook(model, layer, context.wrapped, inputs.batch)
    clean = context.predictions()
    rows = _split(context)
    gates = None
    if not published:
        gates = InputGates(hook.network, inputs.batch, rows, clean, rng)
        support = np.ones(len(inputs.names))
        if gates.has_codes and context.targets:
            support = _support(context, clean, task)
        gates.learn(KL_WEIGHT_FACTOR * default_kl_weight(len(inputs.names)), support)
    found = _rebuild_each_input(context, hook, gates, rows, is_keras(model))
    plan = PermutationPlan.draw(
        rows.weights, rows.blocks, rng, among=context.rows, most_rows=PERTURBED_ROWS
    )
    found = with_perturbation(
        found, context.wrapped.model, inputs.batch, inputs.positions, clean, plan
    )
    features = tuple(one.row for one in found)
    chosen = ", the narrowest hidden one" if layer is None else ""
    result = Bottleneck(
        features=features,
        bins=tuple(interval for one in found for interval in one.bins),
        published=published,
        layer=hook.name,
        details=f"Your network's code at layer `{hook.name}`{chosen}, of shape {hook.layer.shape}; "
        f"rebuilt on {len(rows.split.test):,} rows that the decoder had not seen.",
        warnings=(saturation_warning(features) if published else ())
        + (FEW_ROWS,) * (len(rows.split.test) < STEADY_TEST_ROWS),
        notes=context.notes,
    )
    return _scored(result, context, clean, task) if context.targets else result


def _support(context: ModelContext, clean: np.ndarray, task: str) -> np.ndarray:
    """The share of each feature's effect on the output that y clearly bears out.

    A network learns each level of a code on its own, and so far more noise than with a number.
    """
    plan = PermutationPlan.draw(
        context.weights,
        context.blocks,
        context.rng,
        n_repeats=3,
        among=context.rows,
        most_rows=5 * PERTURBED_ROWS,
    )
    inputs, losses = (
        context.inputs,
        usual_loss(context.targets, clean, context.wrapped, task, "auto").of,
    )
    rise, change = (
        loss_increase(context.wrapped.model, inputs.batch, inputs.positions, loss, clean, plan)
        for loss in (losses, mean_squared_error(clean))
    )
    if rise.value.sum() <= 0:
        return np.ones(len(inputs.names))
    usual = rise.value.sum() / change.value.sum()
    return (rise.low / np.maximum(usual * change.value, 1e-300)).clip(0, 1)


def _split(context: ModelContext) -> DecoderSplit:
    used = context.rows
    blocks = context.blocks[used]
    if len(used) < FEWEST_ROWS or len(np.unique(blocks)) < FEWEST_BLOCKS:
        raise ValueError(
            f"Too few rows: a decoder needs at least {FEWEST_ROWS}, in {FEWEST_BLOCKS} or more "
            f"groups or times, but has {len(used)}."
        )
    is_held = blocks >= (1 - HELD_OUT_SHARE) * blocks.max()
    return DecoderSplit(Fold(used[~is_held], used[is_held]), context.weights, context.blocks)


def _rebuild_each_input(
    context: ModelContext,
    hook: LayerHook,
    gates: InputGates | None,
    rows: DecoderSplit,
    channels_last: bool,
) -> list[FeatureResult]:
    """From the code as it is and, where there are gates, also from the gated code."""
    inputs, rng = context.inputs, context.rng

    def code_of(gates: InputGates | None, cells: tuple[int, ...], at: Tensor) -> Tensor:
        parts = (
            gates.gated(at.numpy())
            if gates
            else hook.network.tensors(inputs.batch.take(at.numpy())).parts
        )
        return _channels_first(hook.run(*parts)[1].float(), hook.layer, cells, channels_last)

    tables = inputs.tables(np.arange(len(inputs)))
    wanted = [
        ReconstructionTargets.of_table(table, rows.split.train, hook.network.device)
        for table in tables
    ]
    grid = inputs.grid_batch(rows.split.train, [one.scales.middles for one in wanted])
    some = inputs.batch.take(rng.permutation(rows.split.test)[:RESPONSE_ROWS])
    found: list[FeatureResult] = []
    for table, targets in zip(tables, wanted, strict=True):
        cells = table.values.shape[2:]
        make = partial(FittedDecoder, cells=cells, n_columns=len(table.names), n_bins=N_SLOTS)
        ungated = reconstruct(partial(code_of, None, cells), make, targets, rows, rng)
        if gates is None:
            results = feature_results(ungated, targets.scales, published=True)
        else:
            gated = reconstruct(partial(code_of, gates, cells), make, targets, rows, rng)
            positions = inputs.positions[len(found) : len(found) + len(table.names)]
            responses = sweep(context.wrapped.model, some, grid, positions)
            results = feature_results(gated, targets.scales, published=False, responses=responses)
        errors = ungated.error_ratio().tolist()
        found += [one.with_fields(ungated_error=e) for one, e in zip(results, errors, strict=True)]
    return found


def _channels_first(
    code: Tensor, layer: Layer, cells: tuple[int, ...], channels_last: bool
) -> Tensor:
    """Convolutions in PyTorch put channels first; Keras, recurrent and dense layers, last."""
    if code.ndim == 1 or code.ndim > 5:
        return code.reshape(len(code), -1)
    is_dense = isinstance(layer.module, torch.nn.RNNBase | torch.nn.Linear)
    follows_cells = code.shape[1:-1] == cells and code.shape[2:] != cells
    is_last = channels_last or is_dense or follows_cells
    return code.movedim(-1, 1) if is_last else code


def _scored(
    result: Bottleneck, context: ModelContext, predictions: np.ndarray, task: str
) -> Bottleneck:
    loss = usual_loss(context.targets, predictions, context.wrapped, task, "auto")
    if (model_score := context.model_score(loss, with_test=True)) is None:
        return result
    setting, score, believable = model_score
    return replace(result, setting=setting, score=score, believable=bool(believable))
