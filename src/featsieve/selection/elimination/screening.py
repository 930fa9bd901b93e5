"""A first cut of a very wide table, made in each fold from its training rows."""

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import Fold
from featsieve.learners.workers import Workers
from featsieve.selection.choice import Request
from featsieve.stats.correlation import label_association

WIDEST = 1000


def screen(
    dataset: Dataset, request: Request, workers: Workers
) -> tuple[Dataset, list[np.ndarray], dict[str, float]]:
    """The study without the features that no fold starts with, each fold's starting features, and
    the label correlation of each column that was cut."""
    forced = request.is_forced(dataset)
    weights = dataset.rows.weights
    width = max(WIDEST, request.n_columns or 0, int(forced.sum()))
    if len(forced) <= width:
        return dataset, [np.arange(len(forced))] * len(dataset.folds), {}

    def start(fold: Fold) -> np.ndarray:
        rows = fold.train
        strength, p_values = label_association(
            dataset.table.take(rows), dataset.target.take(rows), weights[rows]
        )
        place = np.argsort(np.lexsort((-np.abs(strength), p_values)))
        best = np.where(forced, -1, len(place))
        np.minimum.at(best, dataset.feature_of_column, place)
        return np.argsort(best, kind="stable")[:width]

    starts = workers.map(start, dataset.folds)
    passed = np.unique(starts)
    correlation = label_association(dataset.table, dataset.target, weights)[0]
    columns = np.flatnonzero(~np.isin(dataset.feature_of_column, passed))
    cut = {dataset.table.names[column]: float(correlation[column]) for column in columns}
    return dataset.narrowed(passed), [np.sort(np.searchsorted(passed, one)) for one in starts], cut
