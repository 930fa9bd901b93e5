"""Rows that several kinds of result hold, and the report sections that show them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse

from featsieve.data.dates import show_date
from featsieve.data.names import counted
from featsieve.report.summary import DisplayTable, Panel, Panels, Section

MOST_BARS = 30
MOST_PANELS = 12
MOST_ROW_CURVES = 500
TOP_ROWS = 8


@dataclass(frozen=True)
class CurvePoint:
    """The mean prediction with one feature set to `value`, and the middle 80% of rows."""

    feature: str
    output: str
    value: float
    label: str | None
    prediction: float
    low: float
    high: float
    swept: str = "value"  # Or, for a channel that keeps its shape, its "mean" or its "spread".
    centred_low: float | None = None  # The middle 80% once each row's curve has the same mean.
    centred_high: float | None = None
    levels_left_out: int = 0


@dataclass(frozen=True)
class CorrelationGroup:
    """Features joined by chains of |Spearman| >= 0.7, and what shuffling them together costs."""

    group: int
    members: tuple[str, ...]
    importance: float | None = None
    low: float | None = None
    high: float | None = None


def others_line(n_features: int) -> str:
    n_others = n_features - TOP_ROWS
    return f"... and {n_others:,} more, in the report and in to_frame()." if n_others > 0 else ""


def curve_panels(
    points: Sequence[CurvePoint], features: Sequence[str], most: int | None = MOST_PANELS
) -> dict[str, Panel]:
    """For each of the first features with a curve, the output that moves most."""
    curves: dict[str, dict[str, list[CurvePoint]]] = {}
    for point in points:
        curves.setdefault(point.feature, {}).setdefault(point.output, []).append(point)
    several_outputs = len({point.output for point in points}) > 1
    panels = {}
    for feature in [name for name in features if name in curves][:most]:
        # Of two classes, which move equally, the later.
        curve = max(reversed(curves[feature].values()), key=_swing)
        ticks = [point.label for point in curve if point.label is not None]
        unordered = bool(ticks) and curve[-1].label != show_date(curve[-1].value)
        if unordered:
            curve = sorted(curve, key=lambda point: point.prediction)
            ticks = [point.label or "" for point in curve]
        name = feature if curve[0].swept == "value" else f"{curve[0].swept} of {feature}"
        panels[feature] = Panel(
            title=name,
            output=curve[0].output if several_outputs else "",
            x=range(len(curve)) if unordered else [point.value for point in curve],
            y=[point.prediction for point in curve],
            low=[p.low if p.centred_low is None else p.centred_low for p in curve],
            high=[p.high if p.centred_high is None else p.centred_high for p in curve],
            axis=_predicted(curve[0].output),
            note=f"{counted(n, 'other level')} not shown"
            if (n := curve[0].levels_left_out)
            else "",
            ticks=ticks,
            joined=not unordered,
        )
    return panels


def _predicted(output: str) -> str:
    if output.startswith("P(") and output.endswith(")"):
        return f"probability of {output[2:-1]}"
    return output if output in ("prediction", "change") else f"predicted {output}"


def _swing(curve: list[CurvePoint]) -> float:
    swing = max(point.prediction for point in curve) - min(point.prediction for point in curve)
    return float(f"{swing:.4g}")


def curves_section(points: Sequence[CurvePoint], features: Sequence[str]) -> list[Section]:
    if not (panels := curve_panels(points, features)):
        return []
    outputs = {point.output for point in points}
    caption = (
        "The prediction as one feature sweeps its range while the others keep their real values. "
        "The line or bar is the mean over rows. The band shows how much rows differ in their "
        "response: it holds the middle 80% of their curves."
    )
    if len(outputs) > 1:
        caption += " Each feature is shown against the output that it moves most."
    axis = _predicted(outputs.pop()) if len(outputs) == 1 else "prediction"
    return [Section("How the prediction responds", caption, Panels(list(panels.values()), axis))]


def groups_section(groups: Sequence[CorrelationGroup], kept: Sequence[str] | None) -> Section:
    title = "Correlation groups"
    if not groups:
        return Section(title, "No two features have a rank correlation of 0.7 or more.")
    caption = "Features joined by rank correlations of 0.7 or more. They can hide each other"
    if kept is None:
        header = ["Members", "Importance", "Low", "High"]
        rows = [(", ".join(g.members), g.importance, g.low, g.high) for g in groups]
        return Section(
            title, f"{caption}, so each group is shuffled whole.", grid=DisplayTable(header, rows)
        )
    is_kept = set(kept).__contains__
    sides = [
        (
            str(one.group),
            ", ".join(filter(is_kept, one.members)) or "none",
            ", ".join(filterfalse(is_kept, one.members)) or "none",
        )
        for one in groups
    ]
    grid = DisplayTable(["Group", "Kept", "Dropped"], sides)
    return Section(title, f"{caption}, and one can often stand in for the rest.", grid=grid)
