"""Prices: the best set that a budget buys, or the cheapest that is good enough.

At each of several amounts, every fold buys a set with its training rows alone, and the learners are
tested on it. That gives an honest score for each amount. The returned set is then the best of a
few candidates at the chosen amount.
"""

from dataclasses import dataclass

import numpy as np

from featsieve.data.axes import FeatureIndex
from featsieve.data.rows import Fold
from featsieve.learners.base import FoldData
from featsieve.report.progress import tracked
from featsieve.selection.decision import cheapest_enough, decide
from featsieve.selection.path import EliminationPath, vote
from featsieve.selection.request import ROUNDING, Request
from featsieve.selection.step import Step
from featsieve.selection.subsets import Subset, SubsetSearch


@dataclass(frozen=True, eq=False)
class Purchase:
    kept: FeatureIndex  # Of the path's features.
    amount: float  # The one of `steps` that it was bought with.
    steps: dict[float, Step]  # By the most that a fold could spend.


class Market:
    """What the folds buy for each amount."""

    def __init__(self, path: EliminationPath, request: Request) -> None:
        self._path, self._request, self._settings = path, request, path.config.settings
        self._prices = np.array([request.prices[name] for name in path.dataset.features])
        # Forced columns that are set aside are paid for too.
        self._owed = request.cost_of(request.forced - set(path.dataset.features))
        self._searches = path.config.workers.map(
            lambda k: SubsetSearch(
                path.dataset, path.folds[k], path.ranked[k], self._prices, path.forced
            ),
            range(len(path.folds)),
        )
        self._trained: dict[tuple[Subset, ...], Step] = {}
        self._steps: dict[float, Step] = {}

    def buy(self) -> Purchase:
        budget, tolerance = self._request.budget, self._request.tolerance
        for amount in tracked(self._amounts(), "Trying budgets"):
            self._try(amount)
        chosen = budget
        if chosen is None:
            chosen = decide(self._path.losses(self._steps), tolerance, self._settings)
            for _ in range(self._settings.refinements):
                if below := [amount for amount in self._steps if amount < chosen]:
                    self._try(float(f"{(max(below) + chosen) / 2:.12g}"))
                    chosen = decide(self._path.losses(self._steps), tolerance, self._settings)
        return Purchase(self._best_set(chosen), chosen, dict(sorted(self._steps.items())))

    def _amounts(self) -> list[float]:
        """From the price of everything down to that of the least that can be bought."""
        forced, prices = self._path.forced, self._prices
        least = self._owed + (prices[forced].sum() if forced.any() else prices.min())
        most = self._owed + prices.sum()
        lowest_above = least or prices[prices > 0].min(initial=most) or 1.0
        count = self._settings.n_amounts // (1 if self._request.budget is None else 2)
        between = np.geomspace(lowest_above, max(most, lowest_above), count)[1:-1].tolist()
        amounts = [least, most]
        if (budget := self._request.budget) is not None:
            amounts.append(budget)
            between += [2 * budget] if 2 * budget < most else []
        amounts += [min(least + float(f"{max(amount - least, 0):.2g}"), most) for amount in between]
        return sorted(set(map(float, amounts)), reverse=True)

    def _try(self, amount: float) -> None:
        """The search sees pairs at most, so the path's own ranking is tried beside it."""
        spend = amount - self._owed
        ranked = tuple(self._by_rank(features, spend) for features in self._path.ranked)
        found = self._path.config.workers.map(lambda search: search.best(spend), self._searches)
        searched = tuple(one or other for one, other in zip(found, ranked, strict=True))
        self._steps[amount] = min(map(self._train, (searched, ranked)), key=lambda s: s.mixed_loss)

    def _by_rank(self, ranked: FeatureIndex, spend: float, start: Subset = frozenset()) -> Subset:
        """Taking a feature's worth to fall as one over its place. It is never empty."""
        prices = self._prices[ranked]
        forced = self._path.forced[ranked] | np.isin(ranked, list(start))
        order = np.lexsort((prices * np.arange(1, len(ranked) + 1), ~forced))
        taken, left = [], spend * ROUNDING
        for place in order:
            if prices[place] <= left:
                taken.append(int(ranked[place]))
                left -= prices[place]
        return frozenset(taken or [int(ranked[prices.argmin()])])

    def _train(self, subsets: tuple[Subset, ...]) -> Step:
        if subsets not in self._trained:
            path, active = self._path, [np.array(sorted(subset)) for subset in subsets]
            self._trained[subsets] = Step.train(
                path.dataset, path.learners, active, path.config.workers
            )
        return self._trained[subsets]

    def _best_set(self, amount: float) -> FeatureIndex:
        """The candidates are the folds' sets, the search's best on all rows, and the ranking's."""
        path, spend = self._path, amount - self._owed
        rows, everything = np.arange(len(path.dataset.table)), np.arange(len(self._prices))
        ranked = vote(
            path.dataset, path.places, max(len(everything) // 2, 1), path.forced, self._settings
        )
        data = FoldData(path.dataset, Fold(rows, rows), everything)
        search = SubsetSearch(path.dataset, data, ranked, self._prices, path.forced)
        forced = frozenset(np.flatnonzero(path.forced).tolist())
        best = search.best(spend)
        runners_up = [one for one in sorted(search.losses, key=search.loss) if not one < best]
        by_folds = [frozenset(one.tolist()) for one in self._steps[amount].active]
        by_rank = [self._by_rank(ranked, spend)]
        if self._request.budget is not None:  # What the search leaves unspent may still buy a gain.
            by_rank.append(self._by_rank(ranked, spend, best))
        candidates = [
            one
            for one in dict.fromkeys([best, *by_rank, *by_folds, *runners_up])
            if one and one >= forced and search.cost(one) <= spend * ROUNDING
        ][: self._settings.n_candidates]
        if len(candidates) < 2:
            return np.array(sorted(candidates[0] if candidates else forced), dtype=int)
        losses = [self._loss_in_all_folds(one) for one in tracked(candidates, "Comparing sets")]
        tolerance = self._request.tolerance * self._settings.tie_share
        costs = [(search.cost(one), len(one)) for one in candidates]
        return np.array(
            sorted(candidates[cheapest_enough(losses, costs, tolerance, self._settings)])
        )

    def _loss_in_all_folds(self, subset: Subset) -> float:
        """On a wide table a fold may have screened some of it out, and is then given it afresh."""
        path = self._path
        if all(subset <= set(ranked.tolist()) for ranked in path.ranked):
            return self._train((subset,) * len(path.folds)).mixed_loss
        dataset, everything = (
            path.dataset.with_features(np.array(sorted(subset))),
            np.arange(len(subset)),
        )
        folds = [path.config.fold_data(dataset, fold, everything) for fold in dataset.folds]
        learners = path.config.learners(dataset, folds)
        return Step.train(
            dataset, learners, [everything] * len(folds), path.config.workers
        ).mixed_loss
