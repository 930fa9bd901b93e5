"""The elimination path: in each fold, train, rank the features, drop the weakest, and repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import subsample
from featsieve.learners.built_in import FoldData, FoldFit, Learner
from featsieve.learners.workers import Workers
from featsieve.report.progress import tracked
from featsieve.stats.correlation import rank_basis, unexplained_in_order

HALVE_ABOVE = 128
SHARE_KEPT = 0.75
MEMORY = 0.5  # How much of its earlier score a feature carries to the next size.
# Only near-twins are discounted: among noisy measures of one thing, each still helps.
NEAR_TWIN = 0.05
DISCOUNT = 0.4
ROWS_FOR_CORRELATION = 2000


@dataclass(frozen=True, eq=False)
class Step:
    """One size. `ranked[k]` holds fold k's features, best first; `fitted` is [judge][fold]."""

    size: int
    ranked: list[np.ndarray]
    fitted: list[list[FoldFit]]


def path_sizes(widest: int, narrowest: int, wanted: int | None = None) -> list[int]:
    sizes = [widest]
    while sizes[-1] > narrowest:
        share = 0.5 if sizes[-1] > HALVE_ABOVE else SHARE_KEPT
        sizes.append(max(narrowest, min(sizes[-1] - 1, round(sizes[-1] * share))))
    extra = [wanted] if wanted is not None and narrowest <= wanted <= widest else []
    return sorted({*sizes, *extra}, reverse=True)


class Redundancy:
    """Ranks features by score, discounted by how well better ones predict each."""

    def __init__(self, basis: np.ndarray, feature_of_column: np.ndarray) -> None:
        self._feature_of_column = feature_of_column
        self._n_rows = len(basis)
        self._correlation = basis.T.astype(float) @ basis.astype(float)

    @classmethod
    def of_fold(cls, dataset: Dataset, data: FoldData) -> "Redundancy":
        rows = subsample(data.fold.train, ROWS_FOR_CORRELATION)
        basis = rank_basis(
            data.table.take(rows), dataset.rows.weights[rows], dataset.target.take(rows)
        )
        return cls(basis, data.feature_of_column)

    def rank(self, features: np.ndarray, score: np.ndarray, forced: np.ndarray) -> np.ndarray:
        """`features`, best first. `score` and `forced` are indexed by feature."""
        by_score = features[np.lexsort((-score[features], ~forced[features]))]
        place = np.full(len(score), -1)
        place[by_score] = np.arange(len(by_score))
        column_place = place[self._feature_of_column]
        columns = np.argsort(column_place, kind="stable")[(column_place < 0).sum() :]
        unexplained = unexplained_in_order(
            self._correlation[np.ix_(columns, columns)], self._n_rows
        )
        novelty = np.zeros(len(by_score))
        np.maximum.at(novelty, column_place[columns], unexplained)
        discount = np.minimum(novelty / NEAR_TWIN, 1) ** DISCOUNT
        return by_score[np.lexsort((-score[by_score] * discount, ~forced[by_score]))]


def walk(
    dataset: Dataset,
    folds: Sequence[FoldData],
    learners: Sequence[Learner],
    sizes: Sequence[int],
    forced: np.ndarray,
    workers: Workers,
) -> list[Step]:
    redundancy = workers.map(lambda data: Redundancy.of_fold(dataset, data), folds)
    ranked = [np.unique(data.feature_of_column) for data in folds]
    steps = []
    scores = np.zeros((len(folds), len(forced)))
    for size in tracked(sizes, "Dropping features"):
        active = [np.sort(features[:size]) for features in ranked]
        running = [learner.start(active, workers) for learner in learners]
        fitted = [finish() for finish in running]
        for k, score in enumerate(scores):
            score[:] = MEMORY * score + _score([learner[k] for learner in fitted], len(forced))
        ranked = [redundancy[k].rank(active[k], score, forced) for k, score in enumerate(scores)]
        steps.append(Step(size, ranked, fitted))
    return steps


def _score(learners: Sequence[FoldFit], n_features: int) -> np.ndarray:
    """Each judge shares out one vote. One that has learned nothing spreads it thin."""
    worths = [np.sqrt(np.bincount(j.owners, np.square(j.worth), n_features)) for j in learners]
    return np.sum([worth / max(worth.sum(), 1e-300) for worth in worths], axis=0)
