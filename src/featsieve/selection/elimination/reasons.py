"""A verdict for each feature, and the measured reason for it."""

from dataclasses import dataclass

from featsieve.data.names import listed
from featsieve.results.selection import Verdict

REPLACED = 0.5
OVERLAPPING = 0.2


@dataclass(frozen=True)
class Decision:
    """What holds for all features. Losses are in points: 100 is the loss of guessing."""

    unit: str
    allowance: float
    n_folds: int
    has_signal: bool
    n_asked_for: int | None


@dataclass(frozen=True)
class Evidence:
    kept: bool
    forced: bool
    points: float
    low: float
    stands_out: bool  # Its contribution, allowing for how many features were tried.
    correlation: float
    correlates: bool  # With the target, allowing for the same.
    n_folds_kept: int
    stand_ins: tuple[str, ...]
    predictable: float
    marks_groups: bool


def explain(feature: Evidence, decision: Decision) -> tuple[Verdict, str]:
    if feature.forced:
        return "forced", "Kept because you asked for it."
    return _why_kept(feature, decision) if feature.kept else _why_dropped(feature, decision)


def points(value: float) -> str:
    if abs(value) < 0.01:
        return "under 0.01"
    return f"{value:.2f}" if abs(value) < 1 else f"{value:.1f}"


def _why_kept(feature: Evidence, decision: Decision) -> tuple[Verdict, str]:
    folds = f"kept in {feature.n_folds_kept} of {decision.n_folds} folds"
    if decision.has_signal and feature.low > 0:
        return (
            "needed",
            f"Shuffling it costs {points(feature.points)} points of {decision.unit}; {folds}.",
        )
    if decision.n_asked_for is not None:
        return (
            "uncertain",
            f"No clear effect, but among the best {decision.n_asked_for} asked for; {folds}.",
        )
    return "uncertain", f"No clear effect alone, but too few rows to rule it out; {folds}."


def _why_dropped(feature: Evidence, decision: Decision) -> tuple[Verdict, str]:
    if not decision.has_signal:
        return "irrelevant", "No model trained with it beat guessing."
    has_signal = feature.stands_out or feature.correlates
    if feature.predictable >= (OVERLAPPING if has_signal else REPLACED):
        verb = "is" if len(feature.stand_ins) == 1 else "are"
        share = f"{feature.predictable:.0%} predictable from {listed(feature.stand_ins)}"
        rest = "" if feature.predictable >= REPLACED else "; the rest of it adds too little"
        return "redundant", f"{share}, which {verb} kept{rest}."
    if feature.marks_groups and feature.low <= 0:
        return "irrelevant", "The same throughout each group, and no clear help on unseen groups."
    if feature.stands_out:
        worth = f"Worth about {points(feature.points)} points".replace("about under", "under")
        if decision.n_asked_for is not None:
            return "weak", f"{worth}, but not among the best {decision.n_asked_for} asked for."
        if feature.points <= decision.allowance:
            return "weak", f"{worth}; the tolerance allows {points(decision.allowance)}."
        return "weak", f"{worth} when present, but models trained without it make up for it."
    if feature.correlates:
        link = f"Correlates with the target ({feature.correlation:.2f})"
        return "weak", f"{link}, but adds nothing clear to the kept features."
    if 2 * feature.n_folds_kept > decision.n_folds:
        return "irrelevant", "It fits the training rows, but is no clear help on held-out ones."
    return "irrelevant", "Not clearly better than a shuffled copy of itself."
