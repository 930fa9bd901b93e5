"""A verdict for each column, and the measured reason for it."""

from dataclasses import dataclass

from featsieve.data.names import listed
from featsieve.results.selection import Verdict


@dataclass(frozen=True)
class VerdictContext:
    """What holds for all features. Losses are shares of the baseline's."""

    unit: str
    allowance: float
    has_signal: bool
    n_asked_for: int | None
    replaced: float  # Of a column's variance, which its stand-ins must predict.


@dataclass(frozen=True)
class Evidence:
    """What was measured about one column. Tests allow for how many features were tried."""

    kept: bool = False
    forced: bool = False
    was_trained_on: bool = True
    n_folds: int = 0
    n_folds_kept: int = 0
    contribution: tuple[float, float, float] | None = None  # Of shuffling it, with its interval.
    stands_out: bool = False
    loss_without: float | None = None  # What the kept set would lose.
    is_missed: bool = False  # Whether that is clearly above zero.
    correlation: float | None = None
    is_associated: bool = False
    stand_ins: tuple[str, ...] = ()
    predictable: float = 0.0  # From them.
    date_parts: tuple[str, ...] = ()


def explain(column: Evidence, context: VerdictContext) -> tuple[Verdict, str]:
    if not column.kept:
        return _why_dropped(column, context)
    verdict, reason = _why_kept(column, context)
    if column.date_parts:
        reason += f" What matters is its {listed(column.date_parts).replace('`', '')}."
    if column.stand_ins:
        reason += f" {listed(column.stand_ins).replace('` and `', '` or `')} could replace it."
    return verdict, reason


def points(share: float) -> str:
    value = 100 * share
    if abs(value) < 0.01:
        return "under 0.01"
    return f"{value:.2f}" if abs(value) < 1 else f"{value:.1f}"


def _why_kept(column: Evidence, context: VerdictContext) -> tuple[Verdict, str]:
    if column.forced:
        return "forced", "Kept because you asked for it."
    if not column.was_trained_on:
        return "uncertain", "Kept only to make up the number asked for."
    folds = f"picked in {column.n_folds_kept} of {column.n_folds} folds"
    if context.has_signal and column.is_missed and column.loss_without and column.n_folds_kept:
        loss = f"{points(column.loss_without)} points of {context.unit}"
        return "needed", f"The kept set loses {loss} without it; {folds}."
    opening = "Little or no loss without it alone, but"
    if context.n_asked_for is not None:
        return "uncertain", f"{opening} among the best {context.n_asked_for} asked for; {folds}."
    return "uncertain", f"{opening} smaller sets did worse; {folds}."


def _why_dropped(column: Evidence, context: VerdictContext) -> tuple[Verdict, str]:
    if column.predictable >= context.replaced:
        verb = "is" if len(column.stand_ins) == 1 else "are"
        share = f"{column.predictable:.0%} predictable from {listed(column.stand_ins)}"
        return "redundant", f"{share}, which {verb} kept."
    if context.has_signal and column.stands_out and column.contribution:
        worth = f"Shuffling it costs {points(column.contribution[0])} points"
        if context.n_asked_for is not None:
            return "weak", f"{worth}, but it is not among the best {context.n_asked_for} asked for."
        allowed = f"the {points(context.allowance)} that the tolerance allows"
        return "weak", f"{worth} in larger sets, but the kept set is within {allowed}."
    if column.is_associated:
        link = f"Goes with the target (correlation {column.correlation:z.2f})"
        if not context.has_signal:
            return "weak", f"{link}, but no model beat guessing."
        if not column.was_trained_on:
            return "weak", f"{link}, but less than those that passed the first screening."
        return "weak", f"{link}, but adds nothing clear to the kept features."
    if not column.was_trained_on:
        return "irrelevant", "No tie to the target on its own, so it failed the first screening."
    if not context.has_signal:
        return "irrelevant", "No model trained with it beat guessing."
    return "irrelevant", "No tie to the target, and no clear loss when it is shuffled."
