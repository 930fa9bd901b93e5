"""Small charts of a response: a line for a number, and sorted bars for a category."""

import textwrap
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from featsieve.report.canvas import BLUE, GREY, INK, ORANGE, is_narrow, short, tiles, width
from featsieve.report.summary import Panel, Panels

LINE_INCHES = 0.17
AROUND_BARS = 0.85  # Inches, for the title and the axis.
LONGEST_LEVEL = 120


def panels(chart: Panels) -> Figure:
    lines = [panel for panel in chart.panels if panel.joined]
    bars = [(panel, _level_names(panel)) for panel in chart.panels if not panel.joined]
    heights = [
        LINE_INCHES * len(names) * (0.3 + max(n.count("\n") + 1 for n in names))
        for _, names in bars
    ]
    spare = sum(heights) + AROUND_BARS * len(bars)
    drawn, line_axes = tiles(len(lines), 3, 1.25, 0.4, spare)
    every = [x for panel in chart.panels for part in (panel.y, panel.low, panel.high) for x in part]
    # One very wide interval must not flatten every curve.
    means = [y for panel in chart.panels for y in panel.y]
    every = list(np.clip(every, min(means) - 0.3 * np.ptp(means), max(means) + 0.3 * np.ptp(means)))
    margin = (0.18 if chart.mark_extremes else 0.05) * (np.ptp(every) or 1)
    limits = (min(every) - margin, max(every) + margin) if chart.shared_scale else None
    for axes, panel in zip(line_axes, lines, strict=True):
        _line(axes, panel, chart.mark_extremes)
        axes.set_ylim(limits)
        if chart.marks_zero:
            axes.axhline(0, color=GREY, linestyle=":", linewidth=1)
    total = drawn.get_figheight()
    if lines:
        label = short(chart.axis, 24 * ceil(len(lines) / 3) + 6)
        drawn.supylabel(label, x=0.005, y=(1 + spare / total) / 2, fontsize=9.5)
    for (panel, names), height in zip(bars, heights, strict=True):
        spare -= height + AROUND_BARS
        axes = drawn.add_axes((0.42, (spare + 0.5) / total, 0.54, height / total))
        _bars(
            axes,
            panel,
            names,
            0 if chart.marks_zero or chart.mark_extremes else float(np.mean(panel.y)),
        )
        axes.set_xlabel(short(panel.axis or chart.axis, 40), fontsize=8)
        axes.set_xlim(limits)
    return drawn


def _level_names(panel: Panel) -> list[str]:
    return [textwrap.fill(short(tick, LONGEST_LEVEL), int(5.5 * width())) for tick in panel.ticks]


def _bars(axes: Axes, panel: Panel, names: list[str], start: float) -> None:
    rows = np.arange(len(names))
    axes.barh(rows, np.subtract(panel.y, start), 0.7, left=start, color=BLUE)
    if len(panel.low):
        axes.hlines(rows, panel.low, panel.high, color=INK, linewidth=1)
    axes.axvline(start, color=GREY, linewidth=0.8)
    axes.set_yticks(rows, names)
    axes.set_ylim(-0.6, len(rows) - 0.4)
    axes.tick_params(labelsize=8, left=False)
    axes.locator_params("x", nbins=3 if is_narrow() else 5)
    axes.ticklabel_format(axis="x", useOffset=False)
    title = short(panel.title, 22 if is_narrow() else 40) + f" ({panel.note})" * bool(panel.note)
    axes.set_title(title, fontsize=9.5, loc="right" if is_narrow() else "center")


def _line(axes: Axes, panel: Panel, mark_extremes: bool) -> None:
    x = np.array(panel.x, dtype=float)
    y = np.array(panel.y, dtype=float)
    if len(panel.low):
        axes.fill_between(x, panel.low, panel.high, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(x, y, color=BLUE)
    for edge in panel.edges:
        axes.axvline(edge, color=ORANGE, linewidth=1)
    if panel.output:
        lines = (short(line, 24 if is_narrow() else 36) for line in (panel.title, panel.output))
        axes.set_title("\n→ ".join(lines), fontsize=7.5, pad=2, linespacing=1.25)
    else:
        axes.set_title(short(panel.title, 20 if is_narrow() else 28), fontsize=9.5)
    axes.tick_params(labelsize=8)
    axes.locator_params("x", nbins=3, integer=not (x % 1).any())
    axes.locator_params("y", nbins=4)
    axes.ticklabel_format(useOffset=False)
    if len(panel.ticks):
        every = ceil(len(x) / 2)
        axes.set_xticks(x[::every], [tick[:10] for tick in panel.ticks[::every]], fontsize=7)
    for point in {int(y.argmax()), int(y.argmin())} if mark_extremes else ():
        axes.plot(x[point], y[point], "o", color=ORANGE, markersize=4)
        side = "left" if x[point] <= x.mean() else "right"
        axes.text(x[point], y[point], f" {y[point]:.2f} ", fontsize=8, ha=side, va="bottom")
