"""Simpler answers to set beside the network's, and the scores of all of them."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from featsieve.data.batches import Batch
from featsieve.data.objectives import Regression
from featsieve.data.order import centred_ranks
from featsieve.data.rows import N_TIME_BLOCKS, periods
from featsieve.learners.trees import Trees
from featsieve.results.record import Score
from featsieve.spatial.study import calendar
from featsieve.spatial.study.dataset import RasterDataset
from featsieve.stats.scoring import as_score
from featsieve.stats.uncertainty import (
    SIGNAL_LEVEL,
    Estimate,
    baseline_p_value,
    block_mean,
    block_sums,
)

MOST_TRAINING_CELLS = 40_000
TREE_DEPTH = 8


class Scores:
    """R² over the cells of `rows` that have a target."""

    def __init__(self, target: np.ndarray, rows: np.ndarray) -> None:
        self._target, self._blocks = target[rows], periods(rows, N_TIME_BLOCKS)
        self._spread = self._errors(np.nanmean(self._target))

    def _errors(self, predictions: np.ndarray) -> np.ndarray:
        squares = np.nansum(np.square(self._target - predictions), axis=1)
        return block_sums(squares, self._blocks.max() + 1, self._blocks)

    def gain(self, predictions: np.ndarray, over: np.ndarray) -> Estimate:
        return block_mean(self._errors(over) - self._errors(predictions), self._spread)

    def beats(self, predictions: np.ndarray, baseline: np.ndarray) -> bool:
        """Whether what they add to the baseline follows what it leaves, in each cell."""
        if self.gain(predictions, baseline).value <= 0:
            return False
        is_known = ~np.isnan(self._target)
        cells = is_known.any(axis=0)
        added = np.where(is_known, predictions - baseline, np.nan)[:, cells]
        left, n_times = (self._target - baseline)[:, cells], len(added)
        return (
            baseline_p_value(
                added, centred_ranks(left), np.ones(n_times), periods=np.zeros(n_times)
            )
            < SIGNAL_LEVEL
        )

    def of(self, predictions: np.ndarray) -> Score:
        return as_score(self.gain(predictions, np.nanmean(self._target)))


@dataclass(frozen=True, eq=False)
class OwnCell:
    predictions: np.ndarray  # (rows, cells)
    tree_importance: np.ndarray  # Per channel.


def own_cell_models(
    dataset: RasterDataset,
    usual: np.ndarray,
    rows: np.ndarray,
    with_calendar: bool,
    rng: np.random.Generator,
) -> OwnCell:
    """Boosted trees and one decision tree that see only a cell's own features, at its own time."""
    training = dataset.training
    n_channels = len(dataset.channels)
    context = (
        np.column_stack(
            [
                *calendar.hour_and_weekday(dataset.times),
                calendar.season(dataset.times)[:, :: calendar.N_HARMONICS],
            ]
        )
        * with_calendar
    )

    def table(row: np.ndarray, cell: np.ndarray) -> np.ndarray:
        extra = [context[row], usual[row, cell, None]]
        return np.hstack([dataset.images[dataset.lags[row, 0], :, cell], *extra], dtype=np.float32)

    known = np.argwhere(~np.isnan(dataset.target[training]))
    row, cell = known[rng.choice(len(known), min(len(known), MOST_TRAINING_CELLS), replace=False)].T
    x = table(training[row], cell)
    rest = (dataset.target - usual)[training[row], cell]
    trees = Trees(
        x, np.zeros(x.shape[1], bool), rest[:, None], Regression(), np.ones(len(x)), seed=0
    )
    tree = DecisionTreeRegressor(max_depth=TREE_DEPTH, min_samples_leaf=20, random_state=0)
    tree.fit(x, rest)
    predictions = usual[rows]
    row, cell = np.nonzero(~np.isnan(dataset.target[rows]))
    predictions[row, cell] += trees.predict_all(Batch((table(rows[row], cell),)))[:, 0]
    return OwnCell(predictions, tree.feature_importances_[:n_channels])
