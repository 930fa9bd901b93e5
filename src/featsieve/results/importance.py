"""The results of perturbation and of response curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from featsieve.data.names import counted, listed
from featsieve.report.summary import (
    ROUNDING,
    Bars,
    Detail,
    DisplayTable,
    HeatMap,
    Panel,
    Section,
    Summary,
    shown,
)
from featsieve.results import terms
from featsieve.results.parts import (
    MOST_BARS,
    MOST_ROW_CURVES,
    TOP_ROWS,
    CorrelationGroup,
    CurvePoint,
    curve_panels,
    curves_section,
    groups_section,
    others_line,
)
from featsieve.results.record import GIVEN_ROWS, Result, Score, Setting, score_text

NO_RANKING = "No ranking is claimed: the network is no better than guessing."
ONLY_CHANCE = (
    "The numbers below may be only chance. More rows, or other features, could change that."
)
MOST_STAND_INS = 10
NEGLIGIBLE = 0.01
MOSTLY_ONE_WAY = 0.6  # Of a curve's range, covered from one end to the other.
TIED, MOST_LEADERS = 0.9, 6
HEADER = ["Feature", "Importance", "Low", "High"]


@dataclass(frozen=True)
class FeatureImportance:
    feature: str
    importance: float
    low: float
    high: float
    group: int | None = None


@dataclass(frozen=True)
class OutputImportance:
    """For one output, horizon or target; or for "all", where the loss is not split."""

    feature: str
    output: str
    importance: float
    low: float
    high: float


def best_first(features: Sequence[Any]) -> list[Any]:
    return sorted(features, key=lambda row: -row.importance)


def ranking_grid(ranked: Sequence[Any], searchable: bool = False) -> DisplayTable:
    return DisplayTable(
        HEADER, [(r.feature, r.importance, r.low, r.high) for r in ranked], searchable
    )


def ranking_section(ranked: Sequence[Any], axis: str, caption: str) -> Section:
    labels, values, low, high = zip(*ranking_grid(ranked[:MOST_BARS]).rows, strict=True)
    return Section(
        "Ranking", f"{caption} Lines are 95% intervals.", Bars(labels, values, axis, low, high)
    )


def stands_out(row: Any, ranked: Sequence[Any]) -> bool:
    """Clearly above zero, and not negligible beside the best."""
    return bool(row.low > 0 and row.importance >= NEGLIGIBLE * ranked[0].importance)


def leaders(ranked: Sequence[Any], opening: str) -> str:
    """The best three, and any that all but tie with the third."""
    if not (clear := [row for row in ranked if stands_out(row, ranked)]):
        return "No feature has a clear effect."
    tied = [row for row in clear[3:] if row.importance >= TIED * clear[2].importance]
    names = [row.feature for row in (*clear[:3], *tied)]
    return f"{opening} {listed(names, MOST_LEADERS)}."


def score_facts(setting: Setting | None, score: Score | None) -> list[str]:
    if setting is None:
        return []
    figures = f"{score}; {score_text(setting.guessing)} by guessing."
    if setting.validation == GIVEN_ROWS:
        return [f"{setting.metric[:1].upper()}{setting.metric[1:]} on the rows given: {figures}"]
    return [f"Held-out {setting.metric}: {figures}", str(setting)]


@dataclass(frozen=True, repr=False, kw_only=True)
class Importance(Result):
    """What shuffling each feature costs, alone and with those it is correlated with."""

    kind: ClassVar[str] = "perturbation"
    views: ClassVar[dict[str, str]] = {
        "feature": "features",
        "group": "groups",
        "output": "outputs",
        "point": "curves",
    }

    measure: str
    features: tuple[FeatureImportance, ...]
    groups: tuple[CorrelationGroup, ...] = ()
    details: str = ""
    loss: float | None = None
    setting: Setting | None = None
    score: Score | None = None
    believable: bool = True
    curves: tuple[CurvePoint, ...] = ()  # Of the built-in network.
    outputs: tuple[OutputImportance, ...] = ()
    axes: tuple[tuple[str, ...], ...] = ()  # Where the features are pairs: the labels of both axes.
    conditional: bool = False

    def summary(self) -> Summary:
        ranked = best_first(self.features)
        before = "" if self.loss is None else f", from {shown(self.loss)},"
        how = "drawn from rows that are alike in the others" if self.conditional else "shuffled"
        meaning = f"Importance is the {self.measure}{before} when a feature is {how}."
        names = [row.feature for row in ranked]
        curves = curve_panels(self.curves, names, MOST_ROW_CURVES)
        details = [
            Detail(self._details(row, rank), curves.get(row.feature))
            for rank, row in enumerate(ranked, start=1)
        ]
        grid = replace(ranking_grid(ranked, searchable=True), details=details)
        return Summary(
            title="Perturbation importance",
            answer=leaders(ranked, "The model leans most on") if self.believable else NO_RANKING,
            trust=self._trust(ranked) if self.believable else ONLY_CHANCE,
            warnings=self.warnings,
            facts=[meaning, self.details, *score_facts(self.setting, self.score)],
            notes=self.notes,
            top=ranking_grid(ranked[:TOP_ROWS] if self.believable else []),
            rest=others_line(len(ranked)),
            sections=[
                ranking_section(ranked, self.measure, meaning),
                *self._heat_maps(names),
                *curves_section(self.curves, names),
                groups_section(self.groups, None),
                Section("Every feature", "Best first. Open a row for more.", grid=grid),
            ],
            terms=terms.SHUFFLING
            | terms.loss_terms(self.measure)
            | terms.score_terms(self.setting)
            | terms.CAUSE,
        )

    def _heat_maps(self, ranked: list[str]) -> list[Section]:
        sections, caption = [], "A darker cell is a larger importance."
        if self.axes:
            cells = np.reshape([row.importance for row in self.features], [*map(len, self.axes)])
            chart = HeatMap(self.axes[0], self.axes[1], cells, self.measure, signed=False)
            if self.axes[0][-1] == "lag 0":
                chart = replace(chart, rows=self.axes[1], columns=self.axes[0], cells=cells.T)
            has_lags = chart.columns[-1] == "lag 0"
            title = "Channel by lag" if has_lags else "Along both axes"
            sections.append(
                Section(title, caption + " Lag 0 is the latest step." * has_lags, chart)
            )
        if len(outputs := list(dict.fromkeys(row.output for row in self.outputs))) > 1:
            values = {(row.feature, row.output): row.importance for row in self.outputs}
            cells = np.array(
                [[values[name, one] for one in outputs] for name in ranked[:MOST_BARS]]
            )
            chart = HeatMap(ranked[:MOST_BARS], outputs, cells, self.measure, signed=False)
            sections.append(Section("For each output", caption, chart))
        return sections

    def _trust(self, ranked: list[FeatureImportance]) -> str:
        n_clear = sum(
            row.low > 0 and row.importance > ROUNDING * ranked[0].importance for row in ranked
        )
        n_all = counted(len(ranked), "feature")
        trust = f"The effect is clearly above zero for {n_clear:,} of {n_all}."
        alone = {row.feature: row.importance for row in ranked}
        hiding = [
            group
            for group in self.groups
            if stands_out(group, ranked)
            and (group.low or 0) > max(map(alone.__getitem__, group.members))
        ]
        if (group := max(hiding, key=lambda one: one.importance or 0, default=None)) is None:
            return f"{trust} It is this model's; another could lean on others."
        return (
            f"{trust} Correlated features hide each other: {listed(group.members, 3)} together "
            f"have an importance of {shown(group.importance)}, and none alone has over "
            f"{shown(max(map(alone.__getitem__, group.members)))}."
        )

    def _details(self, row: FeatureImportance, rank: int) -> str:
        if row.group is None:
            return f"Rank {rank:,}. No other feature is strongly correlated with it."
        group = self.groups[row.group - 1]
        others = [name for name in group.members[:MOST_STAND_INS] if name != row.feature]
        return (
            f"Rank {rank:,}. Stand-ins: {', '.join(others)}. Its group of {len(group.members):,}, "
            f"shuffled whole: {shown(group.importance)}, from {shown(group.low)} to "
            f"{shown(group.high)}."
        )


@dataclass(frozen=True, repr=False, kw_only=True)
class Curves(Result):
    """The prediction along each feature's range."""

    kind: ClassVar[str] = "curves"
    views: ClassVar[dict[str, str]] = {"feature": "features", "point": "points"}

    features: tuple[FeatureImportance, ...]
    points: tuple[CurvePoint, ...]
    n_rows: int

    def summary(self) -> Summary:
        ranked = best_first(self.features)
        names = [row.feature for row in ranked]
        curves = curve_panels(self.points, names, MOST_ROW_CURVES)
        details = [Detail(f"Rank {i:,}.", curves.get(name)) for i, name in enumerate(names, 1)]
        rows = [
            (r.feature, r.importance, r.low, r.high, _shape(curves.get(r.feature))) for r in ranked
        ]
        grid = DisplayTable([*HEADER, "As it rises"], rows, searchable=True, details=details)
        meaning = "Importance is the range of predictions that a feature's sweep covers in a row"
        return Summary(
            title="Response curves",
            answer=leaders(ranked, "The prediction moves most with"),
            trust="The curves show what this model does, right or wrong. One feature moves at a "
            "time, so where features are correlated, some of those rows could not occur.",
            rest=others_line(len(ranked)),
            terms=terms.INTERVAL | terms.CAUSE,
            facts=[f"{meaning}, averaged over {self.n_rows:,} rows.", self._scale()],
            notes=self.notes,
            top=DisplayTable(grid.header, rows[:TOP_ROWS]),
            sections=[
                *curves_section(self.points, names),
                Section("Every feature", "Best first. Open a row for its curve.", grid=grid),
            ],
        )

    def _scale(self) -> str:
        if any(point.output.startswith("P(") for point in self.points):
            return "Predictions are probabilities."
        return "Predictions are as the model returns them, which for a classifier may be logits."


def _shape(curve: Panel | None) -> str:
    """Which way the mean prediction goes along a number."""
    if curve is None or not curve.joined or not np.ptp(curve.y):
        return ""
    change = (curve.y[-1] - curve.y[0]) / np.ptp(curve.y)
    way = "rises" if change > 0 else "falls"
    if abs(change) < MOSTLY_ONE_WAY:
        way = "goes both ways"
    return f"{curve.output or 'the prediction'} {way}"
