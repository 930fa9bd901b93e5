"""The result of a selection."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from featsieve.data.columns import keep_columns
from featsieve.data.names import counted
from featsieve.report.summary import Bars, Detail, Grid, Section, SizeCurve, Sizes, Summary, shown
from featsieve.results.parts import (
    MOST_BARS,
    MOST_ROW_CURVES,
    TOP_ROWS,
    CorrelationGroup,
    CurvePoint,
    curve_panels,
    curves_section,
    groups_section,
)
from featsieve.results.record import Result, Score, Setting

MOST_LISTED = 5000

Verdict = Literal[
    "needed", "uncertain", "forced", "redundant", "weak", "irrelevant", "constant", "identifier"
]


@dataclass(frozen=True)
class SelectedFeature:
    feature: str
    kept: bool
    verdict: Verdict
    reason: str
    rank: int
    contribution: float | None = None
    low: float | None = None
    high: float | None = None
    share: float | None = None
    label_correlation: float | None = None
    stability: float | None = None
    stand_ins: tuple[str, ...] = ()
    group: int | None = None


@dataclass(frozen=True)
class SizeScore:
    size: int
    score: float
    low: float
    high: float


def points_unit(task: str) -> str:
    return "R²" if task == "regression" else "Brier skill"


@dataclass(frozen=True, repr=False, kw_only=True)
class Selection(Result):
    """The kept features, a verdict and a reason for every feature, and held-out scores."""

    kind: ClassVar[str] = "selection"
    views: ClassVar[dict[str, str]] = {
        "feature": "features",
        "size": "sizes",
        "group": "groups",
        "point": "curves",
    }

    selected: tuple[str, ...]
    setting: Setting
    score: Score
    score_all: Score
    score_change: Score
    features: tuple[SelectedFeature, ...]
    sizes: tuple[SizeScore, ...] = ()
    groups: tuple[CorrelationGroup, ...] = ()
    curves: tuple[CurvePoint, ...] = ()
    feature_axis: int | None = None
    has_groups: bool = False

    def __post_init__(self) -> None:
        if self.selected != tuple(row.feature for row in self.features if row.kept):
            raise ValueError("`selected` does not match the features that are marked as kept")

    def transform(self, X: Any) -> Any:
        """X with only the kept features: by name for frames, by position for arrays."""
        names = [row.feature for row in self.features]
        return keep_columns(X, names, self.selected, self.feature_axis)

    def top(self, size: int) -> list[str]:
        """The best `size` features, in input order, without fitting again."""
        if not 0 <= size <= len(self.features):
            raise ValueError(f"size is {size}, but must be from 0 to {len(self.features)}.")
        return [row.feature for row in self.features if row.rank <= size]

    def summary(self) -> Summary:
        ranked = sorted(self.features, key=lambda row: row.rank)
        kept = sorted((row for row in ranked if row.kept), key=lambda row: -(row.contribution or 0))
        ranked[: len(kept)] = kept
        verdicts = Counter(row.verdict for row in ranked)
        top = [(row.feature, row.verdict, row.reason) for row in (kept or ranked)[:TOP_ROWS]]
        return Summary(
            title=f"Feature selection for {self.setting.target}",
            answer=f"Kept {len(kept):,} of {counted(len(ranked), 'feature')}.",
            warnings=self.warnings,
            facts=[
                f"Held-out {self.setting.metric}: {self.score} after, {self.score_all} before "
                f"(all features), {self.setting.guessing:z.3f} by guessing.",
                f"{self._judgement()} Change: {self.score_change} (95% intervals).",
                str(self.setting),
                f"Verdicts: {', '.join(f'{n:,} {name}' for name, n in verdicts.items())}.",
            ],
            notes=self.notes,
            kept=[row.feature for row in kept],
            top=Grid(["Feature", "Verdict", "Reason"], top),
            sections=[
                *self._evidence(ranked),
                groups_section(self.groups, self.selected),
                _all(ranked[:MOST_LISTED], self.curves),
            ],
        )

    def _choices(self) -> Sizes:
        """Sizes count a group of columns once, so with groups only the kept set is offered."""
        ranked = [row.feature for row in sorted(self.features, key=lambda row: row.rank)]
        scores = {
            s.size: f"{self.setting.metric} {Score(s.score, s.low, s.high)}"
            for s in self.sizes
            if not self.has_groups
        }
        scores[len(self.selected)] = f"{self.setting.metric} {self.score}, as selected"
        return Sizes(ranked[: max(scores)], dict(sorted(scores.items())), len(self.selected))

    def _judgement(self) -> str:
        if not self.selected:
            return "With no features, the score is that of guessing."
        if self.score_change.low > 0:
            return "That is better than with all features."
        if self.score_change.high < 0:
            return "That is measurably below all features."
        return "No clear loss from selecting."

    def _evidence(self, ranked: list[SelectedFeature]) -> list[Section]:
        sections = []
        if self.sizes:
            sizes, scores, low, high = zip(
                *((s.size, s.score, s.low, s.high) for s in self.sizes), strict=True
            )
            curve = SizeCurve(
                sizes,
                scores,
                low,
                high,
                len(self.selected),
                self.setting.guessing,
                self.setting.metric,
            )
            caption = (
                "Each fold ranks the features on its training rows, and is scored on rows that it "
                "has not seen. The band is a 95% interval."
            )
            sections.append(
                Section("Score against number of features", caption, curve, sizes=self._choices())
            )
        if leading := [row for row in ranked if row.contribution is not None][:MOST_BARS]:
            unit = points_unit(self.setting.task)
            bars = Bars(
                labels=[row.feature for row in leading],
                values=[100 * (row.contribution or 0) for row in leading],
                low=[100 * (row.low or 0) for row in leading],
                high=[100 * (row.high or 0) for row in leading],
                kinds=[row.verdict for row in leading],
                axis=f"points of {unit} lost when shuffled",
            )
            caption = (
                f"What shuffling each of the top {len(leading)} costs on held-out rows, with 95% "
                f"intervals. {unit} runs from 0 points for guessing to 100 for perfect predictions."
            )
            sections.append(Section("Contributions", caption, bars))
        return [*sections, *curves_section(self.curves, [row.feature for row in ranked])]


def _all(ranked: list[SelectedFeature], points: tuple[CurvePoint, ...]) -> Section:
    has_folds = any(row.stability is not None for row in ranked)
    header = ["Feature", "Verdict", "Reason", "Contribution", "Label correlation", "Stability"]
    rows = [
        (r.feature, r.verdict, r.reason, r.contribution, r.label_correlation, r.stability)
        for r in ranked
    ]
    curves = curve_panels(points, [row.feature for row in ranked], MOST_ROW_CURVES)
    details = [Detail(_numbers(row), curves.get(row.feature)) for row in ranked]
    caption = "Best first. Open a row for its numbers and its response curve."
    if len(ranked) == MOST_LISTED:
        caption += f" At most {MOST_LISTED:,} are listed; the saved result has all."
    if has_folds:
        caption += " Contribution is a share of the loss of guessing; stability, of the folds."
    grid = Grid(header[: 5 + has_folds], [row[: 5 + has_folds] for row in rows], True, details)
    return Section("Every feature", caption, grid=grid)


def _numbers(row: SelectedFeature) -> str:
    facts = {
        f"Rank {row.rank:,}.": True,
        f"Contribution from {shown(row.low)} to {shown(row.high)} (95%).": row.low is not None,
        f"{row.share or 0:.1%} of all contributions.": row.share,
        f"Stand-ins: {', '.join(row.stand_ins)}.": row.stand_ins,
        f"In correlation group {row.group}.": row.group,
    }
    return " ".join(fact for fact, holds in facts.items() if holds)
