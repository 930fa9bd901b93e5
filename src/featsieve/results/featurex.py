"""The results of FeatureX as published: its selection, and its map over an image."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from featsieve.report.summary import Grid, HeatMap, Overlay, Panels, Section, Shares, Summary
from featsieve.results.importance import best_first
from featsieve.results.parts import TOP_ROWS, curve_panels
from featsieve.results.record import Result
from featsieve.results.selection import SelectedFeature, Selection

SMALL_SHARE = 0.02


@dataclass(frozen=True)
class Link:
    feature: str
    other: str
    correlation: float


@dataclass(frozen=True, repr=False, kw_only=True)
class PublishedSelection(Selection):
    kind: ClassVar[str] = "featurex"
    views: ClassVar[dict[str, str]] = {
        "feature": "features",
        "group": "groups",
        "point": "curves",
        "link": "links",
    }

    links: tuple[Link, ...] = ()

    def _evidence(self, ranked: list[SelectedFeature]) -> list[Section]:
        measured = sorted((r for r in ranked if r.share is not None), key=lambda r: -(r.share or 0))
        large = [row for row in measured if (row.share or 0) >= SMALL_SHARE][:20]
        labels = [row.feature for row in large]
        values = [row.contribution or 0 for row in large]
        if small := measured[len(large) :]:
            labels.append(f"{len(small)} more")
            values.append(sum(row.contribution or 0 for row in small))
        panels = [
            replace(p, low=(), high=())
            for p in curve_panels(self.curves, [r.feature for r in measured]).values()
        ]
        sections = [
            Section(
                "Contributions and shares",
                "A contribution is the largest change in the prediction as the feature sweeps its "
                f"grid. Shares below {SMALL_SHARE:.0%} are pooled.",
                Shares(labels, values),
            ),
            Section(
                "Response curves",
                "The change from the anchor's prediction, at the anchor where it is largest.",
                Panels(panels, "change", mark_extremes=True) if panels else None,
            ),
        ]
        linked = {name for link in self.links for name in (link.feature, link.other)}
        if names := [row.feature for row in self.features if row.feature in linked]:
            cells = np.full((len(names), len(names)), np.nan)
            for link in self.links:
                cells[names.index(link.feature), names.index(link.other)] = link.correlation
            caption = "Among the leading features; blank where the magnitude is below 0.7."
            heat_map = HeatMap(names[:-1], names[1:], cells[:-1, 1:], "Spearman correlation")
            sections.append(Section("Rank correlations", caption, heat_map))
        return sections


@dataclass(frozen=True)
class ChannelWeight:
    feature: str
    importance: float


@dataclass(frozen=True, repr=False, kw_only=True)
class ChannelMap(Result):
    """Each channel's weight, and their weighted map at the layer's own resolution, `cells`."""

    kind: ClassVar[str] = "channel_map"
    views: ClassVar[dict[str, str]] = {"feature": "features"}

    layer: str
    top_class: int
    features: tuple[ChannelWeight, ...]
    cells: tuple[tuple[float, ...], ...]
    image_size: tuple[int, int]
    picture: bytes
    picture_width: int

    @property
    def map(self) -> np.ndarray:
        """From 0 to 1, enlarged to the image's height and width."""
        from scipy import ndimage

        zoom = np.divide(self.image_size, np.shape(self.cells))
        return ndimage.zoom(np.array(self.cells), zoom, order=1, mode="nearest", grid_mode=True)

    def summary(self) -> Summary:
        rows = [(row.feature, row.importance) for row in best_first(self.features)]
        picture = np.frombuffer(self.picture, np.uint8).reshape(-1, self.picture_width, 3)
        row, column = np.unravel_index(self.map.argmax(), self.image_size)
        caption = "The layer's channels, each weighted by how far it can move the top logit."
        return Summary(
            title="FeatureX map",
            answer=f"The map for class {self.top_class} peaks at row {row}, column {column}.",
            facts=[f"From the {len(rows):,} channels of layer `{self.layer}`."],
            top=Grid(["Channel", "Weight"], rows[:TOP_ROWS]),
            sections=[
                Section("The image and its map", caption, Overlay(picture, np.array(self.cells))),
                Section(
                    "Heaviest channels", "The top 20.", grid=Grid(["Channel", "Weight"], rows[:20])
                ),
            ],
        )
