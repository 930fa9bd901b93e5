"""The result of a spatial study."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from featsieve.report.summary import Grid, HeatMap, MapLayer, Maps, Section, Summary
from featsieve.results.bottleneck import Bottleneck, RebuiltFeature
from featsieve.results.importance import stands_out
from featsieve.results.record import Score

MOST_LAGGED = 15
NOTHING_ADDED = "No ranking is claimed: the features add nothing clear to the calendar."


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


@dataclass(frozen=True, repr=False, kw_only=True)
class SpatialImportance(Bottleneck):
    """How much of each feature the raster network keeps, where, and at which lag."""

    kind: ClassVar[str] = "spatial"
    views: ClassVar[dict[str, str]] = Bottleneck.views | {"lag": "lags", "cell": "cells"}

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

    def summary(self) -> Summary:
        plain = super().summary()
        rivals = (
            f"For comparison: {self.score_calendar} from the cell, hour and weekday alone, and "
            f"{self.score_own_cell} from trees that see only each cell's own features."
        )
        return replace(
            plain,
            title="Spatial importance",
            answer=plain.answer if self.believable or self.published else NOTHING_ADDED,
            facts=[*plain.facts[:-1], rivals, plain.facts[-1].replace(" rows,", " times,")],
            sections=[*plain.sections[:-1], self._target_maps(), plain.sections[-1]],
        )

    def _evidence(self, ranked: list[Any]) -> list[Section]:
        rows = [
            (r.feature, r.reconstruction_error, r.importance, r.tree, r.drop_channel)
            for r in ranked
        ]
        grid = Grid(["Feature", "Error", "Importance", "Decision tree", "Drop channel"], rows)
        caption = (
            "The error is the paper's measure: RMSE of the rebuilt feature over that of its mean. "
            "Beside it, a decision tree's importance on each cell's own features, and the R² lost "
            "when the feature is dropped and the network briefly retrained. Both miss twins."
        )
        sections = [Section("Three rankings", caption, grid=grid), *super()._evidence(ranked)]
        if n_lags := max(lag.lag for lag in self.lags):
            by_name = {
                row.feature: [g.importance for g in self.lags if g.feature == row.feature]
                for row in ranked
            }
            names = [name for name, values in by_name.items() if values][:MOST_LAGGED]
            chart = HeatMap(
                names,
                [f"lag {lag}" for lag in range(n_lags + 1)],
                np.array([by_name[name] for name in names]),
                "importance",
                signed=False,
            )
            caption = "A lag is a number of time steps. A slow feature also scores at nearby lags."
            sections.append(Section("Importance by lag", caption, chart))
        clear = {row.feature for row in ranked if stands_out(row, ranked)}
        if layers := [
            self._layer(k.feature, k.by_cell, (0, max(*k.by_cell, 0.01)))
            for k in self.kept
            if k.feature in clear
        ]:
            caption = "1 - reconstruction error in each cell: 1 is rebuilt perfectly, 0 not at all."
            sections.append(
                Section("Where each feature is kept", caption, Maps(layers, self.extent))
            )
        return sections

    def _target_maps(self) -> Section:
        real = [c.real for c in self.cells]
        predicted = [c.predicted for c in self.cells]
        known = [value for value in real + predicted if value is not None]
        layers = [
            self._layer("coverage", [cell.coverage or None for cell in self.cells], (0, 1)),
            self._layer("real", real, (min(known), max(known))),
            self._layer("predicted", predicted, (min(known), max(known))),
        ]
        caption = (
            f"The share of times with a target, and the target at {self.shown_time}, held out."
        )
        return Section("The target on the map", caption, Maps(layers, self.extent))

    def _layer(self, title: str, values: Any, limits: tuple[float, float]) -> MapLayer:
        return MapLayer(title, np.array(values, dtype=float).reshape(self.shape), limits)
