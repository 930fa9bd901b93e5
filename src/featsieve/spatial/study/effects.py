"""How much, where and when the target moves with each feature. No network is involved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from featsieve.results.effects import Contrast, Effect, PeriodEffect, PlaceEffect
from featsieve.results.record import number
from featsieve.spatial.study import calendar
from featsieve.spatial.study.dataset import AlignedData
from featsieve.spatial.study.ranges import Ranges
from featsieve.spatial.study.regression import CalendarRegression, Fit
from featsieve.stats.uncertainty import Estimate, benjamini_hochberg

MOST_PAIRS, FEWEST_PAIRS, MOST_READINGS = 150_000, 20_000, 1_500_000
ALIKE = 0.7  # The correlation of two features' ranges, net of the calendar.
LEAST_OWN_SHARE = 0.05  # Of a feature's variation that the calendar must leave.
LEAST_USUAL = 0.02  # Of the mean, since a share of nearly nothing is mostly noise.
MOST_PLACE_ROWS = 40_000
PARTS_OF_DAY = {0: "night", 6: "morning", 10: "midday", 16: "evening", 20: "night"}

Interval = tuple[Any, Any, Any]  # A value and its ends, or None where the data cannot tell.


@dataclass(frozen=True)
class Effects:
    are_shares: bool
    ranges: tuple[Effect, ...] = ()
    contrasts: tuple[Contrast, ...] = ()  # The largest first.
    places: tuple[PlaceEffect, ...] = ()
    periods: tuple[PeriodEffect, ...] = ()


def find_effects(data: AlignedData, buckets: Mapping[str, Sequence[float]]) -> Effects:
    rows, cells = _pairs(data, len(buckets))
    are_shares = bool(np.nanmin(data.target) >= 0)
    features = list(_ranges(data, rows, cells, buckets))
    if not features:
        return Effects(are_shares)
    model = _RangeModel(data, rows, cells, features, are_shares)
    found = [model.measure(i) for i in range(len(features))]
    tests = np.array([one.p_values for one in found])
    is_clear = benjamini_hochberg(tests.ravel()).reshape(tests.shape)
    contrasts = [one.contrast(clear) for one, clear in zip(found, is_clear, strict=True)]
    order = sorted(range(len(found)), key=lambda i: (-contrasts[i].size, tests[i].min()))
    mapped = order[: max(MOST_PLACE_ROWS // len(np.unique(cells)), 1)]
    return Effects(
        are_shares,
        tuple(effect for one in found for effect in one.effects),
        tuple(contrasts[i] for i in order),
        tuple(row for i in mapped for row in model.by_place(i, is_clear[i, 0])),
        tuple(row for i in order for row in model.by_period(i, is_clear[i, 0])),
    )


def _pairs(data: AlignedData, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a time and a cell with a target. They are the same for every seed."""
    known = np.flatnonzero(~np.isnan(data.target))
    count = int(np.clip(MOST_READINGS // n_features, FEWEST_PAIRS, MOST_PAIRS))
    if count < len(known):
        known = np.sort(np.random.default_rng(0).choice(known, count, replace=False))
    return np.divmod(known, data.grid.n_cells)


def _ranges(
    data: AlignedData, rows: np.ndarray, cells: np.ndarray, buckets: Mapping[str, Sequence[float]]
) -> Iterator[Ranges]:
    """A reading holds only until the next one is due."""
    for series in data.series(data.moments[data.lags[:, 0]], stale_after=1):
        if series.is_angle:
            continue
        readings = data.stations.nearest(series.readings, rows, cells)
        edges = buckets.get(series.feature, ())
        if series.level is not None:
            readings, edges = np.ceil(readings), ()
        if ranges := Ranges.of(series.feature, series.level, readings, edges):
            yield ranges


@dataclass(frozen=True, eq=False)
class _Measured:
    overall: Contrast
    effects: list[Effect]
    p_values: np.ndarray  # Of the contrast, the lowest range and the highest.

    def contrast(self, is_clear: np.ndarray) -> Contrast:
        ends = self.effects[:1] + self.effects[-1:]
        clear = [end for end, passes in zip(ends, is_clear[1:], strict=False) if passes]
        extreme = max(clear, key=lambda end: abs(end.change), default=None)
        return replace(
            self.overall,
            is_clear=bool(is_clear[0]),
            extreme_values=extreme.values if extreme else None,
            extreme_share=extreme.share if extreme else None,
            extreme_change=extreme.change if extreme else None,
        )


class _RangeModel:
    """One column for each range of each feature, and one for where it has no reading."""

    def __init__(
        self,
        data: AlignedData,
        rows: np.ndarray,
        cells: np.ndarray,
        features: list[Ranges],
        are_shares: bool,
    ) -> None:
        self._data, self._rows, self._cells = data, rows, cells
        self._features, self._are_shares = features, are_shares
        usual = calendar.usual_values(data.target, data.times, np.arange(len(data.times)))
        usual, target = usual[rows, cells], data.target[rows, cells]
        weights = usual.clip(LEAST_USUAL * target.mean()) if are_shares else np.ones(len(rows))
        self._regression = regression = CalendarRegression(
            data.times, rows, cells, weights / weights.sum()
        )
        self._y = regression.adjusted(((target - usual) / weights)[:, None])[:, 0]
        self._owner = np.repeat(np.arange(len(features)), [len(one) + 1 for one in features])
        self._x = np.empty((len(rows), len(self._owner)), order="F")
        for i, one in enumerate(features):
            self._x[:, self._owner == i] = regression.adjusted(np.eye(len(one) + 1)[one.number])
        self._gram = self._x.T * regression.weights @ self._x
        self._shares = [
            np.bincount(one.number, regression.weights, len(one) + 1) for one in features
        ]
        self._alone = [self._fit(i, self._owner == i) for i in range(len(features))]
        self._family, self._own_share = self._likeness()

    def _contrasts(self, i: int) -> np.ndarray:
        """High less low; each range less the whole; and low less the whole."""
        one, shares = self._features[i], self._shares[i]
        low, high = (shares * np.isin(np.arange(len(shares)), at) for at in (one.low, one.high))
        low, high = low / low.sum(), high / high.sum()
        whole = np.append(shares[:-1] / shares[:-1].sum(), 0)  # Gaps may be another feature's too.
        return np.vstack([high - low, np.eye(len(shares))[:-1] - whole, low - whole])

    def _fit(self, i: int, is_used: np.ndarray) -> Fit:
        own = self._contrasts(i)
        contrasts = np.zeros((len(own), is_used.sum()))
        contrasts[:, self._owner[is_used] == i] = own
        gram = self._gram[np.ix_(is_used, is_used)]
        return self._regression.fit(self._x[:, is_used], self._y, gram, contrasts)

    def _ranks(self, i: int) -> np.ndarray:
        """Of each range, centred, with no reading as 0."""
        shares = self._shares[i][:-1]
        return np.append(shares.cumsum() - shares / 2 - shares.sum() / 2, 0)

    def _likeness(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's family of like ones, and the share of it that the calendar leaves."""
        ranks = np.zeros((len(self._owner), len(self._features)))
        for i in range(len(self._features)):
            ranks[self._owner == i, i] = self._ranks(i)
        covariance = ranks.T @ self._gram @ ranks
        left = np.diag(covariance).clip(1e-300)
        names = np.array([one.feature for one in self._features])
        alike = (np.abs(covariance) > ALIKE * np.sqrt(left) * np.sqrt(left)[:, None]) | (
            names == names[:, None]
        )
        whole = np.concatenate(self._shares) @ np.square(ranks)
        return connected_components(alike)[1], left / whole

    def _from_low(self, estimate: Estimate, fit: Fit) -> Interval:
        """A share is of the target where the feature is low. With the interval's ends."""
        if self._are_shares:
            estimate = estimate.over(max(1 + fit.estimate.value[-1], LEAST_USUAL))
        return self._numbers(estimate)

    def _numbers(self, estimate: Estimate) -> Interval:
        found = np.array([estimate.value, estimate.low, estimate.high], dtype=float)
        value, low, high = map(number, found.clip(-1 if self._are_shares else -np.inf))
        return value, low, high

    def measure(self, i: int) -> _Measured:
        one, alone = self._features[i], self._alone[i]
        is_like = self._family == self._family[i]
        held = self._fit(i, ~is_like[self._owner] | (self._owner == i))
        shares = np.bincount(one.number, minlength=len(one) + 1) / len(one.number)
        effects = [
            Effect(
                one.feature,
                one.level,
                float(one.values[k, 1]),
                float(shares[k]),
                *self._numbers(alone.estimate[1 + k]),
                one.words(np.array([k])),
                *self._numbers(held.estimate[1 + k]),
            )
            for k in range(len(one))
            if np.isfinite(alone.estimate.value[1 + k]) and (one.level is None or k)
        ]
        like = {other.feature for other, near in zip(self._features, is_like, strict=True) if near}
        overall = Contrast(
            one.feature,
            one.level,
            *self._from_low(alone.estimate[0], alone),
            *self._from_low(held.estimate[0], held),
            low_values=one.words(one.low),
            high_values=one.words(one.high),
            low_share=float(shares[one.low].sum()),
            high_share=float(shares[one.high].sum()),
            filled=float(shares[-1]),
            like=tuple(sorted(like - {one.feature})),
        )
        tested = alone.estimate[[0, 1, len(one)]]
        p_values = 2 * replace(tested, value=np.abs(tested.value)).p_value
        # An end that is all of the low or the high values says nothing new.
        is_new = [True, len(one.low) > 1, len(one.high) > 1]
        is_testable = self._own_share[i] > LEAST_OWN_SHARE and len(effects) == len(one) - bool(
            one.level
        )
        p_values = np.where(np.logical_and(is_new, is_testable), np.nan_to_num(p_values, nan=1), 1)
        return _Measured(overall, effects, p_values)

    def _by_group(self, i: int, is_clear: bool, groups: np.ndarray) -> list[Interval]:
        """Groups differ in the size of one curve: the whole's if that is clear, or else a line."""
        alone = self._alone[i]
        if np.isnan(alone.estimate.value[0]):
            return []
        curve = alone.coefficients if is_clear else self._ranks(i)
        x = self._x[:, self._owner == i] @ curve / (self._contrasts(i)[0] @ curve)
        found = self._regression.by_group(x, alone, groups)
        return [self._from_low(found[k], alone) for k in range(groups.max() + 1)]

    def by_place(self, i: int, is_clear: bool) -> Iterator[PlaceEffect]:
        one, grid = self._features[i], self._data.grid
        cells, groups = np.unique(self._cells, return_inverse=True)
        up, across = np.divmod(cells, grid.shape[1])
        at = grid.rows[up], grid.columns[across]
        latitude, longitude = grid.depth.centres(*at)
        places = zip(
            latitude.tolist(), longitude.tolist(), grid.depth.geohash(*at).tolist(), strict=True
        )
        found = self._by_group(i, is_clear, groups)
        for cell, place, numbers in zip(cells, places, found, strict=False):
            yield PlaceEffect(one.feature, one.level, *place, self._data.names.get(cell), *numbers)

    def by_period(self, i: int, is_clear: bool) -> Iterator[PeriodEffect]:
        one, (hour, weekday) = self._features[i], calendar.hour_and_weekday(self._data.times)
        names = list(dict.fromkeys(PARTS_OF_DAY.values())) if np.ptp(hour) else ["all day"]
        part = (np.searchsorted(list(PARTS_OF_DAY), hour, side="right") - 1) % len(names)
        keys, groups = np.unique(
            ((weekday > 4) * len(names) + part)[self._rows], return_inverse=True
        )
        found = self._by_group(i, is_clear, groups) if len(keys) > 1 else []
        for key, numbers in zip(keys, found, strict=False):
            days, part_of_day = ("weekday", "weekend")[key // len(names)], names[key % len(names)]
            yield PeriodEffect(
                one.feature, one.level, f"{days} {part_of_day}", days, part_of_day, *numbers
            )
