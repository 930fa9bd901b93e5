"""The result of a selection."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from featsieve.data.columns import keep_columns
from featsieve.data.names import counted
from featsieve.report.summary import Bars, Grid, Section, SizeCurve, Summary
from featsieve.results.parts import (
    MOST_BARS,
    TOP_ROWS,
    CorrelationGroup,
    CurvePoint,
    curves_section,
    groups_section,
)
from featsieve.results.record import Result, Score, Setting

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
                f"{self._judgement()} The change is {self.score_change} (95% intervals).",
                str(self.setting),
                f"Verdicts: {', '.join(f'{n:,} {name}' for name, n in verdicts.items())}.",
            ],
            notes=self.notes,
            kept=[row.feature for row in kept],
            top=Grid(["Feature", "Verdict", "Reason"], top),
            sections=[
                *self._evidence(ranked),
                groups_section(self.groups, self.selected),
                _all(ranked),
            ],
        )

    def _judgement(self) -> str:
        if self.score_change.low > 0:
            return "That is better than with all features."
        if self.score_change.high < 0:
            return "That is measurably below all features."
        return "No loss can be seen."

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
            sections.append(Section("Score against number of features", caption, curve))
        if shown := [row for row in ranked if row.contribution is not None][:MOST_BARS]:
            unit = points_unit(self.setting.task)
            bars = Bars(
                labels=[row.feature for row in shown],
                values=[100 * (row.contribution or 0) for row in shown],
                low=[100 * (row.low or 0) for row in shown],
                high=[100 * (row.high or 0) for row in shown],
                kinds=[row.verdict for row in shown],
                axis=f"points of {unit} lost when shuffled",
            )
            caption = (
                f"What shuffling each of the top {len(shown)} costs on held-out rows, with 95% "
                f"intervals. {unit} runs from 0 points for guessing to 100 for perfect predictions."
            )
            sections.append(Section("Contributions", caption, bars))
        return [*sections, *curves_section(self.curves, [row.feature for row in ranked])]


def _all(ranked: list[SelectedFeature]) -> Section:
    header = ["Feature", "Verdict", "Reason", "Contribution", "Label correlation", "Stability"]
    rows = [
        (
            row.feature,
            row.verdict,
            row.reason,
            row.contribution,
            row.label_correlation,
            row.stability,
        )
        for row in ranked
    ]
    caption = "Best first. Stability is the share of folds that kept the feature."
    return Section("Every feature", caption, grid=Grid(header, rows, searchable=True))
