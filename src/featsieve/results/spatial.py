"""The result of a spatial study."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from featsieve.data.names import counted
from featsieve.data.output import PathLike
from featsieve.report.summary import (
    CellValue,
    DisplayTable,
    EffectLayer,
    EffectMap,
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
from featsieve.results.effects import Contrast, Effect, PeriodEffect, PlaceEffect, Wording, leading
from featsieve.results.importance import best_first, stands_out
from featsieve.results.record import Score, Unsaved, write_text

MOST_LAGGED = 15
MOST_EFFECTS = 9
MOST_SENTENCES = 6
MOST_BY_PERIOD = 4
EFFECT_TERMS = {
    "High for the time": "In the highest tenth, against what the feature usually is at that time "
    "of day and year.",
    "Effect alone": "It includes what comes with the feature, as wind comes with rain.",
    "Others held": "The effect among times that are alike in the other features. Those that "
    "move closely with it are not held.",
}
FEW_DAYS = 180
NOTHING_ADDED = "No ranking is claimed: this data shows no clear gain over the calendar."
THREE_RANKINGS = (
    "Our ranking beside two simpler ones, which each credit only one of two like features: a "
    "decision tree's on each cell's own features, and the R² that is lost when the feature is "
    "dropped and the network briefly retrained. The error is the measure of Chu and colleagues' "
    "paper, Feature Importance Identification through Bottleneck Reconstruction."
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
    name: str | None = None


@dataclass(frozen=True)
class Kept:
    """1 - reconstruction error in each cell, in the order of `cells`."""

    feature: str
    by_cell: tuple[float, ...]


@dataclass(frozen=True, repr=False, kw_only=True)
class SpatialImportance(Bottleneck):
    """How much, where and when each feature moves the target, and what the network keeps."""

    kind: ClassVar[str] = "spatial"
    views: ClassVar[dict[str, str]] = Bottleneck.views | {
        "contrast": "contrasts",
        "place": "places",
        "period": "periods",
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
    contrasts: tuple[Contrast, ...] = ()
    places: tuple[PlaceEffect, ...] = ()
    periods: tuple[PeriodEffect, ...] = ()
    has_season: bool = False
    in_utc: bool = False
    outline: tuple[tuple[tuple[float, float], ...], ...] = ()  # Lines of (longitude, latitude).
    # An address may hold a key, and a saved file must fetch nothing.
    tiles: Unsaved | None = field(default=None, repr=False, compare=False)

    def summary(self) -> Summary:
        plain = super().summary()
        ranking = plain.answer if self.believable or self.published else NOTHING_ADDED
        first = leading(self.contrasts)[:MOST_SENTENCES]
        plain = replace(
            plain,
            title=f"Spatial importance for {self._target}",
            answer=ranking,
            trust=plain.trust + self._time_caveat(),
            sections=[*self._effect_sections(first), *plain.sections],
            terms={"Usual": f"The mean for that {self._calendar}."}
            | EFFECT_TERMS
            | dict(plain.terms),
        )
        if not first:
            none = ["No feature has a clear effect on the target."] * bool(self.contrasts)
            return replace(plain, facts=[*none, *plain.facts])
        return replace(
            plain,
            answer=self._wording.headline(first[0]),
            trust=f"Effects are net of the {self._calendar}"
            f"{'' if self.has_season else ', and of slow trends'}. They need not be causes."
            + self._time_caveat(),
            findings=[self._wording.sentence(one) for one in first],
            facts=[
                f"{ranking} That ranking can differ from the effects, since it favours "
                "what is common and what is hard to replace.",
                *plain.facts,
            ],
        )

    def to_geojson(self, path: PathLike | None = None) -> str:
        """The rows of `to_frame(by="place")`, each with its cell as a polygon.

        Parameters
        ----------
        path : path, optional
            A file to write it to, whole or not at all.

        Returns
        -------
        str
        """
        west, east, south, north = self.extent
        half = np.array([(east - west) / self.shape[1], (north - south) / self.shape[0]]) / 2
        ring = half * [(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]
        features = []
        for row in self.places:
            corners = np.add(ring, ((row.longitude + 180) % 360 - 180, row.latitude)).tolist()
            cell = {"type": "Polygon", "coordinates": [corners]}
            features.append({"type": "Feature", "geometry": cell, "properties": asdict(row)})
        text = json.dumps({"type": "FeatureCollection", "features": features})
        if path is not None:
            write_text(path, text)
        return text

    @property
    def _calendar(self) -> str:
        if self.n_days is None:  # Times are plain numbers.
            return "cell"
        return "cell, hour, weekday and season" if self.has_season else "cell, hour and weekday"

    @property
    def _wording(self) -> Wording:
        return Wording(self._target, self.effects_are_shares)

    def _effect_sections(self, first: list[Contrast]) -> list[Section]:
        if not self.contrasts:
            return self._directions([row.feature for row in best_first(self.features)])
        return [
            *self._effect_map(),
            *self._wording.by_period(first[:MOST_BY_PERIOD], self.periods, self.in_utc),
            *self._directions([one.feature for one in first or self.contrasts]),
            self._wording.table(self.contrasts),
        ]

    def _effect_map(self) -> list[Section]:
        rows: dict[tuple[str, str | None], list[PlaceEffect]] = {}
        for row in self.places:
            rows.setdefault((row.feature, row.level), []).append(row)
        places = next(iter(rows.values()), [])
        if len(places) < 2 and not (places and (self.outline or self.tiles)):
            return []
        scale = 100 if self.effects_are_shares else 1
        layers = [
            EffectLayer(
                f"{one.title}, from {one.low_values} to {one.high_values}",
                [(scale * r.effect, scale * r.low, scale * r.high) for r in rows[key]],
            )
            for one in self.contrasts
            if (key := (one.feature, one.level)) in rows
        ]
        chart = EffectMap(
            [(row.longitude, row.latitude, row.name or "", row.geohash) for row in places],
            layers,
            self.extent,
            self.shape,
            f"Change in {self._target}",
            "%" * self.effects_are_shares,
            self.outline,
            self.tiles.value if self.tiles else None,
        )
        caption = (
            "Pick a feature, and point at a cell for its 95% interval. A cell with few data is "
            "pulled towards the whole. A dashed edge means that its effect is unclear. Cells whose "
            "intervals overlap much may not differ, and if all are alike, no difference was found."
        )
        caption += " The thin lines are the outline that was given." * bool(self.outline)
        return [Section("Where", caption, effect_map=chart)]

    def _score_facts(self) -> list[str]:
        assert self.setting is not None
        return [
            f"Held-out R² for `{self._target}`: {self.score}, against {self.score_calendar} from "
            f"the {self._calendar} alone, and {self.score_own_cell} from trees that see "
            "only each cell's own features.",
            f"{counted(self.setting.n_rows, 'time step')}, with {self.setting.validation}.",
        ]

    def _context(self) -> list[Section]:
        return [self._target_maps()]

    @property
    def _target(self) -> str:
        return self.setting.target if self.setting else "the target"

    def _time_caveat(self) -> str:
        if self.n_days is None or self.has_season:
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
        change = self._wording.signed(effect.change)
        is_clear = effect.low > 0 or effect.high < 0
        return f"{change if is_clear else 'unclear'} at {effect.level or shown(effect.value)}"

    def _details(self, row: RebuiltFeature) -> str:
        buckets = f" Buckets: {', '.join(row.buckets)}." if row.buckets else ""
        return super()._details(row) + buckets

    def _row_curves(self, rows: list[RebuiltFeature]) -> dict[str, Panel]:
        return self._effect_panels([row.feature for row in rows])

    def _effect_panels(self, names: list[str]) -> dict[str, Panel]:
        scale = 100 if self.effects_are_shares else 1
        panels = {}
        for name in (name for name in names if name in self._effects_of):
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
            Section("Three rankings", THREE_RANKINGS, grid=grid),
            *super()._evidence(ranked),
            *self._by_lag(ranked),
            *self._where_kept(ranked),
        ]

    def _directions(self, names: list[str]) -> list[Section]:
        if not (panels := list(self._effect_panels(names).values())[:MOST_EFFECTS]):
            return []
        caption = (
            f"How far {self._target} lies from what is usual for the {self._calendar}, at "
            "each level of a feature, with a 95% interval. Each is the effect alone, so it also "
            "includes the effect of whatever comes with that feature."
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
            "How well the network rebuilds the feature in each cell: 1 is perfectly, and 0 not at "
            "all. This is not where the feature acts."
        )
        return [
            Section("How well each feature is rebuilt, by cell", caption, Maps(layers, self.extent))
        ]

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
