"""Perturbation of the built-in network, trained on the user's table."""

from dataclasses import replace

import numpy as np
import torch

from featsieve.data.dataset import Dataset, Stream
from featsieve.data.rows import subsample
from featsieve.diagnostics import diagnose
from featsieve.importance.built_in import set_aside_note, trained_features
from featsieve.importance.engine import LossIncrease, PermutationPlan
from featsieve.importance.perturbation.tabulation import tabulate
from featsieve.importance.sweeps import MOST_CURVES, fold_curves
from featsieve.learners.base import FoldData
from featsieve.learners.built_in import NetworkLearner
from featsieve.report.progress import tracked
from featsieve.results.importance import Importance, best_first, stands_out
from featsieve.stats.correlation import correlated_features, rank_basis
from featsieve.stats.scoring import HeldOutScorer, log_loss, mean_loss_name, row_loss

ROWS_FOR_CORRELATION = 5000
TRAINING_STEPS = 500


def permute_built_in_network(dataset: Dataset, n_repeats: int, device: torch.device) -> Importance:
    number = trained_features(dataset)
    everything = np.arange(len(number))
    folds = [FoldData(dataset, fold, everything) for fold in dataset.folds]
    fitted = NetworkLearner(dataset, folds, device, TRAINING_STEPS).fit([everything] * len(folds))
    sample = subsample(len(dataset.table), ROWS_FOR_CORRELATION)
    basis = rank_basis(
        dataset.table.take(sample), dataset.rows.weights[sample], dataset.target.take(sample)
    )
    sets = correlated_features(basis, dataset.feature_of_column)
    objective, has_classes = dataset.objective, bool(dataset.target.classes)
    tally = LossIncrease(len(number) + len(sets), dataset.rows.n_blocks)
    for k, fold in enumerate(tracked(dataset.folds, "Perturbing")):
        one = fitted[k]
        features = [*one.positions(everything), *(np.concatenate(one.positions(s)) for s in sets)]
        weights, blocks = dataset.rows.weights[fold.test], dataset.rows.blocks[fold.test]
        y = dataset.y_encoded[fold.test]
        loss = (
            log_loss(y)
            if has_classes
            else row_loss(objective.held_at(y, one.predictions, weights), y)
        )
        plan = PermutationPlan.draw(
            weights, blocks, dataset.rng(Stream.PERMUTATION, k), n_repeats=n_repeats
        )
        tally.add(one.model, one.held_out, features, loss, one.predictions, plan)
    measure = f"rise in {'log loss' if has_classes else mean_loss_name(objective)}"
    places = [number.get(name) for name in dataset.members]
    result = tabulate(list(dataset.members), places, sets, tally.estimate(), measure)
    scorer = HeldOutScorer.of_dataset(dataset)
    predictions = np.concatenate([one.predictions for one in fitted])
    ranked = best_first(result.features)
    leading = [row.feature for row in ranked if stands_out(row, ranked)][:MOST_CURVES]
    curves = fold_curves(dataset, len(folds) - 1, folds[-1], fitted[-1], leading)
    return replace(
        result,
        curves=tuple(point for name in leading for point in curves.get(name, ())),
        setting=scorer.setting(dataset),
        score=scorer.score(predictions),
        details="The built-in network, measured on held-out rows.",
        believable=scorer.beats_baseline(predictions),
        warnings=diagnose(dataset),
        notes=dataset.notes + set_aside_note(dataset),
    )
