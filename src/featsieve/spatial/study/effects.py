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
from featsieve.spatial.study.ranges import FEW_VALUES, LOW, Ranges
from featsieve.spatial.study.regression import CalendarRegression, Fit, Linearised, Observations
from featsieve.stats.correlation import LINKED
from featsieve.stats.uncertainty import Estimate, benjamini_hochberg

MOST_PAIRS, FEWEST_PAIRS, MOST_READINGS = 150_000, 20_000, 1_500_000
LEAST_OWN_SHARE = 0.05  # Of a feature's variation that the calendar must leave.
LEAST_USUAL = 0.02  # Of the mean, since a share of nearly nothing is mostly noise.
LEAST_TARGET = 0.001  # Of the usual, so that a range of only zeros has a logarithm.
LARGEST_LOG = 7
MOSTLY_OWN = 0.5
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
    if not (both := list(_ranges(data, rows, cells, buckets))):
        return Effects(are_shares)
    # The network's buckets change with the seed, so they refine only the curves.
    features, refined = map(list, zip(*both, strict=True))
    drawn = []
    if any(not np.array_equal(plain.number, finer.number) for plain, finer in both):
        drawn = _RangeModel(data, rows, cells, refined, are_shares).measure_all()
    model = _RangeModel(data, rows, cells, features, are_shares)
    found = model.measure_all()
    tests = np.array([one.p_values for one in found])
    is_clear = benjamini_hochberg(tests.ravel()).reshape(tests.shape)
    contrasts = [one.contrast(clear) for one, clear in zip(found, is_clear, strict=True)]
    order = sorted(range(len(found)), key=lambda i: (-contrasts[i].size, tests[i].min()))
    mapped = order[: max(MOST_PLACE_ROWS // len(np.unique(cells)), 1)]
    return Effects(
        are_shares,
        tuple(effect for one in drawn or found for effect in one.effects),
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
) -> Iterator[tuple[Ranges, Ranges]]:
    """Without and with the buckets' edges. A reading holds only until the next one is due."""
    for series in data.series(data.moments[data.lags[:, 0]], stale_after=1):
        if series.is_angle:
            continue
        readings = data.stations.nearest(series.readings, rows, cells)
        edges = buckets.get(series.feature, ())
        if series.level is not None:
            readings, edges = np.ceil(readings), ()
        if ranges := Ranges.of(series.feature, series.level, readings, ()):
            yield ranges, Ranges.of(series.feature, series.level, readings, edges) or ranges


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
        if are_shares:
            usual = usual.clip(LEAST_USUAL * target.mean())
            target = np.maximum(target, LEAST_TARGET * usual)
        pairs, factors = (
            Observations.of(data.times, rows, cells),
            [(f.number, len(f) + 1) for f in features],
        )
        self._owner = np.repeat(np.arange(len(features)), [count for _, count in factors])
        self._shares = [np.bincount(n, minlength=count) / len(rows) for n, count in factors]
        plain = CalendarRegression(pairs, np.ones(len(rows)))
        ranks = np.column_stack([self._ranks(i)[one.number] for i, one in enumerate(features)])
        self._unusual = plain.adjusted(ranks)
        self._own_share = self._unusual.var(axis=0) / ranks.var(axis=0)
        self._family = self._families()
        self._whole = Linearised.of(pairs, factors, target, usual, are_shares)
        self._single = [Linearised.of(pairs, [one], target, usual, are_shares) for one in factors]
        self._contrasts = [self._contrasts_of(i, plain) for i in range(len(features))]
        self._alone = [one.fit(c) for one, c in zip(self._single, self._contrasts, strict=True)]

    def _is_relative(self, i: int) -> bool:
        """Whether the calendar sets most of it, as it does of temperature. Its lowest and highest
        values then never meet, so it counts as low or high for the time of day and year."""
        return bool(self._own_share[i] < MOSTLY_OWN and len(self._features[i]) > FEW_VALUES)

    def _contrasts_of(self, i: int, plain: CalendarRegression) -> np.ndarray:
        """High less low, and then each range less all readings."""
        one, shares = self._features[i], self._shares[i]
        low, high = (shares * np.isin(np.arange(len(shares)), at) for at in (one.low, one.high))
        main = high / high.sum() - low / low.sum()
        if self._is_relative(i):
            is_read = one.number < len(one)
            x = plain.adjusted(np.eye(len(shares))[one.number])[is_read]
            middles = np.append(one.values[:, 1], shares[:-1] @ one.values[:, 1] / is_read.mean())
            order, n_tail = np.argsort(x @ middles), max(round(LOW * len(x)), 1)
            main = x[order[-n_tail:]].mean(axis=0) - x[order[:n_tail]].mean(axis=0)
            main = np.append(main[:-1] - main[:-1].sum() * shares[:-1] / is_read.mean(), 0)
        whole = np.append(shares[:-1] / shares[:-1].sum(), 0)  # Gaps may be another feature's too.
        return np.vstack([main, np.eye(len(shares))[:-1] - whole])

    def _held(self, i: int) -> Fit:
        is_used = (self._family != self._family[i])[self._owner] | (self._owner == i)
        contrasts = np.zeros((len(self._contrasts[i]), is_used.sum()))
        contrasts[:, self._owner[is_used] == i] = self._contrasts[i]
        return self._whole.fit(contrasts, is_used)

    def _ranks(self, i: int) -> np.ndarray:
        """Of each range, centred, with no reading as 0."""
        shares = self._shares[i][:-1]
        return np.append(shares.cumsum() - shares / 2 - shares.sum() / 2, 0)

    def _families(self) -> np.ndarray:
        """Like features get one number, as do the levels of one."""
        products = self._unusual.T @ self._unusual
        sizes, names = np.sqrt(np.diag(products)), np.array([f.feature for f in self._features])
        is_alike = np.abs(products) > LINKED * sizes * sizes[:, None]
        return connected_components(is_alike | (names == names[:, None]))[1]

    def _numbers(self, estimate: Estimate) -> Interval:
        found = np.array([estimate.value, estimate.low, estimate.high], dtype=float)
        if self._are_shares:
            found = np.expm1(found.clip(max=LARGEST_LOG))
        value, low, high = map(number, found)
        return value, low, high

    def measure_all(self) -> list[_Measured]:
        return [self._measure(i) for i in range(len(self._features))]

    def _measure(self, i: int) -> _Measured:
        one, alone = self._features[i], self._alone[i]
        is_like = self._family == self._family[i]
        held, is_relative = self._held(i), self._is_relative(i)
        shares = self._shares[i]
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
            *self._numbers(alone.estimate[0]),
            *self._numbers(held.estimate[0]),
            low_values="low for the time" if is_relative else one.words(one.low),
            high_values="high for the time" if is_relative else one.words(one.high),
            low_share=float(shares[one.low].sum()),
            high_share=float(shares[one.high].sum()),
            filled=float(shares[-1]),
            like=tuple(sorted(like - {one.feature})),
        )
        tested = alone.estimate[[0, 1, len(one)]]
        p_values = 2 * replace(tested, value=np.abs(tested.value)).p_value
        # An end that is all of the low or the high values says nothing new.
        is_new = [True, *(len(end) > 1 and not is_relative for end in (one.low, one.high))]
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
        x = self._single[i].x @ curve / (self._contrasts[i][0] @ curve)
        found = self._single[i].regression.by_group(x, alone, groups)
        return [self._numbers(found[k]) for k in range(groups.max() + 1)]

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
