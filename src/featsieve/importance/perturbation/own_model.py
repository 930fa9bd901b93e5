"""Perturbation of a user's trained model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featsieve.adapters.matching import usual_loss
from featsieve.data.batches import Features
from featsieve.importance.engine import PermutationPlan, loss_rise
from featsieve.importance.perturbation.own_loss import loss_name, on_arrays, own_loss_rise
from featsieve.importance.perturbation.tabulation import tabulate
from featsieve.importance.subject import Standing, Subject
from featsieve.learners.workers import cluster_size, on_cluster
from featsieve.results.importance import Importance
from featsieve.stats.correlation import correlated_features, rank_basis
from featsieve.stats.losses import Loss, error_rate, mean_squared_error
from featsieve.stats.uncertainty import Estimate

ROWS_FOR_CORRELATION = 500
WORSE_THAN_GUESSING = (
    "The model does worse than guessing on these rows. Check that X is scaled, and y is coded, as "
    "in training."
)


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
            return Loss("share of changed labels", "", error_rate(baseline))
        return Loss("mean squared change in the prediction", "", mean_squared_error(baseline))


@dataclass(frozen=True, eq=False)
class Measured:
    name: str
    rise: Estimate
    before: float
    standing: Standing | None = None


Examination = Callable[[], AbstractContextManager[Subject]]


def of_own_model(examination: Examination, measure: Measure) -> Importance:
    """On a cluster, each worker examines the model afresh and takes a block of the features."""
    with examination() as subject:
        features, sets = with_correlated_sets(subject)
        if (n_workers := min(cluster_size(), len(features))) < 2:
            found = _measure(subject, features, measure)
        else:
            blocks = np.array_split(np.arange(len(features)), n_workers)
            remote = partial(_measure_afresh, examination, measure)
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
    if not np.isfinite([found.before, *found.rise.value, *found.rise.error]).all():
        raise ValueError(
            "The loss is infinite or undefined on these rows. Check that X is scaled, and y is "
            "coded, as in training."
        )
    names = list(subject.inputs.features)
    setting, score, _ = found.standing or (None, None, None)
    is_worse = setting and score and score.value < setting.guessing
    return replace(
        tabulate(names, range(len(names)), sets, found.rise, found.name),
        loss=found.before if subject.targets else None,
        details=f"Your model, on {n_rows:,} rows; intervals resample {subject.resampled}.",
        setting=setting,
        score=score,
        warnings=(WORSE_THAN_GUESSING,) if is_worse else (),
        notes=subject.notes,
    )


def _measure_afresh(examination: Examination, measure: Measure, features: Features) -> Measured:
    with examination() as subject:
        return _measure(subject, features, measure)


def _measure(subject: Subject, features: Features, measure: Measure) -> Measured:
    model, data = subject.borrowed.model, subject.inputs.batch
    used, weights = subject.rows, subject.weights
    baseline = subject.predictions()
    plan = PermutationPlan.draw(
        weights, subject.blocks, subject.rng, n_repeats=measure.n_repeats, among=used
    )
    if measure.loss is not None:
        name = f"rise in {loss_name(measure.loss)}"
        y = np.hstack(list(subject.targets.values()))
        own = on_arrays(measure.loss, list(subject.borrowed.outputs.shapes.values()))
        rise, before = own_loss_rise(model, data, features, own, y, baseline, plan)
        return Measured(name, rise, before)
    loss = measure.row_loss(subject, baseline)
    rise = loss_rise(model, data, features, loss.of, baseline, plan)
    before = float(np.average(loss.of(baseline[used], used), weights=weights[used]))
    return Measured(loss.name, rise, before, subject.standing(loss))
