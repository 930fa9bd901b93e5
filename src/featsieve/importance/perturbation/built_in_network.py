"""Perturbation of the built-in network, trained on the user's table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from featsieve.data.axes import FeatureIndex
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.rows import subsample
from featsieve.diagnostics import diagnose
from featsieve.importance import conditional
from featsieve.importance.built_in import set_aside_note, trained_features
from featsieve.importance.engine import LossIncrease, PermutationPlan, PlainSampler, Sampler
from featsieve.importance.perturbation.tabulation import output_rows, tabulate
from featsieve.importance.perturbation.user_loss import one_metric, scorer_loss, user_loss_increase
from featsieve.importance.perturbation.user_model import PermutationOptions
from featsieve.importance.sweeps import MOST_CURVES, fold_curves
from featsieve.learners.base import FoldData, FoldFit
from featsieve.learners.built_in import NetworkLearner
from featsieve.report.progress import tracked
from featsieve.results.importance import Importance, best_first, stands_out
from featsieve.stats.correlation import correlated_features, rank_basis
from featsieve.stats.scoring import HeldOutScorer, log_loss, mean_loss_name, total_and_each
from featsieve.stats.uncertainty import Estimate

ROWS_FOR_CORRELATION = 5000
TRAINING_STEPS = 500


def permute_built_in_network(
    dataset: Dataset, options: PermutationOptions, device: torch.device
) -> Importance:
    number = trained_features(dataset)
    if options.scoring is not None:  # A bad one fails now, not after training.
        one_metric(dataset.target, options.scoring, dataset.rows.weights, options.target.pos_label)
    everything = np.arange(len(number))
    folds = [FoldData(dataset, fold, everything) for fold in dataset.folds]
    fitted = NetworkLearner(dataset, folds, device, TRAINING_STEPS).fit([everything] * len(folds))
    sample = subsample(len(dataset.table), ROWS_FOR_CORRELATION)
    basis = rank_basis(
        dataset.table.take(sample), dataset.rows.weights[sample], dataset.target.take(sample)
    )
    sets = correlated_features(basis, dataset.feature_of_column)
    rise, measure = _measure(dataset, folds, fitted, [*everything[:, None], *sets], options)
    names = list(dataset.members)
    places = [number.get(name) for name in names]
    result = tabulate(names, places, sets, rise[0], measure)
    targets = [part.name for part in dataset.target.parts] if len(rise.value) > 1 else []
    outputs = output_rows(names, places, targets, rise[1 if targets else 0 :].transposed())
    scorer = HeldOutScorer.of_dataset(dataset)
    predictions = np.concatenate([one.predictions for one in fitted])
    ranked = best_first(result.features)
    leading = [row.feature for row in ranked if stands_out(row, ranked)][:MOST_CURVES]
    curves = fold_curves(dataset, len(folds) - 1, folds[-1], fitted[-1], leading)
    return replace(
        result,
        curves=tuple(point for name in leading for point in curves.get(name, ())),
        outputs=outputs,
        conditional=options.conditional,
        setting=scorer.setting(dataset),
        score=scorer.score(predictions),
        details="The built-in network, measured on held-out rows.",
        believable=scorer.beats_baseline(predictions),
        warnings=diagnose(dataset),
        notes=dataset.notes + set_aside_note(dataset),
    )


def _measure(
    dataset: Dataset,
    folds: Sequence[FoldData],
    fitted: Sequence[FoldFit],
    sets: list[FeatureIndex],
    options: PermutationOptions,
) -> tuple[Estimate, str]:
    """(losses, sets of features): for all targets and then for each; and what was measured."""
    n_single, found = len(dataset.features), []
    pool = subsample(
        len(dataset.table), conditional.MOST_ROWS if options.conditional else len(dataset.table)
    )
    place = np.searchsorted(pool, np.arange(len(dataset.table))).clip(max=len(pool) - 1)
    matcher = (
        conditional.Matcher(dataset.table.take(pool), dataset.rng(Stream.CONDITIONAL_VALUES))
        if options.conditional
        else None
    )
    # Correlated sets overlap the features, so matched donors cannot serve both at once.
    for some in filter(len, (sets[:n_single], sets[n_single:]) if matcher else (sets,)):
        samplers: list[Sampler] = [PlainSampler(fit.held_out) for fit in fitted]
        if matcher:
            raw = Batch((folds[0].table.values[pool],))
            matched = conditional.MatchedSampler.of(
                matcher, [dataset.columns_of(one) for one in some], raw, place
            )
            samplers = [
                replace(matched, place=place[data.fold.test], encode=partial(_encoded, fit))
                for data, fit in zip(folds, fitted, strict=True)
            ]
        rise, measure = _over_folds(dataset, fitted, samplers, some, pool, options)
        found.append(rise.transposed())
    return Estimate.joined(found).transposed(), measure


def _encoded(fit: FoldFit, raw: Batch) -> Batch:
    return fit.encode(raw.parts[0])


def _over_folds(
    dataset: Dataset,
    fitted: Sequence[FoldFit],
    samplers: Sequence[Sampler],
    sets: list[FeatureIndex],
    pool: np.ndarray,
    options: PermutationOptions,
) -> tuple[Estimate, str]:
    objective, has_classes = dataset.objective, bool(dataset.target.classes)
    metric = options.scoring and one_metric(
        dataset.target, options.scoring, dataset.rows.weights, options.target.pos_label
    )
    tally, scored = (
        LossIncrease(len(sets), dataset.rows.n_blocks, 1 + len(dataset.target.parts)),
        [],
    )
    for k, fold in enumerate(tracked(dataset.folds, "Perturbing")):
        fit, y = fitted[k], dataset.y_encoded[fold.test]
        features = [np.flatnonzero(np.isin(fit.features, one)) for one in sets]
        weights, blocks = dataset.rows.weights[fold.test], dataset.rows.blocks[fold.test]
        rng, among = dataset.rng(Stream.PERMUTATION, k), np.flatnonzero(np.isin(fold.test, pool))
        plan = PermutationPlan.draw(weights, blocks, rng, n_repeats=options.n_repeats, among=among)
        if metric:
            rows, score = np.arange(len(y))[:, None], scorer_loss(metric, y, np.asarray)
            scored.append(
                user_loss_increase(
                    fit.model,
                    fit.held_out,
                    features,
                    score,
                    rows,
                    fit.predictions,
                    plan,
                    samplers[k],
                )[0]
            )
            continue
        loss = (
            log_loss(y)
            if has_classes
            else total_and_each(objective.held_at(y, fit.predictions, weights), y)
        )
        tally.add(fit.model, fit.held_out, features, loss, fit.predictions, plan, None, samplers[k])
    if not metric:
        return (
            tally.estimate(),
            f"rise in {'log loss' if has_classes else mean_loss_name(objective)}",
        )
    values, errors = np.array([(one.value, one.error) for one in scored]).swapaxes(0, 1)
    error = np.sqrt(np.nanmean(np.square(errors), axis=0) / len(scored))
    return Estimate(np.nanmean(values, axis=0), error, sum(one.n_blocks for one in scored))[
        None
    ], f"fall in {metric.name}"
