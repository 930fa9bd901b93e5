"""The order of features: in one fold from its learners, and then from all folds."""

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import Fold, subsample
from featsieve.learners.base import FoldFit
from featsieve.selection.settings import Settings
from featsieve.stats.correlation import label_association, rank_basis, unexplained_in_order

ROWS_FOR_CORRELATION = 2000


def screen(dataset: Dataset, fold: Fold, forced: np.ndarray, width: int) -> np.ndarray:
    """The `width` features most tied to the target in the fold's training rows."""
    if len(forced) <= width:
        return np.arange(len(forced))
    rows = fold.train
    table, target = dataset.table.take(rows), dataset.target.take(rows)
    strength, p_values = label_association(table, target, dataset.rows.weights[rows])
    place = np.argsort(np.lexsort((-np.abs(strength), p_values)))
    best = np.where(forced, -1, len(place))
    np.minimum.at(best, dataset.feature_of_column, place)
    return np.sort(np.argsort(best, kind="stable")[:width])


def importance_share(fit: FoldFit, n_features: int, is_flexible: bool) -> np.ndarray:
    """A flexible learner shares out one vote, thinly if it has learned nothing. Another sees only
    some features, and so votes only as much as it explains."""
    importances = np.sqrt(np.bincount(fit.features, np.square(fit.importances), n_features))
    return importances / max(importances.sum(), 1e-300 if is_flexible else 1)


class Ranker:
    """Ranks features by score, discounted where better ones all but predict them."""

    def __init__(
        self,
        dataset: Dataset,
        rows: np.ndarray,
        features: np.ndarray,
        forced: np.ndarray,
        settings: Settings,
    ) -> None:
        rows, columns = subsample(rows, ROWS_FOR_CORRELATION), dataset.columns_of(features)
        table = dataset.table.take(rows, columns)
        basis = rank_basis(table, dataset.rows.weights[rows], dataset.target.take(rows))
        self._correlation = basis.T.astype(float) @ basis.astype(float)
        self._feature_of_column = dataset.feature_of_column[columns]
        self._n_rows, self._forced, self._settings = len(rows), forced, settings

    def rank(self, features: np.ndarray, score: np.ndarray) -> np.ndarray:
        """`features`, best first. `score` has an entry for each of the dataset's features."""
        by_score = features[np.lexsort((-score[features], ~self._forced[features]))]
        place = np.full(len(score), -1)
        place[by_score] = np.arange(len(by_score))
        column_place = place[self._feature_of_column]
        columns = np.argsort(column_place, kind="stable")[(column_place < 0).sum() :]
        correlation = self._correlation[np.ix_(columns, columns)]
        novelty = np.zeros(len(by_score))
        np.maximum.at(
            novelty, column_place[columns], unexplained_in_order(correlation, self._n_rows)
        )
        discount = np.minimum(novelty / self._settings.near_twin, 1) ** self._settings.twin_discount
        return by_score[np.lexsort((-score[by_score] * discount, ~self._forced[by_score]))]


def vote(
    dataset: Dataset, places: np.ndarray, size: int, forced: np.ndarray, settings: Settings
) -> np.ndarray:
    """All features, best first, from their `places`, (folds, features), counted from 0.

    Folds may each keep a different twin, so their votes get the same discount as the scores.
    """
    support = (1 / (1 + ((places + 0.5) / size) ** settings.vote_shape)).mean(axis=0)
    order = np.argsort(np.where(forced, -2, -support), kind="stable")
    is_picked = places.min(axis=0) < size
    picked, others = order[is_picked[order]], order[~is_picked[order]]
    ranker = Ranker(dataset, np.arange(len(dataset.table)), picked, forced, settings)
    return np.concatenate([ranker.rank(picked, support), others])
