"""The branch of the published rule that decided a feature, as a verdict and a reason."""

from collections.abc import Sequence

import numpy as np

from featsieve.results.selection import Verdict
from featsieve.selection.featurex.rule import HIGH, LABEL_LIMIT, LOW, Ruling

NEGLIGIBLE = 0.02


def explain(
    feature: int, ruling: Ruling, names: Sequence[str], contribution: np.ndarray, label: np.ndarray
) -> tuple[Verdict, str]:
    c, limit = contribution[feature], LABEL_LIMIT[ruling.case]
    opening = f"Case {ruling.case}: contribution {c:.3f}"
    if ruling.branch == "high":
        return (
            "needed",
            f"{opening} is at least {HIGH if ruling.case == 1 else LOW}, so always kept.",
        )
    if ruling.branch == "too low":
        verdict: Verdict = "weak" if c >= NEGLIGIBLE else "irrelevant"
        return verdict, f"{opening} is at most {LOW}, so dropped outright."
    kept: Verdict = "needed" if ruling.case == 1 else "uncertain"
    if ruling.branch == "alone":
        return kept, f"{opening} makes it a contender, and it has no correlated rival."
    weakest = f"`{names[ruling.trigger]}` has label correlation {label[ruling.trigger]:.2f}"
    if ruling.branch == "spared":
        return kept, f"{opening}; its group stays whole, as even {weakest}, not within ±{limit}."
    settled = f"the group keeps one contender, as {weakest}, within ±{limit}"
    if ruling.branch == "won":
        return kept, f"{opening} is its group's best; {settled}."
    winner = f"`{names[ruling.winner]}` ({contribution[ruling.winner]:.3f})"
    return "redundant", f"{opening} loses to {winner}; {settled}."
