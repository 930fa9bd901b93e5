"""What shuffling each feature costs on held-out rows."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from featsieve.data.study import Study
from featsieve.importance.engine import loss_rise, shuffles, squared_error
from featsieve.models.uncertainty import Estimate, block_mean
from featsieve.selection.path import Step

# Shuffled rows per feature over all folds: small tables repeat, large ones take a sample.
ROWS_AT_CHOSEN_SIZE = (1500, 20_000)
ROWS_PER_LARGER_SIZE = 15_000
FEWEST_ROWS = 150


def contributions(
    study: Study,
    steps: Sequence[Step],
    chosen: int,
    judges: np.ndarray,
    pool: ThreadPoolExecutor,
) -> Estimate:
    """The rise in squared error, averaged over the judges, for every feature.

    Each fold measures a feature in its smallest model that still holds it, down to the chosen
    size. So no feature is judged on rows that helped to choose it.
    """
    n_blocks, n_folds = study.blocks.max() + 1, len(study.folds)

    def measure(k: int) -> np.ndarray:
        test, rng = study.folds[k].test, study.rng(2, k)
        weights, loss = study.rows.weights[test], squared_error(study.truth[test])
        totals = np.zeros((2, len(study.features), n_blocks))
        for index, step in enumerate(steps[: chosen + 1]):
            features = step.ranked[k][0 if index == chosen else steps[index + 1].size :]
            if index == chosen:
                n_rows = np.clip(len(study.held_out), *ROWS_AT_CHOSEN_SIZE)
            else:
                n_rows = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
            rows = np.resize(rng.permutation(len(test)), min(n_rows // n_folds, 5 * len(test)))
            repeats = -(-len(rows) // len(test))
            pairs = shuffles(rows[: len(test)], weights, repeats, rng)
            for judge in judges:
                fitted = step.fitted[judge][k]
                sums, weight = loss_rise(
                    fitted.model,
                    fitted.held_out,
                    fitted.positions(features),
                    loss,
                    baseline=fitted.predictions,
                    pairs=pairs,
                    weights=weights,
                    blocks=study.blocks[test],
                    n_blocks=n_blocks,
                )
                # Each fold counts by its own rows, however many of them were shuffled.
                share = weights.sum() / weight.sum()
                totals[0, features] += share * sums
                totals[1, features] += share * weight
        return totals

    return block_mean(*np.sum(list(pool.map(measure, range(n_folds))), axis=0))
