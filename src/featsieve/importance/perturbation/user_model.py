"""Perturbation of a user's trained model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from featsieve.adapters.losses import objective_loss, usual_loss
from featsieve.data.axes import FeaturePositions
from featsieve.data.target import TargetOptions
from featsieve.importance import conditional
from featsieve.importance.context import ModelCall, ModelContext, ModelScore, model_context
from featsieve.importance.engine import LossIncrease, PermutationPlan, PlainSampler, Sampler
from featsieve.importance.perturbation.tabulation import output_rows, tabulate
from featsieve.importance.perturbation.user_loss import (
    by_query,
    loss_name,
    on_arrays,
    one_metric,
    query_loss_increase,
    scorer_loss,
    user_loss_increase,
)
from featsieve.nn.hardware import cluster_size, on_cluster
from featsieve.results.importance import Importance
from featsieve.stats.correlation import correlated_features, rank_basis
from featsieve.stats.scoring import Loss, error_rate, mean_squared_error, squared_errors
from featsieve.stats.uncertainty import Estimate

ROWS_FOR_CORRELATION = 500
MOST_OUTPUT_CELLS, MOST_OUTPUTS = 20_000, 200  # Beyond that, outputs are not measured one by one.
FAR_WORSE = 1.25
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
    conditional: bool = False
    scoring: Any = None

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
        return Loss(
            "mean squared change in the prediction",
            mean_squared_error(baseline),
            each=squared_errors(baseline),
        )


@dataclass(frozen=True, eq=False)
class PermutationResult:
    name: str
    rise: Estimate
    before: float
    model_score: ModelScore | None = None
    outputs: Sequence[str] = ()
    by_output: Estimate | None = None  # (features, outputs)
    guessing: float | None = None  # The loss of guessing, where it is the log loss.


def permute_user_model(call: ModelCall, options: PermutationOptions) -> Importance:
    """On a cluster, each worker examines the model afresh and takes a block of the features."""
    with model_context(call) as context:
        features, sets = with_correlated_sets(context)
        if (n_workers := min(cluster_size(), len(features))) < 2 or options.conditional:
            found = _measure(context, features, options)
        else:
            blocks = np.array_split(np.arange(len(features)), n_workers)
            remote = partial(_measure_afresh, call, options)
            parts = on_cluster(
                [partial(remote, [features[i] for i in block.tolist()]) for block in blocks]
            )
            found = _joined(parts)
    n_rows = len(context.sample(conditional.MOST_ROWS) if options.conditional else context.rows)
    return replace(build_result(context, sets, found, n_rows), conditional=options.conditional)


def _joined(parts: Sequence[PermutationResult]) -> PermutationResult:
    by_output = [part.by_output for part in parts if part.by_output is not None]
    rise = Estimate.joined([part.rise for part in parts])
    return replace(parts[0], rise=rise, by_output=Estimate.joined(by_output) if by_output else None)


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
    warnings: tuple[str, ...] = ()
    if setting and score and score.value < setting.guessing:
        warnings = (WORSE_THAN_GUESSING,)
    elif found.guessing and found.before > FAR_WORSE * found.guessing:
        warnings = (
            f"The model's log loss is {found.before:.3g}, where guessing has {found.guessing:.3g}, "
            "so its probabilities are far off, which can distort this ranking. Check that X is "
            "scaled as in training. If it was trained with class weights, use scoring='roc_auc'.",
        )
    return replace(
        tabulate(names, range(len(names)), sets, found.rise, found.name),
        outputs=output_rows(
            names, range(len(names)), found.outputs, found.by_output or found.rise[:, None]
        ),
        axes=_axis_labels(context),
        loss=found.before if context.targets else None,
        details=f"Your model, on {n_rows:,} rows; intervals resample {context.resampled}.",
        setting=setting,
        score=score,
        warnings=warnings,
        notes=context.notes,
    )


def _axis_labels(context: ModelContext) -> tuple[tuple[str, ...], ...]:
    """Where the features are the pairs of two axes, and no groups break them up."""
    inputs = context.inputs
    pairs = next(one for one in inputs.inputs if not one.is_fixed).pairs
    return pairs.labels if pairs and len(pairs.names) == len(inputs.features) else ()


def _measure_afresh(
    call: ModelCall, options: PermutationOptions, features: FeaturePositions
) -> PermutationResult:
    with model_context(call) as context:
        return _measure(context, features, options)


def _measure(
    context: ModelContext, features: FeaturePositions, options: PermutationOptions
) -> PermutationResult:
    data, baseline = context.inputs.batch, context.predictions()
    used = context.sample(conditional.MOST_ROWS) if options.conditional else context.rows
    plan = PermutationPlan.draw(
        context.weights, context.blocks, context.rng, n_repeats=options.n_repeats, among=used
    )
    measure = partial(
        _by_function if options.loss is not None or options.scoring is not None else _by_row,
        context,
        options,
        baseline,
        plan,
    )
    if not options.conditional:
        return measure(features, PlainSampler(data))
    matcher = conditional.Matcher(context.inputs.flat_table(used), context.rng)
    place = np.zeros(len(data), dtype=int)
    place[used] = np.arange(len(used))
    # Correlated sets overlap the features, so they need donors of their own.
    n_single = len(context.inputs.features)
    layers = filter(len, (features[:n_single], features[n_single:]))
    return _joined(
        [
            measure(some, conditional.MatchedSampler.of(matcher, some, data.take(used), place))
            for some in layers
        ]
    )


def _by_row(
    context: ModelContext,
    options: PermutationOptions,
    baseline: np.ndarray,
    plan: PermutationPlan,
    features: FeaturePositions,
    sampler: Sampler,
) -> PermutationResult:
    """For a loss that is a sum over rows."""
    loss, used, wrapped = options.row_loss(context, baseline), context.rows, context.wrapped
    n_outputs = 0 if loss.each is None else loss.each(baseline[:1], np.arange(1)).shape[-1]
    is_split = (
        1
        < n_outputs
        <= min(MOST_OUTPUTS, max(MOST_OUTPUT_CELLS // len(context.inputs.features), 2))
    )

    def losses(predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        total = loss.of(predictions, rows)[None]
        if not (is_split and loss.each):
            return total
        return np.concatenate([total, np.moveaxis(loss.each(predictions, rows), -1, 0)])

    tally = LossIncrease(len(features), plan.blocks.max() + 1, 1 + is_split * n_outputs)
    tally.add(wrapped.model, context.inputs.batch, features, losses, baseline, plan, None, sampler)
    rise = tally.estimate()
    before = float(np.average(loss.of(baseline[used], used), weights=context.weights[used]))
    found = PermutationResult(loss.name, rise[0], before, context.model_score(loss))
    if loss.name.endswith("log loss") and loss.scorable and loss.scorable.target:
        shares = np.bincount(loss.scorable.target.values[used].astype(int), context.weights[used])
        found = replace(found, guessing=float(special.entr(shares / shares.sum()).sum()))
    if not is_split:
        return found
    names = wrapped.output_names()
    if len(context.targets) > 1 or n_outputs != len(names):
        names = [
            key if isinstance(key, str) else f"head {key}"
            for key in wrapped.shapes
            if key in context.targets
        ]
    return replace(found, outputs=names, by_output=rise[1:].transposed())


def _by_function(
    context: ModelContext,
    options: PermutationOptions,
    baseline: np.ndarray,
    plan: PermutationPlan,
    features: FeaturePositions,
    sampler: Sampler,
) -> PermutationResult:
    """For the user's loss or scorer, which sees many rows at once."""
    if not context.targets:
        raise ValueError(
            "A loss or a scorer needs y, but the loader has no target. Name it with y=."
        )
    model, data = context.wrapped.model, context.inputs.batch
    if options.scoring is not None:
        usual = options.row_loss(context, baseline)
        if usual.scorable is None or (target := usual.scorable.target) is None:
            raise ValueError(
                "scoring needs a model that gives amounts, or scores for the classes of one "
                "target. Use loss= for this one."
            )
        metric = one_metric(target, options.scoring, context.weights, options.target.pos_label)
        loss = scorer_loss(metric, target.encoded(), usual.scorable.finish)
        rise, before = user_loss_increase(
            model, data, features, loss, np.arange(len(data))[:, None], baseline, plan, sampler
        )
        return PermutationResult(
            f"fall in {metric.name}", rise, -before, context.model_score(usual)
        )
    name, y = f"rise in {loss_name(options.loss)}", np.hstack(list(context.targets.values()))
    loss, rows = (
        on_arrays(options.loss, list(context.wrapped.shapes.values())),
        np.unique(plan.rows),
    )
    if (groups := context.usable.groups) is not None:
        groups = groups[np.argsort(context.rows)][np.isin(np.sort(context.rows), rows)]
        if losses := by_query(loss, y[rows], baseline[rows], groups):
            return PermutationResult(
                name, *query_loss_increase(model, data, features, losses, baseline, plan, sampler)
            )
    return PermutationResult(
        name, *user_loss_increase(model, data, features, loss, y, baseline, plan, sampler)
    )
