"""Perturbation of a user's trained model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featsieve.data.batches import Features
from featsieve.data.inputs import Inputs
from featsieve.importance.correlation import correlated_features, rank_basis
from featsieve.importance.engine import LossRise, shuffles
from featsieve.importance.perturbation.own_loss import loss_name, own_loss_rise
from featsieve.importance.perturbation.tabulation import tabulate
from featsieve.importance.subject import Subject, examine
from featsieve.models.borrowing.matching import usual_loss
from featsieve.models.scoring.losses import Loss, mean_squared_error
from featsieve.models.scoring.metrics import USUAL
from featsieve.models.scoring.uncertainty import Estimate
from featsieve.models.workers import cluster_size, on_cluster
from featsieve.results.importance import Importance

ROWS_FOR_CORRELATION = 500
BACKWARDS = "The model does far worse than guessing. Check that y is coded as in training."


@dataclass(frozen=True)
class Measure:
    """What the user asked to have measured."""

    n_repeats: int
    loss: Any
    task: str
    outputs: str

    def row_loss(self, subject: Subject, baseline: np.ndarray) -> Loss:
        if subject.targets:
            usual = usual_loss(subject.targets, baseline, subject.borrowed, self.task, self.outputs)
            return replace(usual, name=f"rise in {usual.name}")
        if subject.borrowed.outputs.labels:
            return Loss(
                "share of changed labels", "", lambda p, at: 1.0 * (p != baseline[at]).any(-1)
            )
        return Loss("mean squared change in the prediction", "", mean_squared_error(baseline))


@dataclass(frozen=True, eq=False)
class Measured:
    name: str
    rise: Estimate
    before: float
    warnings: tuple[str, ...] = ()


def of_own_model(
    model: Any, inputs: Inputs, y: Any, measure: Measure, rows: dict[str, Any]
) -> Importance:
    with examine(model, inputs, y, **rows) as subject:
        features, sets = with_correlated_sets(subject)
        if (n_workers := min(cluster_size(), len(features))) < 2:
            found = _measure(subject, features, measure)
        else:
            blocks = np.array_split(np.arange(len(features)), n_workers)
            remote = partial(_measure_afresh, model, inputs, y, measure, rows)
            parts = on_cluster([partial(remote, [features[i] for i in block]) for block in blocks])
            found = replace(parts[0], rise=Estimate.joined([part.rise for part in parts]))
    return written_up(subject, sets, found, len(subject.rows))


def with_correlated_sets(subject: Subject) -> tuple[Features, list[np.ndarray]]:
    """Each feature's positions and then each correlated set's; and the features in each set."""
    positions = subject.inputs.positions
    sample = subject.sample(ROWS_FOR_CORRELATION)
    owner = np.empty(len(subject.inputs.names), dtype=int)
    for feature, own in enumerate(positions):
        owner[own] = feature
    basis = rank_basis(subject.inputs.flat_table(sample), subject.weights[sample])
    sets = correlated_features(basis, owner)
    return [*positions, *(np.flatnonzero(np.isin(owner, one)) for one in sets)], sets


def written_up(
    subject: Subject, sets: list[np.ndarray], found: Measured, n_rows: int
) -> Importance:
    names = list(subject.inputs.features)
    return replace(
        tabulate(names, range(len(names)), sets, found.rise, found.name),
        loss=found.before if subject.targets else None,
        details=f"Your model, on {n_rows:,} rows; intervals resample {subject.resampled}.",
        warnings=found.warnings,
        notes=subject.notes,
    )


def _measure_afresh(
    model: Any, inputs: Inputs, y: Any, measure: Measure, rows: dict[str, Any], features: Features
) -> Measured:
    with examine(model, inputs, y, **rows) as subject:
        return _measure(subject, features, measure)


def _measure(subject: Subject, features: Features, measure: Measure) -> Measured:
    used = subject.rows
    weights = subject.weights
    baseline = subject.predictions()
    order = shuffles(np.arange(len(used)), weights[used], measure.n_repeats, subject.rng)
    what = (subject.borrowed.model, subject.inputs.batch, features)
    how: dict[str, Any] = {
        "baseline": baseline,
        "pairs": (used[order[0]], used[order[1]]),
        "weights": weights,
        "blocks": subject.blocks,
    }
    if measure.loss is not None:
        name = f"rise in {loss_name(measure.loss)}"
        y = np.hstack(list(subject.targets.values()))
        return Measured(name, *own_loss_rise(*what, measure.loss, y=y, **how))
    loss = measure.row_loss(subject, baseline)
    rise = LossRise(len(features), subject.blocks.max() + 1).add(*what, loss.of, **how).estimate()
    before = float(np.average(loss.of(baseline[used], used), weights=weights[used]))
    return Measured(loss.name, rise, before, backwards_warning(loss, weights))


def backwards_warning(loss: Loss, weights: np.ndarray) -> tuple[str, ...]:
    if loss.scorable is None or loss.scorable[0] == "multiclass":
        return ()
    task, truth, predictions = loss.scorable
    score = USUAL[task].prepare(truth, predictions)(weights)
    return (BACKWARDS,) if score < (0.3 if task == "binary" else -0.5) else ()
