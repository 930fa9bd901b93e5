"""What is said and drawn of a selection."""

from collections import Counter
from dataclasses import astuple, dataclass
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, Any

from featsieve.data.names import counted, listed
from featsieve.report.summary import (
    Bars,
    Detail,
    DisplayTable,
    PValue,
    Section,
    SizeCurve,
    Sizes,
    Summary,
)
from featsieve.results import terms
from featsieve.results.parts import (
    MOST_BARS,
    MOST_ROW_CURVES,
    TOP_ROWS,
    curve_panels,
    curves_section,
    groups_section,
    others_line,
)
from featsieve.results.record import (
    Score,
    amount,
    score_text,
)

if TYPE_CHECKING:
    from featsieve.results.selection import SelectedFeature, Selection

MOST_LISTED = 5000
MOST_KEPT_ROWS = 7  # Their reasons take two lines, and the summary should fit in 24.
MOST_ALSO_KEPT = 30
SLIGHT_LOSS = 0.05  # Of the lead over guessing.
MOST_IN_DOUBT = 5
UNCERTAIN_ONES = " An uncertain feature costs nothing clear if it is the only one left out."


@dataclass(frozen=True)
class SelectionReport:
    result: Selection

    def summary(self) -> Summary:
        ranked = sorted(self.result.features, key=lambda row: row.rank)
        kept = [row for row in ranked if row.kept]
        verdicts = Counter(row.verdict for row in ranked)
        shown = kept[:MOST_KEPT_ROWS] or ranked[:TOP_ROWS]
        top = [(row.feature, row.verdict, row.reason) for row in shown]
        rest = "" if kept else others_line(len(ranked))
        if also := [row.feature for row in kept[MOST_KEPT_ROWS:]]:
            rest = f"Also kept: {listed(also, MOST_ALSO_KEPT)}."
        return Summary(
            title=f"Feature selection for {self.result.setting.target}",
            answer=f"Kept {len(kept):,} of {counted(len(ranked), 'feature')}{self._goal()}.",
            trust=f"{self._false_ones()}{self._judgement()}{self._steadiness()}",
            warnings=self.result.warnings,
            facts=[
                f"Held-out {self.result.setting.metric}: {self.result.score} with the kept "
                f"features, {self.result.score_all} with all, and "
                f"{score_text(self.result.setting.guessing)} by guessing. "
                f"Change: {self.result.score_change}.",
                self._other_scores(),
                str(self.result.setting),
                f"Verdicts: {', '.join(f'{n:,} {name}' for name, n in verdicts.items())}."
                + self._verdict_note(verdicts),
            ],
            notes=self.result.notes,
            kept=[row.feature for row in kept],
            top=DisplayTable(["Feature", "Verdict", "Reason"], top),
            rest=rest,
            sections=[
                *self._evidence(ranked),
                groups_section(self.result.groups, self.result.selected),
                self._every_feature(ranked[:MOST_LISTED]),
            ],
            terms=self._method_terms() | terms.score_terms(self.result.setting) | terms.CAUSE,
        )

    def _verdict_note(self, verdicts: Counter[Any]) -> str:
        return UNCERTAIN_ONES * (verdicts["uncertain"] > 1)

    def _goal(self) -> str:
        if self.result.fdr is not None:
            return f", at a false discovery rate of {100 * self.result.fdr:g}%"
        of_budget = (
            "" if self.result.budget is None else f" of a budget of {amount(self.result.budget)}"
        )
        return (
            ""
            if self.result.cost is None
            else f", which cost {amount(self.result.cost)}{of_budget}"
        )

    def _false_ones(self) -> str:
        n_passed = sum(row.verdict == "relevant" for row in self.result.features)
        if self.result.fdr is None or not n_passed:
            return ""
        return (
            f"On average, at most {self.result.fdr * n_passed:,.1f} of the {n_passed:,} that "
            "passed the test are false: unrelated to the target, both alone and together with "
            "other features. "
        )

    def _other_scores(self) -> str:
        others = [
            f"{row.metric}{f' of `{row.target}`' * (row.target != self.result.setting.target)} "
            + ("undefined" if row.score is None else f"{row.score:z.3f}")
            for row in self.result.scores[1 : 1 + TOP_ROWS]
        ]
        more = "; ..." if len(self.result.scores) > 1 + TOP_ROWS else "."
        return f"With the kept features: {'; '.join(others)}{more}" if others else ""

    def _judgement(self) -> str:
        if not self.result.selected:
            return "With no features, the score is that of guessing."
        if isnan(self.result.score_change.low):
            what = "The score" if isnan(self.result.score.value) else "The change in the score"
            return f"{what} is undefined on these rows, so it cannot check the choice."
        chosen = "this many features" if self.result.cost is None else "sets at this cost"
        opening = f"On unseen rows, {chosen} predicted"
        if self.result.score.high < self.result.setting.guessing:
            return f"{opening} worse than guessing. Check that the model suits the loss."
        if self.result.score.low <= self.result.setting.guessing:
            return f"{opening} little better than guessing, so treat the choice with care."
        if len(self.result.selected) == len(self.result.features):
            return f"{opening} better than guessing. No feature was dropped."
        if self.result.score_change.low > 0:
            return f"{opening} better than all the features."
        lead = self.result.score_all.value - self.result.setting.guessing
        if self.result.score_change.high < 0:
            is_slight = -self.result.score_change.value < SLIGHT_LOSS * lead
            return f"{opening} {'slightly ' if is_slight else ''}worse than all the features."
        if -self.result.score_change.value > SLIGHT_LOSS * lead:
            return f"{opening} worse than all the features, though that may be chance."
        if -self.result.score_change.low > SLIGHT_LOSS * lead:
            return (
                f"{opening} about as well as all the features, though more rows might show a loss."
            )
        return f"{opening} as well as all the features."

    def _steadiness(self) -> str:
        if self.result.fdr or not any(
            row.kept and row.stability is not None for row in self.result.features
        ):
            return ""
        if not self.result.in_doubt:
            return " Trials on different rows agreed on which to keep."
        names = listed(self.result.in_doubt, MOST_IN_DOUBT)
        doubt = f" In doubt, since trials on other rows often chose differently: {names}."
        if any(row.kept and row.stability == 0 for row in self.result.features):
            doubt += " The folds chose other sets than this one, and the score is theirs."
        return doubt

    def _method_terms(self) -> dict[str, str]:
        given = {row.verdict for row in self.result.features}
        verdicts = {name: meaning for name, meaning in terms.VERDICTS.items() if name in given}
        tests = terms.Q_VALUE if self._is_tested else {}
        return (
            verdicts
            | tests
            | terms.FOLD
            | ({} if self.result.fdr else terms.STABILITY)
            | terms.SHUFFLING
            | terms.points(self.result.setting)
            | terms.loss_terms(f"{self.result.setting.loss} {terms.unit_of(self.result.setting)}")
            | terms.correlation(self.result.setting)
            | terms.STAND_IN
        )

    @cached_property
    def _is_tested(self) -> bool:
        return any(row.q_value is not None for row in self.result.features)

    def _evidence(self, ranked: list[SelectedFeature]) -> list[Section]:
        kept = [row.feature for row in ranked if row.kept]
        return [
            *self._by_size(),
            *self._by_cost(),
            *self._by_metric(),
            *self._contributions(ranked),
            *curves_section(self.result.curves, kept),
        ]

    def _by_size(self) -> list[Section]:
        if not self.result.sizes:
            return []
        curve = SizeCurve(
            sizes=[one.size for one in self.result.sizes],
            scores=[one.score for one in self.result.sizes],
            low=[one.low for one in self.result.sizes],
            high=[one.high for one in self.result.sizes],
            chosen=len(self.result.selected),
            guessing=self.result.setting.guessing,
            axis=self.result.setting.metric,
        )
        caption = (
            "Each fold ranks the features on its training rows, and is scored on rows that it has "
            "not seen. The band is a 95% interval. The size is chosen on smoothed scores, and must "
            "suit each kind of model that was trained, so a nearby size may score as well here."
        )
        return [Section("Score against number of features", caption, curve, sizes=self._choices())]

    def _by_cost(self) -> list[Section]:
        if not self.result.costs:
            return []
        costs, scores, low, high = zip(*map(astuple, self.result.costs), strict=True)
        spent, metric = self.result.cost or 0, self.result.setting.metric
        curve = SizeCurve(
            costs, scores, low, high, spent, self.result.setting.guessing, metric, "cost"
        )
        caption = (
            "For each amount, each fold buys the best set that it can find on its training rows, "
            "and is scored on rows that it has not seen. The band is a 95% interval."
        )
        return [Section("Score against cost", caption, curve)]

    def _by_metric(self) -> list[Section]:
        if len(self.result.scores) < 2:
            return []
        header = ["Score", "Target", "Kept features", "Low", "High", "All features", "Guessing"]
        grid = DisplayTable(header, [astuple(row) for row in self.result.scores])
        return [Section("Every score", "On held-out rows, with 95% intervals.", grid=grid)]

    def _choices(self) -> Sizes:
        """With `has_groups`, sizes count a group once, so only the kept set is offered."""
        ranked = [row.feature for row in sorted(self.result.features, key=lambda row: row.rank)]
        tried = () if self.result.has_groups else self.result.sizes
        scores = {len(self.result.selected): self.result.score} | {
            one.size: Score(one.score, one.low, one.high) for one in tried
        }
        lines = {size: f"{self.result.setting.metric} {scores[size]}" for size in sorted(scores)}
        lines[len(self.result.selected)] += ", as selected"
        return Sizes(ranked[: max(lines)], lines, len(self.result.selected))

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
            axis=f"points of {terms.unit_of(self.result.setting)} lost when shuffled",
        )
        caption = (
            f"What shuffling each of the top {len(leading)} costs on held-out rows, with 95% "
            "intervals. They are in the order of the selection, which prefers features that others "
            "cannot replace. A dropped feature was measured while it was still in the models, so "
            "it can have a long bar and yet be replaced by kept ones."
        )
        return [Section("Contributions", caption, bars)]

    def _numbers(self, row: SelectedFeature) -> dict[str, float | None]:
        """The table's columns of numbers."""
        return {
            **({} if self.result.cost is None else {"Cost": row.cost}),
            **(
                {"q": None if row.q_value is None else PValue(row.q_value)}
                if self._is_tested
                else {}
            ),
            "Points when shuffled": None if row.contribution is None else 100 * row.contribution,
            "Correlation with target": row.label_correlation,
            **({} if self.result.fdr else {"Stability": row.stability}),
        }

    def _details(self, row: SelectedFeature) -> list[str]:
        facts = [f"Rank {row.rank:,}.", *([f"Read as a {row.type}."] if row.type else [])]
        if row.low is not None and row.high is not None:
            facts.append(
                f"When shuffled, the 95% interval is {100 * row.low:z.2f} to "
                f"{100 * row.high:z.2f} points."
            )
        if row.share:
            facts.append(f"{row.share:.1%} of all contributions.")
        if row.stand_ins:
            facts.append(f"Stand-ins: {', '.join(row.stand_ins)}.")
        if row.group:
            facts.append(f"In correlation group {row.group}.")
        return facts

    def _every_feature(self, ranked: list[SelectedFeature]) -> Section:
        curves = curve_panels(self.result.curves, [row.feature for row in ranked], MOST_ROW_CURVES)
        in_doubt = set(self.result.in_doubt)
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
            "Kept ones first. A kept feature's reason names what could replace it, if any one "
            "feature could. A search for it also finds those that it helps to predict. Open a row "
            "for its numbers and, if it has one, its curve."
        )
        if len(self.result.features) > MOST_LISTED:
            caption += f" Only {MOST_LISTED:,} are listed; the saved result has all."
        return Section("Every feature", caption, grid=grid)
