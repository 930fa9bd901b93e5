"""Searching for the best set at a price, with a quick stand-in for the learners.

The stand-in is a ridge regression on each input's first three powers and on products of inputs
that interact. From its moments, any subset is scored without another look at the rows.
"""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from featsieve.data.axes import FeatureIndex, PerFeature
from featsieve.data.dataset import Dataset
from featsieve.data.rows import subsample
from featsieve.learners.base import FoldData
from featsieve.selection.request import ROUNDING
from featsieve.stats.correlation import unit_columns
from featsieve.stats.uncertainty import effective_rows

MOST_ROWS = 5000
MOST_FEATURES = 24
MOST_PRODUCTS, INPUTS_IN_PRODUCTS = 30, 60
PENALTY = 5.0  # In rows, on a plain input,
CURVE_PENALTY = 30.0  # and on its powers and products.

Subset = frozenset[int]


class SubsetSearch:
    """On the training rows of `data`. `ranked` are its features, best first at any price."""

    def __init__(
        self,
        dataset: Dataset,
        data: FoldData,
        ranked: FeatureIndex,
        prices: PerFeature,
        forced: PerFeature,
    ) -> None:
        self._prices, self._forced = prices, frozenset(np.flatnonzero(forced).tolist())
        rows = subsample(data.fold.train, MOST_ROWS)
        weights, y = dataset.rows.weights[rows], dataset.winsorized_y(data.fold)[rows]
        objective = dataset.objective
        y = objective.gradient(y, objective.baseline(y, weights), weights)
        y = unit_columns(y, weights) * (1 if dataset.target.parts else y.std(axis=0))
        y /= np.linalg.norm(y) or 1
        encoded = data.for_network(None) if data.table.is_flat else data.for_trees(None)
        x, owner = encoded.values[rows].astype(float), data.feature_of_column[encoded.owner]
        x = unit_columns(x, weights) / np.sqrt(weights / weights.sum())[:, None]
        alone = np.square(unit_columns(x, weights).T @ y).sum(axis=1)
        self._free = self._shortlist(ranked, np.bincount(owner, alone, len(prices)))
        is_used = np.isin(owner, [*self._free, *self._forced])
        self._n_rows = effective_rows(weights)
        terms, self._owners, penalties = _terms(
            x[:, is_used], owner[is_used], y, weights, self._n_rows
        )
        self._among, self._towards = terms.T @ terms + np.diag(penalties), terms.T @ y
        self._penalties = penalties
        self._moves = [frozenset(pair) for pair in np.unique(self._owners, axis=0).tolist()]
        self.losses: dict[Subset, float] = {}

    def _shortlist(self, ranked: FeatureIndex, explained: PerFeature) -> list[int]:
        """In turn: the best features, and those that give most for their price."""
        free = [feature for feature in ranked.tolist() if feature not in self._forced]
        bargains = sorted(free, key=lambda f: -explained[f] / (self._prices[f] + 1e-12))
        in_turn = (feature for pair in zip(free, bargains, strict=True) for feature in pair)
        return list(dict.fromkeys(in_turn))[:MOST_FEATURES]

    def cost(self, subset: Iterable[int]) -> float:
        return float(self._prices[sorted(subset)].sum())

    def loss(self, subset: Subset) -> float:
        """Generalised cross-validation, as a share of guessing's loss."""
        if subset not in self.losses:
            is_in = np.zeros(len(self._prices), dtype=bool)
            is_in[list(subset)] = True
            at = np.flatnonzero(is_in[self._owners].all(axis=1))
            left, degrees = 1.0, 1.0
            if len(at):
                root = lapack.dtrtri(lapack.dpotrf(self._among[at][:, at], lower=1)[0], lower=1)[0]
                fitted = root @ self._towards[at]
                shrinkage = self._penalties[at] @ np.square(root.T @ fitted).sum(axis=1)
                left -= np.square(fitted).sum() + shrinkage
                degrees += len(at) - self._penalties[at] @ np.square(root).sum(axis=0)
            self.losses[subset] = left / max(1 - 1.4 * degrees / self._n_rows, 1e-3) ** 2
        return self.losses[subset]

    def best(self, budget: float) -> Subset:
        """Greedy at first. Then each feature in turn is put in or taken out, and the rest of the
        budget is spent anew, for as long as that helps."""
        budget *= ROUNDING
        best, improved = self._filled(self._forced, budget, None), True
        while improved:
            improved = False
            for feature in self._free:
                if feature in best:
                    tried = self._filled(best - {feature}, budget, feature)
                elif self.cost(self._forced | {feature}) <= budget:
                    tried = self._filled(self._with_room_for(feature, best, budget), budget, None)
                else:
                    continue
                if self.loss(tried) < self.loss(best) - 1e-5:
                    best, improved = tried, True
        return best

    def _filled(self, subset: Subset, budget: float, banned: int | None) -> Subset:
        while True:
            spent, best, most = self.cost(subset), None, 0.0
            for move in self._moves:
                price = sum(self._prices[feature] for feature in move - subset)
                if banned not in move and not move <= subset and spent + price <= budget:
                    gain = (self.loss(subset) - self.loss(subset | move)) / (price + 1e-12)
                    best, most = (move, gain) if gain > most else (best, most)
            if best is None:
                return subset
            subset |= best

    def _with_room_for(self, feature: int, subset: Subset, budget: float) -> Subset:
        """Others go, beginning with those that lose least for what they save."""
        subset |= {feature}
        while self.cost(subset) > budget:
            others = sorted(f for f in subset - self._forced - {feature} if self._prices[f])
            rises = [
                (self.loss(subset - {f}) - self.loss(subset)) / self._prices[f] for f in others
            ]
            subset -= {others[int(np.argmin(rises))]}
        return subset


def _terms(
    x: np.ndarray, owner: np.ndarray, y: np.ndarray, weights: np.ndarray, n_rows: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit columns, the two features that each needs (often the same), and their penalties."""
    is_curved = np.array([len(np.unique(column)) > 2 for column in x.T])
    bounded = np.tanh(x / 1.5)
    terms = unit_columns(
        np.hstack([x, bounded[:, is_curved] ** 2, bounded[:, is_curved] ** 3]), weights
    )
    owners = np.repeat(np.r_[owner, owner[is_curved], owner[is_curved]][:, None], 2, axis=1)
    slopes = np.linalg.solve(terms.T @ terms + PENALTY / n_rows * np.eye(len(owners)), terms.T @ y)
    left = y - terms @ slopes

    inputs = np.argsort(-np.square(slopes[: len(owner)]).sum(axis=1), kind="stable")[
        :INPUTS_IN_PRODUCTS
    ]
    first, second = (inputs[side] for side in np.triu_indices(len(inputs), 1))
    products = unit_columns(bounded[:, first] * bounded[:, second], weights)
    chi_squares = (
        n_rows * np.square(products.T @ left).sum(axis=1) / max(np.square(left).sum(), 1e-12)
    )
    best = np.argsort(-chi_squares, kind="stable")[:MOST_PRODUCTS]
    best = best[chi_squares[best] > 2 * np.log(20 * max(len(first), 1))]
    owners = np.vstack([owners, np.sort(np.c_[owner[first[best]], owner[second[best]]])])
    penalties = np.where(np.arange(len(owners)) < len(owner), PENALTY, CURVE_PENALTY) / n_rows
    return np.hstack([terms, products[:, best]]), owners, penalties
