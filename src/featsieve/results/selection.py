"""The result of a selection."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from featsieve.data.schema import ColumnType
from featsieve.data.transform import keep_columns, with_date_parts
from featsieve.report.summary import Summary
from featsieve.results.parts import (
    CorrelationGroup,
    CurvePoint,
)
from featsieve.results.record import (
    MaybeNaN,
    Result,
    Score,
    Setting,
    null_as_nan,
)
from featsieve.results.selection_report import SelectionReport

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
        return SelectionReport(self).summary()
