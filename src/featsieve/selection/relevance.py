"""A p-value for each feature, against being independent of the target and of all that predict it.

Five tests share the level, and a feature gets the best of them, as Bonferroni's rule allows. Each
looks at the feature against numbers that were made without it, so none needs held-out rows.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from featsieve.data.amounts import Quantile
from featsieve.data.axes import FeatureIndex, Outputs, PerFeature
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.objectives import Regression
from featsieve.data.rows import Fold, Splits
from featsieve.importance.engine import LossIncrease, fold_plan
from featsieve.learners.base import FoldData, Learner
from featsieve.learners.built_in import TreeLearner
from featsieve.learners.ridge import RidgeLearner
from featsieve.nn.hardware import Workers
from featsieve.selection.path import EliminationPath
from featsieve.selection.step import Step
from featsieve.stats.association import Association, label_association, pair_p_values

MOST_CERTAIN = 60  # Features that a model of the target is made from.
SUREST_INDIRECT = 0.001  # A smaller p-value would be read as strong evidence about the target.
N_ROUNDS = 2
WIDEST_MODEL = 40
SHUFFLED_ROWS = 1500


class Relevance(NamedTuple):
    p_values: PerFeature
    is_indirect: PerFeature  # Whether that comes from its tie to other features, which predict.
    correlations: np.ndarray  # Of each column with the target.


def relevance(dataset: Dataset, path: EliminationPath) -> Relevance:
    settings, rows = path.config.settings, dataset.rows
    alone, adjusted, with_fit, in_pairs, in_models = settings.test_shares

    def associated(scores: Outputs | None) -> Association:
        return label_association(
            dataset.table, dataset.target, rows.weights, rows.units, rows.time, scores
        )

    def by_feature(of_columns: np.ndarray) -> PerFeature:
        least = np.ones(len(dataset.features))
        np.minimum.at(least, dataset.feature_of_column, of_columns)
        return least * np.bincount(dataset.feature_of_column)

    plain = latest = associated(None)
    p_values = by_feature(plain.p_value) / alone
    # A faint effect shows better once the certain ones are taken out of the target.
    residuals = dataset.objective.scores(dataset.y_encoded)
    certain = np.arange(0)
    rounds: list[np.ndarray] = []
    for _ in range(N_ROUNDS):
        best = np.min([p_values, *rounds], axis=0)
        order = np.argsort(best, kind="stable")[:MOST_CERTAIN]
        more = np.union1d(certain, order[best[order] * len(best) < settings.certain_level])
        if len(more) in (len(certain), len(best)):
            break
        certain = more
        predictions, residuals = _fitted(dataset, certain, path.config.workers)
        latest = associated(residuals)
        rounds.append(by_feature(latest.p_value) / adjusted)
    shared = np.full(len(p_values), np.inf)
    if rounds:
        # What a feature shares with the certain ones shows better without the target's noise.
        shared = (by_feature(associated(predictions).p_value) / with_fit).clip(SUREST_INDIRECT)
        shared[certain] = np.inf  # The predictions were made from these.
        p_values = np.minimum(p_values, len(rounds) * np.min(rounds, axis=0))
    else:
        p_values *= alone / (alone + adjusted + with_fit)
    alone_at_best = latest._replace(p_value=np.minimum(plain.p_value, latest.p_value))
    paired = pair_p_values(dataset.table, residuals, rows.weights, alone_at_best)
    p_values = np.minimum(p_values, by_feature(paired) / in_pairs)
    trained = np.isin(dataset.features, path.dataset.features)
    p_values[trained] = np.minimum(p_values[trained], _model_p_values(path, residuals) / in_models)
    p_values = p_values.clip(max=1)
    return Relevance(np.minimum(p_values, shared), shared < p_values, plain.correlation)


def _fitted(dataset: Dataset, features: FeatureIndex, workers: Workers) -> tuple[Outputs, Outputs]:
    """Predictions and residuals of trees and a line on these features, for their training rows."""
    rows, everything = np.arange(len(dataset.table)), np.arange(len(features))
    fold = Fold(rows, rows)
    dataset = replace(dataset.with_features(features), splits=Splits((fold,), "all rows"))
    folds = [FoldData(dataset, fold, everything)]
    learners: list[Learner] = [TreeLearner(dataset, folds)]
    if dataset.table.is_flat:
        learners.append(RidgeLearner(dataset, folds))
    predictions = Step.train(dataset, learners, [everything], workers).each.mean(axis=0)
    residuals = -dataset.objective.gradient(dataset.held_out_y, predictions, dataset.rows.weights)
    for objective, at in dataset.objective.parts:
        if isinstance(objective, Quantile) or objective == Regression():
            residuals[:, at] = objective.scores(dataset.held_out_y[:, at] - predictions[:, at])
    return predictions, residuals


def _model_p_values(path: EliminationPath, residuals: Outputs) -> PerFeature:
    """Does what a feature adds to the held-out predictions go with the residuals?

    The rise in loss would be no test: a model can give two twins opposite weights, and then lose
    by a shuffle of either, though both are noise.
    """
    dataset = path.dataset.unrepeated()
    sizes = [size for size in path.sizes if size <= max(WIDEST_MODEL, path.sizes[0])]
    step = min((path.steps[size] for size in sizes), key=lambda one: one.loss.sum(axis=1).min())
    units = np.ones(residuals.shape[1])
    if dataset.target.parts:
        units = residuals.std(axis=0) * dataset.y_encoded.std(axis=0) + 1e-300

    def in_fold(k: int) -> LossIncrease:
        fit, fold = step.mixtures[k], dataset.folds[k]
        left = residuals[fold.test] / units
        if len(left) > 1:
            left = left - np.average(left, axis=0, weights=dataset.rows.weights[fold.test])
        tally, features = (
            LossIncrease(len(dataset.features), dataset.rows.n_blocks),
            np.unique(fit.features),
        )
        tally.add(
            fit.model,
            fit.held_out,
            fit.positions(features),
            lambda predictions, rows: -(predictions * left[rows]).sum(axis=-1),
            fit.predictions,
            fold_plan(dataset, fold, SHUFFLED_ROWS, dataset.rng(Stream.PERMUTATION, k)),
            features,
        )
        return tally

    found = LossIncrease.pooled(
        path.config.workers.map(in_fold, range(len(dataset.folds)))
    ).estimate()
    # Folds train on each other's test rows, which doubles the variance.
    return replace(found, error=np.sqrt(2) * found.error + 1e-9 * np.abs(found.value).max()).p_value
