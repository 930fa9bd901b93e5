"""What the user asked a selector for, checked against their table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np

from featsieve.data.axes import PerFeature
from featsieve.data.dataset import Dataset
from featsieve.data.names import find_column, find_columns, listed

ROUNDING = 1 + 1e-9  # So that 0.1 and 0.2 fit a budget of 0.3.


@dataclass(frozen=True)
class Request:
    tolerance: float
    n_columns: int | None
    forced: frozenset[str]  # Feature names.
    fdr: float | None = None
    prices: Mapping[str, float] = field(default_factory=dict)  # By feature.
    budget: float | None = None

    @classmethod
    def checked(cls, dataset: Dataset, tolerance: Any, n_wanted: Any, always_keep: Any) -> Request:
        names = dataset.names
        if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
            raise ValueError(f"tolerance is {tolerance!r}, but must be a share from 0 to below 1.")
        columns = find_columns(always_keep, names, "a column to keep")
        forced = {dataset.feature_named[names[column]] for column in columns}
        if isinstance(n_wanted, float | np.floating) and 0 < n_wanted <= 1:
            n_wanted = max(1, round(n_wanted * len(names)))
        if n_wanted is None:
            return cls(float(tolerance), None, frozenset(forced))
        if not (isinstance(n_wanted, Integral) and 1 <= int(n_wanted) <= len(names)):
            raise ValueError(
                f"The number of features to select is {n_wanted!r}, but must be from 1 to "
                f"{len(names)}, as there are {len(names)} feature(s)."
            )
        request = cls(float(tolerance), int(n_wanted), frozenset(forced))
        request.fill(dataset, list(dataset.members))  # Fails now, not after training.
        return request

    def with_goal(self, dataset: Dataset, fdr: Any, costs: Any, budget: Any) -> Request:
        """With error control or prices, in place of the fewest features."""
        goals = {"fdr": fdr, "a number of features": self.n_columns}
        goals |= {"costs": costs} if budget is None else {"a budget": budget}
        if len(given := [name for name, value in goals.items() if value is not None]) > 1:
            raise ValueError(f"{' and '.join(given)} each decide what is kept. Give only one.")
        if fdr is not None:
            if not (isinstance(fdr, Real) and 0 < float(fdr) < 1):
                raise ValueError(f"fdr is {fdr!r}, but must be between 0 and 1, such as 0.1.")
            return replace(self, fdr=float(fdr))
        if costs is None:
            if budget is not None:
                raise ValueError("A budget needs prices. Give costs (--costs) as well.")
            return self
        request = replace(self, prices=_prices(dataset, costs))
        if budget is None:
            return request
        if not (isinstance(budget, Real) and isfinite(budget) and float(budget) >= 0):
            raise ValueError(f"budget is {budget!r}, but must be a number from 0.")
        if (owed := request.cost_of(self.forced)) > ROUNDING * float(budget):
            raise ValueError(
                f"The budget is {float(budget):g}, but {listed(sorted(self.forced))}, which must "
                f"be kept, would cost {owed:g}. Raise the budget, or keep less."
            )
        cheapest = min(dataset.features, key=request.prices.__getitem__, default=None)
        if cheapest is not None and request.prices[cheapest] > ROUNDING * float(budget):
            raise ValueError(
                f"A budget of {float(budget):g} buys nothing: the cheapest feature, `{cheapest}`, "
                f"costs {request.prices[cheapest]:g}. Raise the budget."
            )
        return replace(request, budget=float(budget))

    def cost_of(self, features: Iterable[str]) -> float:
        return sum(self.prices[name] for name in sorted(features))

    def fill(self, dataset: Dataset, ranked: Sequence[str]) -> list[str]:
        """The best features that make up exactly `n_columns`, with groups kept whole."""
        assert self.n_columns is not None
        room = self.n_columns - sum(len(dataset.members[name]) for name in self.forced)
        if room < 0:
            raise ValueError(
                f"{self.n_columns - room} columns must always be kept, but only {self.n_columns} "
                "are to be selected. Raise that number, or keep fewer."
            )
        free = [name for name in ranked if name not in self.forced]
        widths = [len(dataset.members[name]) for name in free]
        last_start = _last_starts(widths, room)
        if last_start[room] < 0:
            raise ValueError(
                f"No set of whole feature groups has exactly {self.n_columns} columns. "
                "Ask for another number of features."
            )
        chosen = [name for name in ranked if name in self.forced]
        for place, (name, width) in enumerate(zip(free, widths, strict=True)):
            if width <= room and last_start[room - width] > place:
                chosen.append(name)
                room -= width
        return chosen

    def is_forced(self, dataset: Dataset) -> PerFeature:
        return np.array([name in self.forced for name in dataset.features], dtype=bool)


def _last_starts(widths: Sequence[int], most: int) -> np.ndarray:
    """For each total up to `most`: the last place from which widths can add up to it, or -1."""
    last_start = np.full(most + 1, -1)
    last_start[0] = len(widths)
    for place in reversed(range(len(widths))):
        totals = np.flatnonzero(last_start >= 0) + widths[place]
        totals = totals[totals <= most]
        last_start[totals] = np.maximum(last_start[totals], place)
        if last_start.min() >= 0:
            break
    return last_start


def _prices(dataset: Dataset, costs: Any) -> dict[str, float]:
    """By feature. A group costs its own price or, if it has none, the sum of its columns'."""
    if not hasattr(costs, "items"):
        if np.shape(costs) != (len(dataset.names),):
            raise ValueError(
                "costs must be a dict from each column or feature group to its price, or hold one "
                f"price for each of the {len(dataset.names):,} columns."
            )
        costs = dict(zip(dataset.names, costs, strict=True))
    names, given = list(dict.fromkeys([*dataset.names, *dataset.members])), {}
    for key, price in costs.items():
        if not (isinstance(price, Real) and isfinite(price) and float(price) >= 0):
            raise ValueError(f"The price of `{key}` is {price!r}, but must be a number from 0.")
        given[names[find_column(key, names, "a name in costs")]] = float(price)
    prices, missing = {}, []
    for feature, columns in dataset.members.items():
        prices[feature] = given.get(feature, sum(given.get(column, 0) for column in columns))
        if feature not in given:
            missing += [c for c in columns if c not in given and c not in dataset.schema.set_aside]
    if missing:
        raise ValueError(
            f"costs has no price for {listed(missing)}. Price every column or its feature group; "
            "a free one costs 0."
        )
    return prices
