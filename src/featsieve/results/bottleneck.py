"""The result of bottleneck reconstruction."""

from dataclasses import dataclass
from typing import Any, ClassVar

from featsieve.report.summary import Grid, Panel, Panels, Scatter, Section, Summary
from featsieve.results.importance import (
    NO_RANKING,
    best_first,
    leaders,
    ranking_section,
    score_facts,
    stands_out,
)
from featsieve.results.parts import TOP_ROWS
from featsieve.results.record import Result, Score, Setting

MOST_PANELS = 6


@dataclass(frozen=True)
class RebuiltFeature:
    """The defaults are those of a column that the network never saw."""

    feature: str
    importance: float = 0.0
    low: float = 0.0
    high: float = 0.0
    reconstruction_error: float = 1.0
    error_low: float = 1.0
    error_high: float = 1.0
    information: float = 0.0
    buckets: tuple[str, ...] = ()
    bucket_edges: tuple[float, ...] = ()
    ungated_error: float | None = None
    perturbation: float | None = None


@dataclass(frozen=True)
class Bin:
    """An interval of a number, or a level of a category. `error` is against the whole column's."""

    feature: str
    level: str | None
    up_to: float | None
    bucket: int
    error: float
    real: float | None
    rebuilt: float | None
    rebuilt_spread: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Bottleneck(Result):
    """How much of each feature a network's code keeps."""

    kind: ClassVar[str] = "bottleneck"
    views: ClassVar[dict[str, str]] = {"feature": "features", "bin": "bins"}

    features: tuple[RebuiltFeature, ...]
    bins: tuple[Bin, ...]
    published: bool
    details: str
    layer: str | None = None
    setting: Setting | None = None
    score: Score | None = None
    believable: bool = True

    def summary(self) -> Summary:
        ranked = best_first(self.features)
        if self.published:
            opening, axis = "The code holds most about", "1 - reconstruction error"
            meaning = "As published: no gates, so this is what the code holds, needed or not."
        else:
            opening, axis = "The prediction needs most information about", "information kept (bits)"
            meaning = "With noise gates, so this is what the prediction needs, in bits."
        credit = "Reconstruction also credits a feature for being correlated with an important one."
        every = "An error of 1 is no better than guessing the mean, and 0 is perfect."
        return Summary(
            title="Bottleneck reconstruction",
            answer=leaders(ranked, opening) if self.believable else NO_RANKING,
            warnings=self.warnings,
            facts=[f"{meaning} {credit}", self.details, *score_facts(self.setting, self.score)],
            notes=self.notes,
            top=self._grid(ranked[:TOP_ROWS] if self.believable else []),
            sections=[
                ranking_section(ranked, axis, meaning),
                *self._evidence(ranked),
                Section("Every feature", every, grid=self._grid(ranked, searchable=True)),
            ][0 if self.believable else -1 :],
        )

    def _grid(self, ranked: list[RebuiltFeature], searchable: bool = False) -> Grid:
        errors = {
            "Error (held by the code)"
            if self.published
            else "Error (needed)": "reconstruction_error"
        }
        if self.layer is not None and not self.published:
            errors["Ungated error (held by the code)"] = "ungated_error"
        rows: list[Any] = [
            (
                row.feature,
                row.information,
                *(getattr(row, e) for e in errors.values()),
                ", ".join(row.buckets),
            )
            for row in ranked
        ]
        return Grid(["Feature", "Bits", *errors, "Buckets"], rows, searchable)

    def _evidence(self, ranked: list[RebuiltFeature]) -> list[Section]:
        sections = []
        if panels := [
            p for row in ranked[:MOST_PANELS] if stands_out(row, ranked) and (p := self._panel(row))
        ]:
            caption = (
                "Real values across, rebuilt values up, with one standard deviation. A flat "
                "stretch is a range that the code does not tell apart. Orange lines divide buckets."
            )
            sections.append(
                Section(
                    "Real against rebuilt", caption, Panels(panels, "rebuilt", shared_scale=False)
                )
            )
        if shown := [row for row in ranked if row.perturbation is not None]:
            scatter = Scatter(
                labels=[row.feature for row in shown],
                x=[(row.perturbation or 0) ** 0.5 for row in shown],
                y=[row.importance for row in shown],
                x_axis="typical change in the prediction when shuffled",
                y_axis="reconstruction importance",
            )
            caption = (
                "High and to the left: the code describes the feature, but the model barely leans "
                "on it, since another can replace it."
            )
            sections.append(Section("Reconstruction against perturbation", caption, scatter))
        return sections

    def _panel(self, row: RebuiltFeature) -> Panel | None:
        points = [
            (one.real, one.rebuilt or 0, one.rebuilt_spread or 0)
            for one in self.bins
            if one.feature == row.feature and one.real is not None
        ]
        if not points:
            return None
        real, rebuilt, _ = zip(*points, strict=True)
        low, high = ([middle + side * spread for _, middle, spread in points] for side in (-1, 1))
        return Panel(row.feature, real, rebuilt, low, high, edges=row.bucket_edges)
