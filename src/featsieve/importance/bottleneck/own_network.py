"""Reconstruction from a layer of the user's trained network."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from featsieve.adapters.layers import Layer, Tap
from featsieve.adapters.matching import usual_loss
from featsieve.adapters.wrapping import is_keras
from featsieve.data.folds import Fold
from featsieve.importance.bottleneck.findings import (
    PERTURBED_ROWS,
    RESPONSE_ROWS,
    Finding,
    findings,
    saturation_warning,
    with_perturbation,
)
from featsieve.importance.bottleneck.gating import InputGates
from featsieve.importance.bottleneck.originals import Originals
from featsieve.importance.bottleneck.reconstruction import N_SLOTS, Rows, reconstruct
from featsieve.importance.engine import PermutationPlan
from featsieve.importance.subject import Subject
from featsieve.importance.sweeps import sweep
from featsieve.nn.decoders import FittedDecoder
from featsieve.nn.gates import gate_price
from featsieve.results.bottleneck import Bottleneck

PRICE_FACTOR = 12  # A trained network has learned some noise, which must not be worth a gate.
FEWEST_ROWS = 30
HELD_OUT_SHARE = 0.25
FEWEST_BLOCKS = 5


def of_own_network(
    subject: Subject, model: Any, layer: Any, published: bool, task: str
) -> Bottleneck:
    inputs, rng = subject.inputs, subject.rng
    tap = Tap(model, layer, subject.borrowed, inputs.batch)
    clean = subject.predictions()
    rows = _split(subject)
    gates = None
    if not published:
        gates = InputGates(tap.network, inputs.batch, rows, clean, rng)
        gates.learn(PRICE_FACTOR * gate_price(len(inputs.names)))
    found = _rebuild_each_input(subject, tap, gates, rows, is_keras(model))
    plan = PermutationPlan.draw(
        rows.weights, rows.blocks, rng, among=subject.rows, most_rows=PERTURBED_ROWS
    )
    found = with_perturbation(
        found, subject.borrowed.model, inputs.batch, inputs.positions, clean, plan
    )
    features = tuple(one.row for one in found)
    chosen = ", the narrowest hidden one" if layer is None else ""
    result = Bottleneck(
        features=features,
        bins=tuple(interval for one in found for interval in one.bins),
        published=published,
        layer=tap.name,
        details=f"Your network's code at layer `{tap.name}`{chosen}, of shape {tap.layer.shape}; "
        f"rebuilt on {len(rows.split.test):,} rows that the decoder had not seen.",
        warnings=saturation_warning(features) if published else (),
        notes=subject.notes,
    )
    return _scored(result, subject, clean, task) if subject.targets else result


def _split(subject: Subject) -> Rows:
    used = subject.rows
    blocks = subject.blocks[used]
    if len(used) < FEWEST_ROWS or len(np.unique(blocks)) < FEWEST_BLOCKS:
        raise ValueError(
            f"Too few rows: a decoder needs at least {FEWEST_ROWS}, in {FEWEST_BLOCKS} or more "
            f"groups or times, but has {len(used)}."
        )
    is_held = blocks >= (1 - HELD_OUT_SHARE) * blocks.max()
    return Rows(Fold(used[~is_held], used[is_held]), subject.weights, subject.blocks)


def _rebuild_each_input(
    subject: Subject, tap: Tap, gates: InputGates | None, rows: Rows, channels_last: bool
) -> list[Finding]:
    """From the code as it is and, where there are gates, also from the gated code."""
    inputs, rng = subject.inputs, subject.rng

    def code_of(gates: InputGates | None, cells: tuple[int, ...], at: Tensor) -> Tensor:
        parts = (
            gates.gated(at.numpy())
            if gates
            else tap.network.tensors(inputs.batch.take(at.numpy())).parts
        )
        return _channels_first(tap.run(*parts)[1].float(), tap.layer, cells, channels_last)

    tables = inputs.tables(np.arange(len(inputs)))
    wanted = [Originals.of_table(table, rows.split.train, tap.network.device) for table in tables]
    grid = inputs.grid_batch(rows.split.train, [one.scales.middles for one in wanted])
    some = inputs.batch.take(rng.permutation(rows.split.test)[:RESPONSE_ROWS])
    found: list[Finding] = []
    for table, originals in zip(tables, wanted, strict=True):
        cells = table.values.shape[2:]
        make = partial(FittedDecoder, cells=cells, n_columns=len(table.names), n_bins=N_SLOTS)
        ungated = reconstruct(partial(code_of, None, cells), make, originals, rows, rng)
        if gates is None:
            own = findings(ungated, originals.scales, published=True)
        else:
            gated = reconstruct(partial(code_of, gates, cells), make, originals, rows, rng)
            positions = inputs.positions[len(found) : len(found) + len(table.names)]
            responses = sweep(subject.borrowed.model, some, grid, positions)
            own = findings(gated, originals.scales, published=False, responses=responses)
        errors = ungated.error_ratio().tolist()
        found += [one.with_facts(ungated_error=e) for one, e in zip(own, errors, strict=True)]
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


def _scored(result: Bottleneck, subject: Subject, predictions: np.ndarray, task: str) -> Bottleneck:
    loss = usual_loss(subject.targets, predictions, subject.borrowed, task, "auto")
    if (standing := subject.standing(loss)) is None:
        return result
    setting, score, believable = standing
    return replace(result, setting=setting, score=score, believable=believable)
