"""The result of bottleneck reconstruction."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from featsieve.report.summary import (
    CellValue,
    Detail,
    DisplayTable,
    Panel,
    Panels,
    Scatter,
    Section,
    Summary,
)
from featsieve.results import terms
from featsieve.results.importance import (
    NO_RANKING,
    ONLY_CHANCE,
    best_first,
    leaders,
    ranking_section,
    score_facts,
    stands_out,
)
from featsieve.results.parts import MOST_ROW_CURVES, TOP_ROWS, others_line
from featsieve.results.record import Result, Score, Setting

MOST_PANELS = 6
# How the answer opens, what the axis is, and what it means.
GATED = (
    "The prediction needs most information about",
    "information kept (bits)",
    "Importance is how much the network must know about a feature to predict, in bits.",
)
AS_PUBLISHED = (
    "The code holds most about",
    "1 - reconstruction error",
    "As published, without gates: importance is what the code holds, needed or not.",
)
SHARED_CREDIT = (
    "A feature also scores for being correlated with an important one, so this is not a list of "
    "what to keep. Where the intervals of two overlap, their order may be chance."
)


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
    is_piecewise: bool = False  # Whether it acts in two or three flat steps.
    rebucketed_importance: float | None = None
    rebucketed_error: float | None = None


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
    row_shows: ClassVar[str] = "its intervals, and its real values against the rebuilt ones"

    features: tuple[RebuiltFeature, ...]
    bins: tuple[Bin, ...]
    published: bool
    details: str
    layer: str | None = None
    setting: Setting | None = None
    score: Score | None = None
    believable: bool = True
    rebucketed: tuple[str, ...] = ()  # The features that a second pass took as buckets.
    score_rebucketed: Score | None = None

    def summary(self) -> Summary:
        ranked = best_first(self.features)
        opening, axis, meaning = AS_PUBLISHED if self.published else GATED
        evidence = [ranking_section(ranked, axis, meaning), *self._evidence(ranked)]
        return Summary(
            title="Bottleneck reconstruction",
            answer=leaders(ranked, opening) if self.believable else NO_RANKING,
            trust=SHARED_CREDIT if self.believable else ONLY_CHANCE,
            warnings=self.warnings,
            facts=[meaning, self.details, *self._score_facts()],
            notes=self.notes,
            top=self._grid(ranked[:TOP_ROWS] if self.believable else []),
            rest=others_line(len(ranked)),
            sections=[
                *(evidence if self.believable else ()),
                *self._context(),
                self._every_feature(ranked),
            ],
            terms=terms.RECONSTRUCTION | terms.score_terms(self.setting) | terms.CAUSE,
        )

    def _score_facts(self) -> list[str]:
        return score_facts(self.setting, self.score)

    def _context(self) -> list[Section]:
        """Sections that hold even where no ranking is claimed."""
        return []

    def _cells(self, row: Any) -> dict[str, CellValue]:
        """A feature's row of the table."""
        cells: dict[str, CellValue] = {"Feature": row.feature, "Bits": row.information}
        cells["Error (held by the code)" if self.published else "Error"] = row.reconstruction_error
        if self.layer is not None and not self.published:
            cells["Error without gates (held by the code)"] = row.ungated_error
        return cells | {"Buckets": ", ".join(row.buckets)}

    def _grid(self, ranked: list[RebuiltFeature]) -> DisplayTable:
        header = list(self._cells(self.features[0]))
        return DisplayTable(header, [list(self._cells(row).values()) for row in ranked])

    def _every_feature(self, ranked: list[RebuiltFeature]) -> Section:
        rows = ranked if self.believable else list(self.features)
        curves = self._row_curves(ranked[:MOST_ROW_CURVES])
        details = [Detail(self._details(row), curves.get(row.feature)) for row in rows]
        order = "Best first." if self.believable else "In input order."
        grid = replace(self._grid(rows), searchable=True, details=details)
        return Section("Every feature", f"{order} Open a row for {self.row_shows}.", grid=grid)

    def _details(self, row: RebuiltFeature) -> str:
        return (
            f"Importance from {row.low:z.3f} to {row.high:z.3f}; error from {row.error_low:.2f} "
            f"to {row.error_high:.2f}."
        )

    def _row_curves(self, rows: list[RebuiltFeature]) -> dict[str, Panel]:
        return self._rebuilt_panels(rows)

    def _evidence(self, ranked: list[RebuiltFeature]) -> list[Section]:
        return [
            *self._real_against_rebuilt(ranked),
            *self._second_pass(ranked),
            *_against_perturbation(ranked),
        ]

    def _second_pass(self, ranked: list[RebuiltFeature]) -> list[Section]:
        if not self.rebucketed:
            return []
        caption = (
            "These features seem to act in steps, so each was replaced by its buckets and the "
            f"network was trained again. The held-out score went from {self.score} to "
            f"{self.score_rebucketed}. If it held and the error fell, the buckets are all that the "
            "prediction needs."
        )
        rows = [
            (r.feature, ", ".join(r.buckets), r.reconstruction_error, r.rebucketed_error)
            for r in ranked
            if r.feature in self.rebucketed
        ]
        grid = DisplayTable(["Feature", "Buckets", "Error before", "Error after"], rows)
        return [Section("Second pass, with buckets", caption, grid=grid)]

    def _real_against_rebuilt(self, ranked: list[RebuiltFeature]) -> list[Section]:
        clear = [row for row in ranked[:MOST_PANELS] if stands_out(row, ranked)]
        if not (panels := list(self._rebuilt_panels(clear).values())):
            return []
        caption = (
            "Each feature's real values across, and its rebuilt ones up, with one standard "
            "deviation; this is not its effect on the target. A flat stretch is a range that the "
            "code does not tell apart. Orange lines divide buckets."
        )
        chart = Panels(panels, "rebuilt", shared_scale=False)
        return [Section("Real against rebuilt", caption, chart)]

    def _rebuilt_panels(self, rows: list[RebuiltFeature]) -> dict[str, Panel]:
        """Of those that are numbers."""
        points: dict[str, list[tuple[float, float, float]]] = {}
        for one in self.bins:
            if one.real is not None:
                point = (one.real, one.rebuilt or 0, one.rebuilt_spread or 0)
                points.setdefault(one.feature, []).append(point)
        panels = {}
        for row in (row for row in rows if row.feature in points):
            real, rebuilt, spread = np.array(points[row.feature]).T
            x, y, low, high = map(list, (real, rebuilt, rebuilt - spread, rebuilt + spread))
            panels[row.feature] = Panel(row.feature, x, y, low, high, edges=row.bucket_edges)
        return panels


def _against_perturbation(ranked: list[RebuiltFeature]) -> list[Section]:
    if not (rows := [row for row in ranked if row.perturbation is not None]):
        return []
    scatter = Scatter(
        labels=[row.feature for row in rows],
        x=[(row.perturbation or 0) ** 0.5 for row in rows],
        y=[row.importance for row in rows],
        x_axis="typical change in the prediction when shuffled",
        y_axis="reconstruction importance",
    )
    caption = (
        "High and to the left: the code describes the feature, but the model barely leans on it, "
        "since another can replace it."
    )
    return [Section("Reconstruction against perturbation", caption, scatter)]
