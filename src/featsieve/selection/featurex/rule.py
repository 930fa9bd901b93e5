"""The published selection rule, and its branches as verdicts and reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse.csgraph import connected_components

from featsieve.results.selection import Verdict
from featsieve.stats.correlation import LINKED

LOW, HIGH, SHARE_FOR_CASE_1 = 0.1, 0.5, 0.15
LABEL_LIMIT = {1: 0.3, 2: 0.7}

Branch = Literal["too low", "high", "alone", "spared", "won", "lost"]

NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Ruling:
    """Where a group was settled, `trigger` is the contender least tied to the label."""

    case: int
    branch: Branch
    winner: int = -1
    trigger: int = -1

    @property
    def kept(self) -> bool:
        return self.branch not in ("too low", "lost")


def featurex_rule(contribution: Any, label_correlation: Any, feature_correlation: Any) -> list[int]:
    """Apply FeatureX's rule to numbers that you measured yourself.

    Groups are the connected components of |correlation| >= 0.7, so the order of columns does not
    matter. The authors' code can split a component into overlapping groups.

    Parameters
    ----------
    contribution, label_correlation : one number per feature
    feature_correlation : square matrix
        NaN, here or in `label_correlation`, is an undefined correlation.

    Returns
    -------
    list of int
        The kept features' positions, ascending.

    Examples
    --------
    >>> import featsieve as fs
    >>> linked = [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]]
    >>> fs.featurex_rule([0.2, 0.4, 0.05], [0.1, 0.6, 0.9], linked)
    [1]
    """
    c, r, between = (
        np.asarray(a, float) for a in (contribution, label_correlation, feature_correlation)
    )
    if c.ndim != 1 or r.shape != c.shape or between.shape != c.shape * 2:
        raise ValueError(
            "For d features the shapes should be (d,), (d,) and (d, d), but are "
            f"{c.shape}, {r.shape} and {between.shape}."
        )
    if not (c >= 0).all():
        raise ValueError("Each contribution must be a number from 0, and none may be missing.")
    group = connected_components(np.abs(between) >= LINKED, directed=False)[1]
    return [feature for feature, ruling in enumerate(rulings(c, r, group)) if ruling.kept]


def rulings(
    contribution: np.ndarray, label_correlation: np.ndarray, group: np.ndarray
) -> list[Ruling]:
    case = 1 if (contribution >= LOW).sum() >= SHARE_FOR_CASE_1 * len(contribution) else 2
    is_high = contribution >= (HIGH if case == 1 else LOW)
    contends = ~is_high & ((contribution > LOW) | (case == 2))
    found = [Ruling(case, "high" if high else "too low") for high in is_high]
    strength = np.nan_to_num(np.abs(label_correlation), nan=np.inf)
    for label in np.unique(group[contends]):
        contenders = np.flatnonzero(contends & (group == label)).tolist()
        trigger = min(contenders, key=lambda contender: strength[contender])
        winner = max(contenders, key=lambda contender: contribution[contender])
        for contender in contenders:
            if len(contenders) == 1:
                found[contender] = Ruling(case, "alone")
            elif strength[trigger] >= LABEL_LIMIT[case]:
                found[contender] = Ruling(case, "spared", trigger=trigger)
            else:
                found[contender] = Ruling(
                    case, "won" if contender == winner else "lost", winner, trigger
                )
    return found


def explain(
    feature: int, ruling: Ruling, names: Sequence[str], contribution: np.ndarray, label: np.ndarray
) -> tuple[Verdict, str]:
    c, limit, case = contribution[feature], LABEL_LIMIT[ruling.case], f"(case {ruling.case})"
    own = f"its contribution of {c:.3f}"
    if ruling.branch == "high":
        return "needed", f"Kept: {own} is at least {HIGH if ruling.case == 1 else LOW} {case}."
    if ruling.branch == "too low":
        verdict: Verdict = "weak" if c >= NEGLIGIBLE else "irrelevant"
        return verdict, f"Dropped: {own} is at most {LOW} {case}."
    kept: Verdict = "needed" if ruling.case == 1 else "uncertain"
    if ruling.branch == "alone":
        return kept, f"Kept: {own} makes it a contender, and its group has no other {case}."
    weakest = f"`{names[ruling.trigger]}`, at {label[ruling.trigger]:.2f}"
    if ruling.branch == "spared":
        return kept, (
            f"Kept with all the contenders of its group, since each has a label correlation "
            f"beyond ±{limit} {case}. The weakest is {weakest}."
        )
    settled = (
        f"Only one of the group's contenders is kept, because the label correlation of one of "
        f"them is within ±{limit}: {weakest} {case}."
    )
    if ruling.branch == "won":
        return kept, f"Kept: {own} is the highest of its group's contenders. {settled}"
    winner = f"`{names[ruling.winner]}` ({contribution[ruling.winner]:.3f})"
    return "redundant", f"Dropped: {own} loses to {winner}, in its group. {settled}"
