"""Perturbation of a user's trained model."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from featsieve.adapters.losses import objective_loss, usual_loss
from featsieve.data.axes import FeaturePositions
from featsieve.data.target import TargetOptions
from featsieve.importance.context import ModelContext, ModelScore
from featsieve.importance.engine import PermutationPlan, loss_increase
from featsieve.importance.perturbation.tabulation import tabulate
from featsieve.importance.perturbation.user_loss import loss_name, on_arrays, user_loss_increase
from featsieve.nn.hardware import cluster_size, on_cluster
from featsieve.results.importance import Importance
from featsieve.stats.correlation import correlated_features, rank_basis
from featsieve.stats.scoring import Loss, error_rate, mean_squared_error
from featsieve.stats.uncertainty import Estimate

ROWS_FOR_CORRELATION = 500
WORSE_THAN_GUESSING = (
    "The model does worse than guessing on these rows. Check that X is scaled, and y is coded, as "
    "in training."
)


@dataclass(frozen=True)
class PermutationOptions:
    """What the user asked to have measured."""

    n_repeats: int
    loss: Any
    target: TargetOptions
    outputs: str

    @property
    def has_objective(self) -> bool:
        """Whether the user named the loss, so that it is not read off the model's outputs."""
        is_named = self.target.loss not in ("auto", "log_loss", "squared_error")
        return self.loss is None and (is_named or self.target.task == "survival")

    def row_loss(self, context: ModelContext, baseline: np.ndarray) -> Loss:
        if context.target is not None:
            loss = objective_loss(context.target, baseline, context.rows, context.weights)
            return replace(loss, name=f"rise in {loss.name}")
        if context.targets:
            task = self.target.task
            if task == "auto" and self.target.loss != "auto":
                task = "classification" if self.target.loss == "log_loss" else "regression"
            usual = usual_loss(context.targets, baseline, context.wrapped, task, self.outputs)
            return replace(usual, name=f"rise in {usual.name}")
        if context.wrapped.outputs.labels:
            return Loss("share of changed labels", error_rate(baseline))
        return Loss("mean squared change in the prediction", mean_squared_error(baseline))


@dataclass(frozen=True, eq=False)
class PermutationResult:
    name: str
    rise: Estimate
    before: float
    model_score: ModelScore | None = None


OpenContext = Callable[[], AbstractContextManager[ModelContext]]


def permute_user_model(open_context: OpenContext, options: PermutationOptions) -> Importance:
    """On a cluster, each worker examines the model afresh and takes a block of the features."""
    with open_context() as context:
        features, sets = with_correlated_sets(context)
        if (n_workers := min(cluster_size(), len(features))) < 2:
            found = _measure(context, features, options)
        else:
            blocks = np.array_split(np.arange(len(features)), n_workers)
            remote = partial(_measure_afresh, open_context, options)
            parts = on_cluster([partial(remote, [features[i] for i in block]) for block in blocks])
            found = replace(parts[0], rise=Estimate.joined([part.rise for part in parts]))
    return build_result(context, sets, found, len(context.rows))


def with_correlated_sets(context: ModelContext) -> tuple[FeaturePositions, list[np.ndarray]]:
    """Each feature's positions and then each correlated set's; and the features in each set."""
    positions = context.inputs.positions
    sample = context.sample(ROWS_FOR_CORRELATION)
    owner = np.empty(len(context.inputs.names), dtype=int)
    for feature, at in enumerate(positions):
        owner[at] = feature
    basis = rank_basis(context.inputs.flat_table(sample), context.weights[sample])
    sets = correlated_features(basis, owner)
    return [*positions, *(np.flatnonzero(np.isin(owner, one)) for one in sets)], sets


def build_result(
    context: ModelContext, sets: list[np.ndarray], found: PermutationResult, n_rows: int
) -> Importance:
    if not np.isfinite([found.before, *found.rise.value, *found.rise.error]).all():
        raise ValueError(
            "The loss is infinite or undefined on these rows. Check that X is scaled, and y is "
            "coded, as in training."
        )
    names = list(context.inputs.features)
    setting, score, _ = found.model_score or (None, None, None)
    is_worse = setting and score and score.value < setting.guessing
    return replace(
        tabulate(names, range(len(names)), sets, found.rise, found.name),
        loss=found.before if context.targets else None,
        details=f"Your model, on {n_rows:,} rows; intervals resample {context.resampled}.",
        setting=setting,
        score=score,
        warnings=(WORSE_THAN_GUESSING,) if is_worse else (),
        notes=context.notes,
    )


def _measure_afresh(
    open_context: OpenContext, options: PermutationOptions, features: FeaturePositions
) -> PermutationResult:
    with open_context() as context:
        return _measure(context, features, options)


def _measure(
    context: ModelContext, features: FeaturePositions, options: PermutationOptions
) -> PermutationResult:
    model, data = context.wrapped.model, context.inputs.batch
    used, weights = context.rows, context.weights
    baseline = context.predictions()
    plan = PermutationPlan.draw(
        weights, context.blocks, context.rng, n_repeats=options.n_repeats, among=used
    )
    if options.loss is not None:
        name = f"rise in {loss_name(options.loss)}"
        y = np.hstack(list(context.targets.values()))
        user_loss = on_arrays(options.loss, list(context.wrapped.shapes.values()))
        rise, before = user_loss_increase(model, data, features, user_loss, y, baseline, plan)
        return PermutationResult(name, rise, before)
    loss = options.row_loss(context, baseline)
    rise = loss_increase(model, data, features, loss.of, baseline, plan)
    before = float(np.average(loss.of(baseline[used], used), weights=weights[used]))
    return PermutationResult(loss.name, rise, before, context.model_score(loss))
