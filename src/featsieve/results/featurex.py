"""The results of FeatureX as published: its selection, and its map over an image."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from featsieve.report.summary import (
    DisplayTable,
    HeatMap,
    Overlay,
    Panels,
    Section,
    Shares,
    Summary,
)
from featsieve.results.importance import best_first
from featsieve.results.parts import TOP_ROWS, curve_panels, others_line
from featsieve.results.record import Result
from featsieve.results.selection import SelectedFeature, Selection
from featsieve.results.selection_report import SelectionReport

SMALL_SHARE = 0.02
MOST_SHARES = 20
CASES = (
    "Case 1 applies if at least 15% of the features have a contribution of 0.1 or more, and then "
    "those below are dropped. Otherwise it is case 2, where they compete instead."
)


@dataclass(frozen=True)
class CorrelatedPair:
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

    links: tuple[CorrelatedPair, ...] = ()

    def summary(self) -> Summary:
        return _PublishedReport(self).summary()


@dataclass(frozen=True)
class _PublishedReport(SelectionReport):
    result: PublishedSelection

    def summary(self) -> Summary:
        plain = super().summary()
        return replace(
            plain,
            title=f"The published FeatureX rule, for the target {self.result.setting.target}",
            trust=f"{plain.trust} That is from one split of the rows. The rule itself tests "
            "nothing, and another seed may keep other features.",
        )

    def _verdict_note(self, verdicts: Counter[Any]) -> str:
        return " Here, needed means only that the rule keeps it, and twins can both be needed."

    def _method_terms(self) -> dict[str, str]:
        return {
            "Verdict": "What the published rule decides. It does not test each feature's removal.",
            "Anchor": "A row in which one feature at a time is swept over a grid of values.",
            "Case 1, case 2": CASES,
            "Contribution": "The largest change in the prediction as the feature is swept, from 0 "
            "to 1.",
            "Contender": "A feature whose contribution is too low to be kept outright. It competes "
            "within its correlation group.",
            "Label correlation": "The rank correlation of a feature with the target.",
        }

    def _numbers(self, row: SelectedFeature) -> dict[str, float | None]:
        return {"Contribution": row.contribution, "Correlation with target": row.label_correlation}

    def _evidence(self, ranked: list[SelectedFeature]) -> list[Section]:
        measured = sorted((r for r in ranked if r.share is not None), key=lambda r: -(r.share or 0))
        return [_shares(measured), self._response_curves(measured), *self._correlations()]

    def _response_curves(self, measured: list[SelectedFeature]) -> Section:
        curves = curve_panels(self.result.curves, [row.feature for row in measured])
        panels = [replace(panel, low=(), high=()) for panel in curves.values()]
        caption = "The change from the anchor's prediction, at the anchor where it is largest."
        if self.result.setting.classes:
            caption += (
                " It is a change in the probability of that anchor's own class, so a fall means "
                "less sure, whichever class that is."
            )
        chart = Panels(panels, "change", mark_extremes=True) if panels else None
        return Section("Response curves", caption, chart)

    def _correlations(self) -> list[Section]:
        linked = {name for link in self.result.links for name in (link.feature, link.other)}
        if not (names := [row.feature for row in self.result.features if row.feature in linked]):
            return []
        cells = np.full((len(names), len(names)), np.nan)
        for link in self.result.links:
            cells[names.index(link.feature), names.index(link.other)] = link.correlation
        caption = "Among the leading features; blank where the magnitude is below 0.7."
        heat_map = HeatMap(names[:-1], names[1:], cells[:-1, 1:], "Spearman correlation")
        return [Section("Rank correlations", caption, heat_map)]


def _shares(measured: list[SelectedFeature]) -> Section:
    large = [row for row in measured if (row.share or 0) >= SMALL_SHARE][:MOST_SHARES]
    labels = [row.feature for row in large]
    values = [row.contribution or 0 for row in large]
    if small := measured[len(large) :]:
        labels.append(f"{len(small)} more")
        values.append(sum(row.contribution or 0 for row in small))
    caption = (
        "A contribution is the largest change in the prediction as the feature sweeps its grid. "
        f"Shares below {SMALL_SHARE:.0%} are pooled. The pie has the bars' colours."
    )
    return Section("Contributions and shares", caption, Shares(labels, values))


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
        caption = (
            "The layer's channels, each weighted by how far it can move the top logit. Black is "
            "least and pale yellow is most; the cross marks the peak."
        )
        return Summary(
            title="FeatureX map",
            answer=f"The map for class {self.top_class} peaks at row {row}, column {column}.",
            trust="It shows where this model's answer for this one image can be moved most, not "
            "whether that answer is right, nor in which direction.",
            rest=others_line(len(rows)),
            facts=[f"From the {len(rows):,} channels of layer `{self.layer}`."],
            top=DisplayTable(["Channel", "Weight"], rows[:TOP_ROWS]),
            sections=[
                Section("The image and its map", caption, Overlay(picture, np.array(self.cells))),
                Section(
                    "Every channel",
                    "Heaviest first.",
                    grid=DisplayTable(["Channel", "Weight"], rows, searchable=True),
                ),
            ],
        )
