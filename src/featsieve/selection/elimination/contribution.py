"""What shuffling each feature costs on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import Fold
from featsieve.importance.engine import LossRise, PermutationPlan
from featsieve.report.progress import tracked
from featsieve.selection.elimination.path import Step
from featsieve.stats.losses import squared_error

# Shuffled rows per feature over all folds: small tables repeat, large ones take a sample.
ROWS_AT_CHOSEN_SIZE = (1500, 2_000_000)
ROWS_PER_LARGER_SIZE = 15_000
FEWEST_ROWS = 150
MOST_REPEATS = 5


def contributions(
    dataset: Dataset,
    steps: Sequence[Step],
    chosen: int,
    learners: np.ndarray,
) -> list[LossRise]:
    """In each fold, the rise in squared error, averaged over the judges, for every feature.

    Each fold measures a feature in its smallest model that still holds it, down to the chosen
    size. So no feature is judged on rows that helped to choose it.
    """
    tallies = [LossRise(len(dataset.features), dataset.blocks.max() + 1) for _ in dataset.folds]
    for k, fold in enumerate(tracked(dataset.folds, "Measuring")):
        rng = dataset.rng(2, k)
        loss = squared_error(dataset.winsorized_y(fold)[fold.test])
        for index, step in enumerate(steps[: chosen + 1]):
            if index == chosen:
                features = step.ranked[k]
                budget = np.clip(len(dataset.held_out), *ROWS_AT_CHOSEN_SIZE)
            else:
                features = step.ranked[k][steps[index + 1].size :]
                budget = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
            plan = _plan(dataset, fold, max(budget // len(dataset.folds), 2), rng)
            for one in (step.fitted[learner][k] for learner in learners):
                positions = one.positions(features)
                tallies[k].add(
                    one.model, one.held_out, positions, loss, one.predictions, plan, features
                )
    return tallies


def _plan(dataset: Dataset, fold: Fold, n_rows: int, rng: np.random.Generator) -> PermutationPlan:
    """About `n_rows` pairs, which together weigh as much as the fold's held-out rows."""
    weights, n_held = dataset.rows.weights[fold.test], len(fold.test)
    n_repeats = min(ceil(n_rows / n_held), MOST_REPEATS)
    drawn = PermutationPlan.draw(
        weights, dataset.blocks[fold.test], rng, n_repeats=n_repeats, most_rows=n_rows
    )
    return replace(drawn, weights=weights * n_held / len(drawn.rows))
