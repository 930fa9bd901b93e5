"""What shuffling each feature costs on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from featsieve.data.folds import Fold
from featsieve.data.study import Study
from featsieve.importance.engine import LossRise, Shuffling
from featsieve.models.scoring.losses import squared_error
from featsieve.report.progress import tracked
from featsieve.selection.elimination.path import Step

# Shuffled rows per feature over all folds: small tables repeat, large ones take a sample.
ROWS_AT_CHOSEN_SIZE = (1500, 2_000_000)
ROWS_PER_LARGER_SIZE = 15_000
FEWEST_ROWS = 150
MOST_REPEATS = 5


def contributions(
    study: Study,
    steps: Sequence[Step],
    chosen: int,
    judges: np.ndarray,
) -> list[LossRise]:
    """In each fold, the rise in squared error, averaged over the judges, for every feature.

    Each fold measures a feature in its smallest model that still holds it, down to the chosen
    size. So no feature is judged on rows that helped to choose it.
    """
    tallies = [LossRise(len(study.features), study.blocks.max() + 1) for _ in study.folds]
    for k, fold in enumerate(tracked(study.folds, "Measuring")):
        rng = study.rng(2, k)
        loss = squared_error(study.tamed(fold)[fold.test])
        for index, step in enumerate(steps[: chosen + 1]):
            if index == chosen:
                features = step.ranked[k]
                budget = np.clip(len(study.held_out), *ROWS_AT_CHOSEN_SIZE)
            else:
                features = step.ranked[k][steps[index + 1].size :]
                budget = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
            shuffling = _shuffling(study, fold, max(budget // len(study.folds), 2), rng)
            for one in (step.fitted[judge][k] for judge in judges):
                positions = one.positions(features)
                tallies[k].add(
                    one.model, one.held_out, positions, loss, one.predictions, shuffling, features
                )
    return tallies


def _shuffling(study: Study, fold: Fold, n_rows: int, rng: np.random.Generator) -> Shuffling:
    """About `n_rows` pairs, which together weigh as much as the fold's held-out rows."""
    weights, n_held = study.rows.weights[fold.test], len(fold.test)
    n_repeats = min(ceil(n_rows / n_held), MOST_REPEATS)
    drawn = Shuffling.draw(
        weights, study.blocks[fold.test], rng, n_repeats=n_repeats, most_rows=n_rows
    )
    return replace(drawn, weights=weights * n_held / len(drawn.rows))
