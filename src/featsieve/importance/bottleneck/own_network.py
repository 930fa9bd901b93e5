"""Reconstruction from a layer of the user's trained network."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from featsieve.data.folds import Fold
from featsieve.importance.bottleneck.findings import RESPONSE_ROWS, findings, saturation_warning
from featsieve.importance.bottleneck.gating import learn_gates
from featsieve.importance.bottleneck.originals import Originals
from featsieve.importance.bottleneck.reconstruction import N_SLOTS, Rows, reconstruct
from featsieve.importance.engine import LossRise, shuffles
from featsieve.importance.subject import Subject
from featsieve.importance.sweeps import sweep
from featsieve.models.borrowing.adapters import is_keras
from featsieve.models.borrowing.layers import Layer, Tap
from featsieve.models.borrowing.matching import usual_loss
from featsieve.models.networks.decoders import FittedDecoder
from featsieve.models.networks.gates import gate_price
from featsieve.models.scoring.losses import mean_squared_error
from featsieve.models.scoring.metrics import USUAL
from featsieve.models.scoring.scoreboard import as_score
from featsieve.models.scoring.uncertainty import jackknife
from featsieve.results.bottleneck import Bin, Bottleneck, RebuiltFeature
from featsieve.results.record import Setting

PRICE_FACTOR = 12  # A trained network has learned some noise, which must not be worth a gate.
FEWEST_ROWS = 30
HELD_OUT_SHARE = 0.25
PERTURBED_ROWS = 1000


def of_own_network(
    subject: Subject, model: Any, layer: Any, published: bool, task: str
) -> Bottleneck:
    inputs, rng, used = subject.inputs, subject.rng, subject.rows
    tap = Tap(model, layer, subject.borrowed, inputs.batch)
    clean = subject.predictions()
    blocks = subject.blocks[used]
    is_held = blocks >= (1 - HELD_OUT_SHARE) * blocks.max()
    if len(used) < FEWEST_ROWS or len(np.unique(blocks)) < 5:
        raise ValueError(
            f"Too few rows: a decoder needs at least {FEWEST_ROWS}, in 5 or more groups or times, "
            f"but has {len(used)}."
        )
    rows = Rows(Fold(used[~is_held], used[is_held]), subject.weights, subject.blocks)
    gates: list[Callable[[Sequence[Tensor]], Sequence[Tensor]]] = [list]
    if not published:
        price = PRICE_FACTOR * gate_price(len(inputs.names))
        gates.append(
            learn_gates(
                tap.network, inputs.batch, rows.split.train, rows.weights, clean, price, rng
            )
        )

    def code_of(gate: Any, cells: tuple[int, ...], at: Tensor) -> Tensor:
        parts = tap.network.tensors(inputs.batch.take(at.numpy())).parts
        return _channels_first(tap.run(*gate(parts))[1].float(), tap.layer, cells, model)

    tables = inputs.tables(np.arange(len(inputs)))
    wanted = [Originals.of_table(table, rows.split.train, tap.network.device) for table in tables]
    grid = inputs.grid_batch(rows.split.train, [one.scales.middles for one in wanted])
    some = inputs.batch.take(rng.permutation(rows.split.test)[:RESPONSE_ROWS])
    found: list[tuple[RebuiltFeature, list[Bin]]] = []
    for table, originals in zip(tables, wanted, strict=True):
        positions = inputs.positions[len(found) : len(found) + len(table.names)]
        responses = None if published else sweep(subject.borrowed.model, some, grid, positions)
        cells = table.values.shape[2:]
        make = partial(FittedDecoder, cells=cells, n_columns=len(table.names), n_bins=N_SLOTS)
        tallies = [
            reconstruct(partial(code_of, g, cells), make, originals, rows, rng) for g in gates
        ]
        own = zip(
            findings(tallies[-1], originals.scales, published, responses),
            tallies[0].error_ratio(),
            strict=True,
        )
        found += [(replace(row, ungated_error=float(held)), bins) for (row, bins), held in own]

    pairs = shuffles(rng.permutation(len(used))[:PERTURBED_ROWS], rows.weights[used], 1, rng)
    leaning = LossRise(len(found), rows.blocks.max() + 1).add(
        subject.borrowed.model,
        inputs.batch,
        inputs.positions,
        mean_squared_error(clean),
        baseline=clean,
        pairs=(used[pairs[0]], used[pairs[1]]),
        weights=rows.weights,
        blocks=rows.blocks,
    )
    perturbation = leaning.estimate().value.tolist()
    features = tuple(
        replace(row, perturbation=p) for (row, _), p in zip(found, perturbation, strict=True)
    )
    chosen = ", the narrowest hidden one" if layer is None else ""
    result = Bottleneck(
        features=features,
        bins=tuple(one for _, bins in found for one in bins),
        published=published,
        layer=tap.name,
        details=f"Your network's code at layer `{tap.name}`{chosen}, of shape {tap.layer.shape}; "
        f"rebuilt on {len(rows.split.test):,} rows that the decoder had not seen.",
        warnings=saturation_warning(features) if published else (),
        notes=subject.notes,
    )
    return _scored(result, subject, clean, task) if subject.targets else result


def _channels_first(code: Tensor, layer: Layer, cells: tuple[int, ...], model: Any) -> Tensor:
    """Convolutions in PyTorch put channels first; Keras, recurrent and dense layers, last."""
    if code.ndim == 1 or code.ndim > 5:
        return code.reshape(len(code), -1)
    is_dense = isinstance(layer.module, torch.nn.RNNBase | torch.nn.Linear)
    follows_cells = code.shape[1:-1] == cells and code.shape[2:] != cells
    is_last = is_keras(model) or is_dense or follows_cells
    return code.movedim(-1, 1) if is_last else code


def _scored(result: Bottleneck, subject: Subject, predictions: np.ndarray, task: str) -> Bottleneck:
    loss = usual_loss(subject.targets, predictions, subject.borrowed, task, "auto")
    used = subject.rows
    if loss.scorable is None:
        return result
    kind, truth, predictions = loss.scorable
    metric, weights, truth = USUAL[kind], subject.weights[used], truth[used]
    guess = np.tile(np.average(truth, axis=0, weights=weights), (len(used), 1))
    own, guessing = (metric.prepare(truth, p) for p in (predictions[used], guess))
    gain = jackknife(lambda w: own(w) - guessing(w), weights, subject.blocks[used])
    return replace(
        result,
        setting=Setting(
            "y", kind, len(used), "scored on the rows given", metric.name, guessing(weights)
        ),
        score=as_score(jackknife(own, weights, subject.blocks[used])),
        believable=bool(gain.low > 0),
    )
