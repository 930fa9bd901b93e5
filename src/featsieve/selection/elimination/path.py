"""The elimination path: in each fold, train, rank the features, drop the weakest, and repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from featsieve.data.folds import thinned
from featsieve.data.study import Study
from featsieve.importance.correlation import rank_basis, unexplained_in_order
from featsieve.models.judges import Fitted, FoldData, Judge
from featsieve.models.workers import Workers
from featsieve.report.progress import tracked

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
    fitted: list[list[Fitted]]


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
    def of_fold(cls, study: Study, data: FoldData) -> "Redundancy":
        rows = thinned(data.fold.train, ROWS_FOR_CORRELATION)
        basis = rank_basis(data.table.take(rows), study.rows.weights[rows], study.target.take(rows))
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
    study: Study,
    folds: Sequence[FoldData],
    judges: Sequence[Judge],
    sizes: Sequence[int],
    forced: np.ndarray,
    workers: Workers,
) -> list[Step]:
    redundancy = workers.map(lambda data: Redundancy.of_fold(study, data), folds)
    ranked = [np.unique(data.feature_of_column) for data in folds]
    steps = []
    scores = np.zeros((len(folds), len(forced)))
    for size in tracked(sizes, "Dropping features"):
        active = [np.sort(features[:size]) for features in ranked]
        running = [judge.start(active, workers) for judge in judges]
        fitted = [finish() for finish in running]
        for k, score in enumerate(scores):
            score[:] = MEMORY * score + _score([judge[k] for judge in fitted], len(forced))
        ranked = [redundancy[k].rank(active[k], score, forced) for k, score in enumerate(scores)]
        steps.append(Step(size, ranked, fitted))
    return steps


def _score(judges: Sequence[Fitted], n_features: int) -> np.ndarray:
    """Each judge shares out one vote. One that has learned nothing spreads it thin."""
    worths = [np.sqrt(np.bincount(j.owners, np.square(j.worth), n_features)) for j in judges]
    return np.sum([worth / max(worth.sum(), 1e-300) for worth in worths], axis=0)
