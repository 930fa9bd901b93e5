"""The result of a selection."""

from collections import Counter
from dataclasses import astuple, dataclass
from functools import cached_property
from math import isnan
from typing import Any, ClassVar, Literal

from featsieve.data.names import counted, listed
from featsieve.data.schema import ColumnType
from featsieve.data.transform import keep_columns, with_date_parts
from featsieve.report.summary import Bars, Detail, DisplayTable, Section, SizeCurve, Sizes, Summary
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
from featsieve.results.record import (
    MaybeNaN,
    Result,
    Score,
    Setting,
    amount,
    null_as_nan,
    score_text,
)

MOST_LISTED = 5000
MOST_ALSO_KEPT = 30
SLIGHT_LOSS = 0.05  # Of the lead over guessing.
MOST_IN_DOUBT = 8
STEADY = 0.8  # Of the folds.

Verdict = Literal[
    "needed",
    "uncertain",
    "relevant",
    "forced",
    "costly",
    "redundant",
    "weak",
    "irrelevant",
    "constant",
    "identifier",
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
    type: ColumnType | None = None
    loss_without: float | None = None  # What the kept set loses, as a share of guessing's loss.
    date_parts: tuple[str, ...] = ()  # Of a kept date, those that matter.
    serves: tuple[str, ...] = ()  # Of several targets, those that a kept feature clearly helps.
    p_value: float | None = None  # Of being unrelated to the target.
    q_value: float | None = None
    cost: float | None = None  # Its price, or its feature group's.


@dataclass(frozen=True)
class SizeScore:
    size: int
    score: MaybeNaN
    low: MaybeNaN
    high: MaybeNaN

    def __post_init__(self) -> None:
        null_as_nan(self, "score", "low", "high")


@dataclass(frozen=True)
class CostScore:
    """The held-out score of the sets that the folds bought for at most `cost`."""

    cost: float
    score: MaybeNaN
    low: MaybeNaN
    high: MaybeNaN

    def __post_init__(self) -> None:
        null_as_nan(self, "score", "low", "high")


@dataclass(frozen=True)
class MetricScore:
    """A held-out score with the kept features and its 95% interval; None where undefined."""

    metric: str
    target: str
    score: float | None
    low: float | None
    high: float | None
    score_all: float | None
    guessing: float | None


@dataclass(frozen=True, repr=False, kw_only=True)
class Selection(Result):
    """The kept features, a verdict and a reason for every feature, and held-out scores.

    Attributes
    ----------
    selected : tuple of str
        The kept features, in input order.
    score, score_all, score_change : Score
        Held out: with the kept features, with all, and the difference. Each has a `value`, and
        a 95% interval from `low` to `high`.
    cost : float or None
        With `costs`, the price of the kept features.
    in_doubt : tuple of str
        The kept features that might give way to others on other rows.
    warnings, notes : tuple of str
        What to read first, and what was repaired or assumed.

    Examples
    --------
    >>> import featsieve as fs
    >>> selection = fs.FeatureSieve().fit(X, y).result_
    >>> selection.selected, selection.score.low > 0.95
    (('dose', 'age'), True)
    """

    kind: ClassVar[str] = "selection"
    views: ClassVar[dict[str, str]] = {
        "feature": "features",
        "size": "sizes",
        "score": "scores",
        "cost": "costs",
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
    scores: tuple[MetricScore, ...] = ()
    costs: tuple[CostScore, ...] = ()
    fdr: float | None = None
    budget: float | None = None
    cost: float | None = None  # Of the kept features.
    groups: tuple[CorrelationGroup, ...] = ()
    curves: tuple[CurvePoint, ...] = ()
    feature_axis: int | None = None
    has_groups: bool = False  # Only in results saved by 0.2, whose sizes do not count columns.

    def __post_init__(self) -> None:
        if self.selected != tuple(row.feature for row in self.features if row.kept):
            raise ValueError("`selected` does not match the features that are marked as kept")

    def transform(self, X: Any, date_parts: bool = False) -> Any:
        """X with only the kept features: by name for frames, by position for arrays.

        Parameters
        ----------
        X : frame, array, sparse matrix or tensor
            A frame may have other columns too, in any order, and may lack dropped ones.
        date_parts : bool
            For each kept date, also add the parts that mattered, as numbers in columns such as
            `sold_weekday`. The reported score needs them.

        Returns
        -------
        The same kind of container.

        Examples
        --------
        >>> list(selection.transform(X.assign(id=1)))
        ['dose', 'age']
        """
        names = [row.feature for row in self.features]
        kept = keep_columns(X, names, self.selected, self.feature_axis)
        wanted = {row.feature: row.date_parts for row in self.features if row.date_parts}
        return with_date_parts(kept, self.selected, wanted) if date_parts and wanted else kept

    @property
    def in_doubt(self) -> tuple[str, ...]:
        """The kept features that more than a fifth of the folds did not pick, best first."""
        chosen = (row for row in self.features if row.kept and row.verdict != "relevant")
        measured = (row for row in chosen if row.stability is not None)
        shaky = (row for row in measured if (row.stability or 0) < STEADY)
        return tuple(row.feature for row in sorted(shaky, key=lambda row: row.rank))

    def top(self, size: int) -> list[str]:
        """The best features at another size, without fitting again.

        Parameters
        ----------
        size : int
            A number of columns, which may split one of `feature_groups`. `to_frame(by="size")`
            has the scores of the sizes that were tried.

        Returns
        -------
        list of str
            In input order.

        Examples
        --------
        >>> selection.top(1)
        ['dose']
        """
        if not 0 <= size <= len(self.features):
            raise ValueError(f"size is {size}, but must be from 0 to {len(self.features)}.")
        return [row.feature for row in self.features if row.rank <= size]

    def summary(self) -> Summary:
        ranked = sorted(self.features, key=lambda row: row.rank)
        kept = [row for row in ranked if row.kept]
        verdicts = Counter(row.verdict for row in ranked)
        top = [(row.feature, row.verdict, row.reason) for row in (kept or ranked)[:TOP_ROWS]]
        rest = "" if kept else others_line(len(ranked))
        if also := [row.feature for row in kept[TOP_ROWS:]]:
            rest = f"Also kept: {listed(also, MOST_ALSO_KEPT)}."
        return Summary(
            title=f"Feature selection for {self.setting.target}",
            answer=f"Kept {len(kept):,} of {counted(len(ranked), 'feature')}{self._goal()}.",
            trust=f"{self._false_ones()}{self._judgement()}{self._steadiness()}",
            warnings=self.warnings,
            facts=[
                f"Held-out {self.setting.metric}: {self.score} after, {self.score_all} before "
                f"(all features), {score_text(self.setting.guessing)} by guessing. "
                f"Change: {self.score_change}.",
                self._other_scores(),
                str(self.setting),
                f"Verdicts: {', '.join(f'{n:,} {name}' for name, n in verdicts.items())}.",
            ],
            notes=self.notes,
            kept=[row.feature for row in kept],
            top=DisplayTable(["Feature", "Verdict", "Reason"], top),
            rest=rest,
            sections=[
                *self._evidence(ranked),
                groups_section(self.groups, self.selected),
                self._every_feature(ranked[:MOST_LISTED]),
            ],
            terms=self._method_terms() | terms.score_terms(self.setting) | terms.CAUSE,
        )

    def _goal(self) -> str:
        if self.fdr is not None:
            return f", at a false discovery rate of {100 * self.fdr:g}%"
        of_budget = "" if self.budget is None else f" of a budget of {amount(self.budget)}"
        return "" if self.cost is None else f", which cost {amount(self.cost)}{of_budget}"

    def _false_ones(self) -> str:
        n_passed = sum(row.verdict == "relevant" for row in self.features)
        if self.fdr is None or not n_passed:
            return ""
        return (
            f"Of the {n_passed:,} that passed the test, expect at most about "
            f"{self.fdr * n_passed:,.1f} to be false, that is, unrelated to the target. "
        )

    def _other_scores(self) -> str:
        others = [
            f"{row.metric}{f' of `{row.target}`' * (row.target != self.setting.target)} "
            + ("undefined" if row.score is None else f"{row.score:z.3f}")
            for row in self.scores[1 : 1 + TOP_ROWS]
        ]
        more = "; ..." if len(self.scores) > 1 + TOP_ROWS else "."
        return f"With the kept features: {'; '.join(others)}{more}" if others else ""

    def _judgement(self) -> str:
        if not self.selected:
            return "With no features, the score is that of guessing."
        if isnan(self.score_change.low):
            what = "The score" if isnan(self.score.value) else "The change in the score"
            return f"{what} is undefined on these rows, so it cannot check the choice."
        chosen = "this many features" if self.cost is None else "sets at this cost"
        opening = f"On unseen rows, {chosen} predicted"
        if self.score.high < self.setting.guessing:
            return f"{opening} worse than guessing. Check that the model suits the loss."
        if self.score.low <= self.setting.guessing:
            return f"{opening} little better than guessing, so treat the choice with care."
        if self.score_change.low > 0:
            return f"{opening} better than all of them."
        lead = self.score_all.value - self.setting.guessing
        if self.score_change.high < 0:
            is_slight = -self.score_change.value < SLIGHT_LOSS * lead
            return f"{opening} {'slightly ' if is_slight else ''}worse than all of them."
        if -self.score_change.value > SLIGHT_LOSS * lead:
            return (
                f"{opening} worse than all of them, though with these few rows that may be chance."
            )
        if -self.score_change.low > SLIGHT_LOSS * lead:
            return f"{opening} about as well as all, though more rows might show a loss."
        return f"{opening} as well as all of them."

    def _steadiness(self) -> str:
        if self.fdr or not any(row.kept and row.stability is not None for row in self.features):
            return ""
        if not self.in_doubt:
            return " Trials on different rows agreed on which to keep."
        names = listed(self.in_doubt, MOST_IN_DOUBT)
        doubt = f" With other rows, {names} might well give way to others."
        if any(row.kept and row.stability == 0 for row in self.features):
            doubt += " The folds chose other sets than this one, and the score is theirs."
        return doubt

    def _method_terms(self) -> dict[str, str]:
        given = {row.verdict for row in self.features}
        verdicts = {name: meaning for name, meaning in terms.VERDICTS.items() if name in given}
        tests = terms.Q_VALUE if self._is_tested else {}
        return (
            verdicts
            | tests
            | terms.FOLD
            | ({} if self.fdr else terms.STABILITY)
            | terms.SHUFFLING
            | terms.points(self.setting)
            | terms.loss_terms(f"{self.setting.loss} {terms.unit_of(self.setting)}")
            | terms.STAND_IN
        )

    @cached_property
    def _is_tested(self) -> bool:
        return any(row.q_value is not None for row in self.features)

    def _evidence(self, ranked: list[SelectedFeature]) -> list[Section]:
        kept = [row.feature for row in ranked if row.kept]
        return [
            *self._by_size(),
            *self._by_cost(),
            *self._by_metric(),
            *self._contributions(ranked),
            *curves_section(self.curves, kept),
        ]

    def _by_size(self) -> list[Section]:
        if not self.sizes:
            return []
        curve = SizeCurve(
            sizes=[one.size for one in self.sizes],
            scores=[one.score for one in self.sizes],
            low=[one.low for one in self.sizes],
            high=[one.high for one in self.sizes],
            chosen=len(self.selected),
            guessing=self.setting.guessing,
            axis=self.setting.metric,
        )
        caption = (
            "Each fold ranks the features on its training rows, and is scored on rows that it has "
            "not seen. The band is a 95% interval."
        )
        return [Section("Score against number of features", caption, curve, sizes=self._choices())]

    def _by_cost(self) -> list[Section]:
        if not self.costs:
            return []
        costs, scores, low, high = zip(*map(astuple, self.costs), strict=True)
        spent, metric = self.cost or 0, self.setting.metric
        curve = SizeCurve(costs, scores, low, high, spent, self.setting.guessing, metric, "cost")
        caption = (
            "For each amount, each fold buys the best set that it can find on its training rows, "
            "and is scored on rows that it has not seen. The band is a 95% interval."
        )
        return [Section("Score against cost", caption, curve)]

    def _by_metric(self) -> list[Section]:
        if len(self.scores) < 2:
            return []
        header = ["Score", "Target", "Kept features", "Low", "High", "All features", "Guessing"]
        grid = DisplayTable(header, [astuple(row) for row in self.scores])
        return [Section("Every score", "On held-out rows, with 95% intervals.", grid=grid)]

    def _choices(self) -> Sizes:
        """With `has_groups`, sizes count a group once, so only the kept set is offered."""
        ranked = [row.feature for row in sorted(self.features, key=lambda row: row.rank)]
        tried = () if self.has_groups else self.sizes
        scores = {len(self.selected): self.score} | {
            one.size: Score(one.score, one.low, one.high) for one in tried
        }
        lines = {size: f"{self.setting.metric} {scores[size]}" for size in sorted(scores)}
        lines[len(self.selected)] += ", as selected"
        return Sizes(ranked[: max(lines)], lines, len(self.selected))

    def _contributions(self, ranked: list[SelectedFeature]) -> list[Section]:
        measured = [row for row in ranked if row.contribution is not None]
        if not (leading := measured[:MOST_BARS]):
            return []
        bars = Bars(
            labels=[row.feature for row in leading],
            values=[100 * (row.contribution or 0) for row in leading],
            low=[100 * (row.low or 0) for row in leading],
            high=[100 * (row.high or 0) for row in leading],
            kinds=[row.verdict for row in leading],
            axis=f"points of {terms.unit_of(self.setting)} lost when shuffled",
        )
        caption = (
            f"What shuffling each of the top {len(leading)} costs on held-out rows, with 95% "
            "intervals. A dropped feature was measured while it was still in the models, so it "
            "can have a long bar and yet be replaced by kept ones."
        )
        return [Section("Contributions", caption, bars)]

    def _numbers(self, row: SelectedFeature) -> dict[str, float | None]:
        """The table's columns of numbers."""
        return {
            **({} if self.cost is None else {"Cost": row.cost}),
            **({"q": row.q_value} if self._is_tested else {}),
            "Points": None if row.contribution is None else 100 * row.contribution,
            "Correlation with target": row.label_correlation,
            **({} if self.fdr else {"Stability": row.stability}),
        }

    def _details(self, row: SelectedFeature) -> list[str]:
        facts = [f"Rank {row.rank:,}.", *([f"Read as a {row.type}."] if row.type else [])]
        if row.low is not None and row.high is not None:
            facts.append(f"From {100 * row.low:z.2f} to {100 * row.high:z.2f} points.")
        if row.share:
            facts.append(f"{row.share:.1%} of all contributions.")
        if row.stand_ins:
            facts.append(f"Stand-ins: {', '.join(row.stand_ins)}.")
        if row.group:
            facts.append(f"In correlation group {row.group}.")
        return facts

    def _every_feature(self, ranked: list[SelectedFeature]) -> Section:
        curves = curve_panels(self.curves, [row.feature for row in ranked], MOST_ROW_CURVES)
        in_doubt = set(self.in_doubt)
        grid = DisplayTable(
            header=["Feature", "Verdict", "Reason", *self._numbers(ranked[0])],
            rows=[(r.feature, r.verdict, r.reason, *self._numbers(r).values()) for r in ranked],
            searchable=True,
            tags=[
                [
                    "kept" if r.kept else "dropped",
                    *["in doubt"] * (r.feature in in_doubt),
                    r.verdict,
                ]
                for r in ranked
            ],
            details=[Detail(" ".join(self._details(r)), curves.get(r.feature)) for r in ranked],
        )
        caption = (
            "Kept ones first. Search for a kept feature to see what could replace it. Open a row "
            "for its numbers and, if it has one, its curve."
        )
        if len(self.features) > MOST_LISTED:
            caption += f" Only {MOST_LISTED:,} are listed; the saved result has all."
        return Section("Every feature", caption, grid=grid)
