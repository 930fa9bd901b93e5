"""What shuffling each feature costs on held-out rows."""

from collections.abc import Sequence

import numpy as np

from featsieve.data.study import Study
from featsieve.importance.engine import LossRise, shuffles
from featsieve.models.scoring.losses import squared_error
from featsieve.models.scoring.uncertainty import Estimate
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
) -> Estimate:
    """The rise in squared error, averaged over the judges, for every feature.

    Each fold measures a feature in its smallest model that still holds it, down to the chosen
    size. So no feature is judged on rows that helped to choose it.
    """
    tally = LossRise(len(study.features), study.blocks.max() + 1)
    for k, fold in enumerate(study.folds):
        rng = study.rng(2, k)
        n_held = len(fold.test)
        loss = squared_error(study.tamed(fold)[fold.test])
        for index, step in enumerate(steps[: chosen + 1]):
            features = step.ranked[k][0 if index == chosen else steps[index + 1].size :]
            if index == chosen:
                budget = np.clip(len(study.held_out), *ROWS_AT_CHOSEN_SIZE)
            else:
                budget = max(FEWEST_ROWS, ROWS_PER_LARGER_SIZE // max(len(features), 10))
            n_rows = max(budget // len(study.folds), 2)
            rows, weights = rng.permutation(n_held)[:n_rows], study.rows.weights[fold.test]
            pairs = shuffles(rows, weights, min(-(-n_rows // n_held), MOST_REPEATS), rng)
            for fitted in (step.fitted[judge][k] for judge in judges):
                tally.add(
                    fitted.model,
                    fitted.held_out,
                    fitted.positions(features),
                    loss,
                    baseline=fitted.predictions,
                    pairs=pairs,
                    weights=weights * n_held / len(pairs[0]),  # However many were shuffled.
                    blocks=study.blocks[fold.test],
                    places=features,
                )
    return tally.estimate()
