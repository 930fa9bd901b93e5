"""Perturbation of the built-in network, trained on the user's table."""

from dataclasses import replace

import numpy as np
import torch

from featsieve.data.folds import thinned
from featsieve.data.study import Study
from featsieve.importance.alarms import alarms
from featsieve.importance.built_in import set_aside_note, trained_features
from featsieve.importance.correlation import correlated_features, rank_basis
from featsieve.importance.engine import LossRise, Shuffling
from featsieve.importance.fold_curves import MOST_CURVES, fold_curves
from featsieve.importance.perturbation.tabulation import tabulate
from featsieve.models.judges import FoldData, NetworkJudge
from featsieve.models.scoring.losses import log_loss, mean_squared_error
from featsieve.models.scoring.scoreboard import Scoreboard
from featsieve.report.progress import tracked
from featsieve.results.importance import Importance, best_first, stands_out

ROWS_FOR_CORRELATION = 5000
TRAINING_STEPS = 500


def of_built_in_network(study: Study, n_repeats: int, device: torch.device) -> Importance:
    number = trained_features(study)
    everything = np.arange(len(number))
    folds = [FoldData(study, fold, everything) for fold in study.folds]
    fitted = NetworkJudge(study, folds, device, TRAINING_STEPS).fit([everything] * len(folds))
    sample = thinned(len(study.table), ROWS_FOR_CORRELATION)
    basis = rank_basis(
        study.table.take(sample), study.rows.weights[sample], study.target.take(sample)
    )
    sets = correlated_features(basis, study.feature_of_column)
    is_amount = study.target.task == "regression"
    tally = LossRise(len(number) + len(sets), study.blocks.max() + 1)
    for k, fold in enumerate(tracked(study.folds, "Perturbing")):
        one = fitted[k]
        features = [*one.positions(everything), *(np.concatenate(one.positions(s)) for s in sets)]
        loss = (mean_squared_error if is_amount else log_loss)(study.truth[fold.test])
        weights, blocks = study.rows.weights[fold.test], study.blocks[fold.test]
        shuffling = Shuffling.draw(weights, blocks, study.rng(2, k), n_repeats=n_repeats)
        tally.add(one.model, one.held_out, features, loss, one.predictions, shuffling)
    measure = f"rise in {'mean squared error' if is_amount else 'log loss'}"
    places = [number.get(name) for name in study.members]
    result = tabulate(list(study.members), places, sets, tally.estimate(), measure)
    board = Scoreboard.of_study(study)
    predictions = np.concatenate([one.predictions for one in fitted])
    ranked = best_first(result.features)
    leading = [row.feature for row in ranked if stands_out(row, ranked)][:MOST_CURVES]
    curves = fold_curves(study, len(folds) - 1, folds[-1], fitted[-1:], leading)
    return replace(
        result,
        curves=tuple(point for name in leading for point in curves.get(name, ())),
        setting=board.setting(study),
        score=board.score(predictions),
        details="The built-in network, measured on held-out rows.",
        believable=board.beats_guessing(predictions),
        warnings=alarms(study),
        notes=study.notes + set_aside_note(study),
    )
