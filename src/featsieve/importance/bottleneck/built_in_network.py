"""Reconstruction from the built-in network, trained on the user's table."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from featsieve.adapters.torch_model import TorchModel
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.diagnostics import diagnose
from featsieve.importance.bottleneck.feature_results import (
    PERTURBED_ROWS,
    RESPONSE_ROWS,
    FeatureResult,
    feature_results,
    saturation_warning,
    with_perturbation,
)
from featsieve.importance.bottleneck.rebucketing import (
    NOTHING_TO_BUCKET,
    bucket_numbers,
    compared,
)
from featsieve.importance.bottleneck.reconstruction import N_SLOTS, DecoderSplit, reconstruct
from featsieve.importance.bottleneck.targets import ReconstructionTargets
from featsieve.importance.built_in import set_aside_note, trained_features
from featsieve.importance.engine import PermutationPlan
from featsieve.importance.sweeps import spread_over, sweep
from featsieve.learners.base import FoldData
from featsieve.learners.built_in import kl_weight_scale
from featsieve.learners.estimators import inner_split
from featsieve.nn.decoders import FittedDecoder
from featsieve.nn.gated import FoldNetworks, default_kl_weight
from featsieve.results.bottleneck import Bottleneck, RebuiltFeature
from featsieve.stats.scoring import HeldOutScorer

CODE_LAYER = 2
KL_WEIGHT_FACTOR = 4
CLOSING_STEPS = 100
LUCKY_NATS = 10


def train_predictor(
    dataset: Dataset, data: FoldData, code_width: int, kl_weight: float, device: torch.device
) -> tuple[FoldNetworks, np.ndarray]:
    """The network, and the column at each input position. A `kl_weight` of 0 means no gates."""
    encoded = data.encoder.for_network(data.table.values)
    split = inner_split(dataset, data.fold.train, dataset.rng(Stream.GATE_SPLIT))
    network = FoldNetworks(
        [encoded.values],
        dataset.y_encoded,
        dataset.objective,
        [split],
        dataset.rows.weights,
        dataset.rng(Stream.NETWORK),
        device,
        hidden=(64, code_width, 32),
        gated=kl_weight > 0,
    )
    steps = int(np.clip(len(data.fold.train) / 12, 150, 400))
    for share in (0.25, 1):  # Information is cheap while interactions are being found.
        network.train(steps, share * kl_weight * kl_weight_scale(dataset))
    if kl_weight:
        # On few rows, a useless feature helps a little by luck.
        luck = LUCKY_NATS / len(split.test)
        network.train(CLOSING_STEPS, (kl_weight + luck) * kl_weight_scale(dataset), gates_only=True)
    return network, encoded.owner


def reconstruct_from_built_in_network(
    dataset: Dataset, code_width: int, published: bool, device: torch.device
) -> Bottleneck:
    fold = dataset.folds[-1]
    n_columns = len(trained_features(dataset))
    data = FoldData(dataset, fold, np.arange(n_columns))
    rng = dataset.rng(Stream.RECONSTRUCTION)
    kl_weight = 0 if published else KL_WEIGHT_FACTOR * default_kl_weight(n_columns)
    network, owner = train_predictor(dataset, data, code_width, kl_weight, device)
    encode = network.frozen(0, n_layers=CODE_LAYER)

    def code_of(rows: Tensor) -> Tensor:
        return encode(network.noisy_inputs(rows))

    targets = ReconstructionTargets.of_table(data.table.without_padding(), fold.train, device)
    cells = data.table.values.shape[2:]
    make = partial(FittedDecoder, cells=cells, n_columns=n_columns, n_bins=N_SLOTS)
    tally = reconstruct(
        code_of, make, targets, DecoderSplit(fold, dataset.rows.weights, dataset.rows.blocks), rng
    )

    model = TorchModel(network.frozen(0), device, link=network.links[0])
    held_out = Batch.encoded(network.inputs(0, fold.test), data.table.padding)
    predictions = model.predict_all(held_out)
    weights = dataset.rows.weights[fold.test]
    positions = [np.flatnonzero(owner == column) for column in range(n_columns)]
    grid = Batch((data.encoder.for_network(spread_over(targets.scales.middles, cells)).values,))
    some = held_out.take(rng.permutation(len(weights))[:RESPONSE_ROWS])
    responses = None if published else sweep(model, some, grid, positions)
    found = feature_results(tally, targets.scales, published, responses)
    plan = PermutationPlan.draw(
        weights, dataset.rows.blocks[fold.test], rng, most_rows=PERTURBED_ROWS
    )
    found = with_perturbation(found, model, held_out, positions, predictions, plan)
    by_name = {one.row.feature: one for one in found}
    in_order = [
        by_name.get(name, FeatureResult(RebuiltFeature(name), [])) for name in dataset.names
    ]
    saturated = saturation_warning([one.row for one in found]) if published else ()
    scorer = HeldOutScorer.of_dataset(dataset, folds=[fold])
    return Bottleneck(
        features=tuple(one.row for one in in_order),
        bins=tuple(interval for one in in_order for interval in one.bins),
        published=published,
        details=f"The built-in network, with a code of {code_width} numbers.",
        setting=scorer.setting(dataset),
        score=scorer.score(predictions),
        believable=scorer.beats_baseline(predictions),
        warnings=diagnose(dataset) + saturated,
        notes=dataset.notes + set_aside_note(dataset),
    )


def with_second_pass(
    first: Bottleneck, dataset: Dataset, code_width: int, device: torch.device
) -> Bottleneck:
    buckets = {row.feature: row.bucket_edges for row in first.features if row.is_piecewise}
    if not buckets:
        return replace(first, notes=(*first.notes, NOTHING_TO_BUCKET))
    values = dataset.table.dense().copy()
    for name, edges in buckets.items():
        column = dataset.table.names.index(name)
        values[:, column] = bucket_numbers(values[:, column], edges)
    bucketed = replace(dataset, table=replace(dataset.table, values=values))
    second = reconstruct_from_built_in_network(bucketed, code_width, first.published, device)
    return replace(
        first,
        features=tuple(map(compared, first.features, second.features, strict=True)),
        rebucketed=tuple(buckets),
        score_rebucketed=second.score,
    )
