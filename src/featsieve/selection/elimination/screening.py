"""A first cut of a very wide table, made in each fold from its training rows."""

import numpy as np

from featsieve.data.folds import Fold
from featsieve.data.study import Study
from featsieve.importance.correlation import label_association
from featsieve.models.workers import Workers
from featsieve.selection.choice import Request

WIDEST = 1000


def screen(
    study: Study, request: Request, workers: Workers
) -> tuple[Study, list[np.ndarray], dict[str, float]]:
    """The study without the features that no fold starts with, each fold's starting features, and
    the label correlation of each column that was cut."""
    forced = request.is_forced(study)
    weights = study.rows.weights
    width = max(WIDEST, request.n_columns or 0, int(forced.sum()))
    if len(forced) <= width:
        return study, [np.arange(len(forced))] * len(study.folds), {}

    def start(fold: Fold) -> np.ndarray:
        rows = fold.train
        strength, p_values = label_association(
            study.table.take(rows), study.target.take(rows), weights[rows]
        )
        place = np.argsort(np.lexsort((-np.abs(strength), p_values)))
        best = np.where(forced, -1, len(place))
        np.minimum.at(best, study.feature_of_column, place)
        return np.argsort(best, kind="stable")[:width]

    starts = workers.map(start, study.folds)
    passed = np.unique(starts)
    correlation = label_association(study.table, study.target, weights)[0]
    columns = np.flatnonzero(~np.isin(study.feature_of_column, passed))
    cut = {study.table.names[column]: float(correlation[column]) for column in columns}
    return study.narrowed(passed), [np.sort(np.searchsorted(passed, one)) for one in starts], cut
