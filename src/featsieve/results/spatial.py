"""The result of a spatial study."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from featsieve.data.names import counted
from featsieve.report.summary import (
    CellValue,
    DisplayTable,
    HeatMap,
    MapLayer,
    Maps,
    Panel,
    Panels,
    Section,
    Summary,
    shown,
)
from featsieve.results.bottleneck import Bottleneck, RebuiltFeature
from featsieve.results.importance import stands_out
from featsieve.results.record import Score

MOST_LAGGED = 15
MOST_EFFECTS = 9
FEW_DAYS = 180
NOTHING_ADDED = "No ranking is claimed: this data shows no clear gain over the hour and weekday."
THREE_RANKINGS = (
    "Our ranking beside two simpler ones, which each credit only one of two like features: a "
    "decision tree's on each cell's own features, and the R² that is lost when the feature is "
    "dropped and the network briefly retrained. The error is the measure of Chu and colleagues."
)


@dataclass(frozen=True)
class SpatialFeature(RebuiltFeature):
    tree: float = 0.0
    drop_channel: float = 0.0


@dataclass(frozen=True)
class Lag:
    feature: str
    lag: int
    importance: float
    low: float
    high: float
    reconstruction_error: float
    information: float


@dataclass(frozen=True)
class Cell:
    """`coverage` is the share of times with a target; the rest is for one held-out time."""

    geohash: str
    latitude: float
    longitude: float
    coverage: float
    real: float | None
    predicted: float | None


@dataclass(frozen=True)
class Kept:
    """1 - reconstruction error in each cell, in the order of `cells`."""

    feature: str
    by_cell: tuple[float, ...]


@dataclass(frozen=True)
class Effect:
    """The target less what is usual, where a feature is at `level` or near `value`."""

    feature: str
    level: str | None
    value: float
    share: float  # Of the data.
    change: float
    low: float
    high: float


@dataclass(frozen=True, repr=False, kw_only=True)
class SpatialImportance(Bottleneck):
    """How much of each feature the raster network keeps, where, and at which lag."""

    kind: ClassVar[str] = "spatial"
    views: ClassVar[dict[str, str]] = Bottleneck.views | {
        "effect": "effects",
        "lag": "lags",
        "cell": "cells",
    }
    row_shows: ClassVar[str] = "its intervals, and how far the target lies from usual along it"

    features: tuple[SpatialFeature, ...]
    lags: tuple[Lag, ...]
    cells: tuple[Cell, ...]
    kept: tuple[Kept, ...]
    score_calendar: Score
    score_own_cell: Score
    bits: int
    shape: tuple[int, int]
    extent: tuple[float, float, float, float]
    shown_time: str
    effects: tuple[Effect, ...] = ()
    effects_are_shares: bool = False  # Of what is usual; else in the target's units.
    n_days: int | None = None

    def summary(self) -> Summary:
        plain = super().summary()
        return replace(
            plain,
            title=f"Spatial importance for {self._target}",
            answer=plain.answer if self.believable or self.published else NOTHING_ADDED,
            trust=plain.trust + self._time_caveat(),
            terms={"Usual": "The mean for that cell, hour and weekday.", **plain.terms},
        )

    def _score_facts(self) -> list[str]:
        assert self.setting is not None
        return [
            f"Held-out R² for `{self._target}`: {self.score}, against {self.score_calendar} from "
            f"the cell, hour and weekday alone, and {self.score_own_cell} from trees that see "
            "only each cell's own features.",
            f"{counted(self.setting.n_rows, 'time')}, with {self.setting.validation}.",
        ]

    def _context(self) -> list[Section]:
        return [self._target_maps()]

    @property
    def _target(self) -> str:
        return self.setting.target if self.setting else "the target"

    def _time_caveat(self) -> str:
        if self.n_days is None:
            return ""
        if self.n_days < FEW_DAYS:
            return (
                f" There are only {counted(self.n_days, 'day')}; for something as slow as weather, "
                "another stretch may well give another answer."
            )
        return " The season is not taken out, so what follows the season gets credit for it."

    @cached_property
    def _effects_of(self) -> dict[str, list[Effect]]:
        found: dict[str, list[Effect]] = {}
        for effect in self.effects:
            found.setdefault(effect.feature, []).append(effect)
        for effects in found.values():
            effects.sort(key=lambda effect: effect.change if effect.level else effect.value)
        return found

    def _cells(self, row: Any) -> dict[str, CellValue]:
        cells = super()._cells(row)
        if self.effects:
            del cells["Buckets"]
            effects = self._effects_of.get(row.feature, [])
            ends = [effects[0], effects[-1]] if len(effects) > 1 else effects
            cells["Target against usual"] = "; ".join(map(self._worded, ends))
        return cells

    def _worded(self, effect: Effect) -> str:
        change = f"{effect.change:+.0%}" if self.effects_are_shares else f"{effect.change:+.3g}"
        is_clear = effect.low > 0 or effect.high < 0
        return f"{change if is_clear else 'unclear'} at {effect.level or shown(effect.value)}"

    def _details(self, row: RebuiltFeature) -> str:
        buckets = f" Buckets: {', '.join(row.buckets)}." if row.buckets else ""
        return super()._details(row) + buckets

    def _row_curves(self, rows: list[RebuiltFeature]) -> dict[str, Panel]:
        scale = 100 if self.effects_are_shares else 1
        panels = {}
        for name in (row.feature for row in rows if row.feature in self._effects_of):
            effects = self._effects_of[name]
            levels = [effect.level for effect in effects if effect.level]
            panels[name] = Panel(
                title=name,
                x=range(len(effects)) if levels else [effect.value for effect in effects],
                y=[scale * effect.change for effect in effects],
                low=[scale * effect.low for effect in effects],
                high=[scale * effect.high for effect in effects],
                ticks=levels,
                joined=not levels,
            )
        return panels

    def _evidence(self, ranked: list[Any]) -> list[Section]:
        rows = [
            (r.feature, r.importance, r.reconstruction_error, r.tree, r.drop_channel)
            for r in ranked
        ]
        grid = DisplayTable(
            ["Feature", "Importance", "Error", "Decision tree", "R² lost if dropped"], rows
        )
        return [
            *self._directions(ranked),
            Section("Three rankings", THREE_RANKINGS, grid=grid),
            *super()._evidence(ranked),
            *self._by_lag(ranked),
            *self._where_kept(ranked),
        ]

    def _directions(self, ranked: list[RebuiltFeature]) -> list[Section]:
        if not (panels := list(self._row_curves(ranked).values())[:MOST_EFFECTS]):
            return []
        caption = (
            f"How far {self._target} lies from what is usual for the cell, hour and weekday, at "
            "each level of a feature, with a 95% interval. These are plain averages: each also "
            "holds the effect of whatever comes with that feature."
        )
        axis = "% from usual" if self.effects_are_shares else "change from usual"
        return [Section("Which way, and how far", caption, Panels(panels, axis, marks_zero=True))]

    def _by_lag(self, ranked: list[RebuiltFeature]) -> list[Section]:
        if not (longest := max(one.lag for one in self.lags)):
            return []
        by_name: dict[str, list[float]] = {}
        for one in self.lags:
            by_name.setdefault(one.feature, []).append(one.importance)
        names = [row.feature for row in ranked if row.feature in by_name][:MOST_LAGGED]
        lags = [f"lag {lag}" for lag in range(longest + 1)]
        cells = np.array([by_name[name] for name in names])
        caption = "A lag is a number of time steps. A slow feature also scores at nearby lags."
        chart = HeatMap(names, lags, cells, "importance", signed=False)
        return [Section("Importance by lag", caption, chart)]

    def _where_kept(self, ranked: list[RebuiltFeature]) -> list[Section]:
        clear = {row.feature for row in ranked if stands_out(row, ranked)}
        if not (kept := [one for one in self.kept if one.feature in clear]):
            return []
        has_target = [cell.coverage > 0 for cell in self.cells]
        limits = (0, max(0.01, *(max(one.by_cell) for one in kept)))
        layers = [
            self._layer(k.feature, np.where(has_target, k.by_cell, np.nan), limits) for k in kept
        ]
        caption = (
            "How well the feature is rebuilt in each cell that has a target: 1 is perfectly, and "
            "0 not at all."
        )
        return [Section("Where each feature is kept", caption, Maps(layers, self.extent))]

    def _target_maps(self) -> Section:
        real = [c.real for c in self.cells]
        predicted = [c.predicted for c in self.cells]
        known = [value for value in real + predicted if value is not None]
        layers = [
            self._layer("real", real, (min(known), max(known))),
            self._layer("predicted", predicted, (min(known), max(known))),
            self._layer("coverage", [cell.coverage or None for cell in self.cells], (0, 1)),
        ]
        caption = f"The target at {self.shown_time}, held out, and the share of times with one."
        return Section("The target on the map", caption, Maps(layers, self.extent))

    def _layer(self, title: str, values: Any, limits: tuple[float, float]) -> MapLayer:
        return MapLayer(title, np.array(values, dtype=float).reshape(self.shape), limits)
