"""Charts as matplotlib figures, made without pyplot so that no global state is touched."""

import io
import re
import warnings
from functools import singledispatch
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from featsieve.report.summary import Bars, Chart, Panel, Panels, SizeCurve, shown

INK = "#22282f"
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, SKY, ORANGE, GREEN, PINK, GREY = (
    "#0072b2",
    "#56b4e9",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#999999",
)
KIND_COLOURS = {
    "needed": BLUE,
    "uncertain": SKY,
    "forced": GREEN,
    "redundant": ORANGE,
    "weak": PINK,
}
WIDTH = 8.0
STYLE: Any = {
    "text.parse_math": False,  # A `$` in a column's name is a dollar.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "featsieve",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.facecolor": "none",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
}


def figure(chart: Chart) -> Figure:
    with matplotlib.rc_context(STYLE):
        return _draw(chart)


def svg(chart: Chart) -> str:
    """Inline SVG whose ink follows the page's text colour."""
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        _draw(chart).savefig(text, format="svg", transparent=True, metadata=no_metadata)
    drawing = text.getvalue()
    return re.sub(f"(fill|stroke): {INK}", r"\1: currentColor", drawing[drawing.index("<svg") :])


def short(label: str, most: int = 30) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"


def canvas(height: float, left: float = 0.8, bottom: float = 0.55) -> tuple[Figure, Axes]:
    """Margins in inches. Automatic layout would draw everything twice."""
    drawn = Figure(figsize=(WIDTH, height))
    drawn.subplots_adjust(left / WIDTH, bottom / height, 0.98, 1 - 0.15 / height)
    return drawn, drawn.subplots()


def label_room(labels: list[str]) -> float:
    return 0.3 + 0.085 * max(map(len, labels), default=0)


@singledispatch
def _draw(chart: Chart) -> Figure:
    raise NotImplementedError(type(chart))


@_draw.register
def _bars(chart: Bars) -> Figure:
    labels, rows = [short(label) for label in chart.labels], np.arange(len(chart.labels))
    drawn, axes = canvas(0.9 + 0.24 * max(len(labels), 2), label_room(labels))
    colours = {kind: KIND_COLOURS.get(kind, GREY) for kind in chart.kinds}
    axes.barh(rows, chart.values, 0.7, color=[colours[kind] for kind in chart.kinds] or BLUE)
    if len(chart.low):
        axes.hlines(rows, chart.low, chart.high, color=INK, linewidth=1.2)
    axes.set_yticks(rows, labels)
    axes.tick_params(left=False)
    axes.set(xlabel=chart.axis, ylim=(len(rows) - 0.4, -0.6))
    if colours:
        patches = [Patch(color=colour, label=kind) for kind, colour in colours.items()]
        axes.legend(handles=patches, loc="lower right")
    return drawn


@_draw.register
def _size_curve(chart: SizeCurve) -> Figure:
    drawn, axes = canvas(3.1)
    axes.fill_between(chart.sizes, chart.low, chart.high, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(chart.sizes, chart.scores, "o-", color=BLUE, markersize=4, label="held-out score")
    axes.axhline(chart.guessing, color=GREY, linestyle=":", label="guessing")
    if chart.chosen:
        axes.axvline(chart.chosen, color=ORANGE, linewidth=2, label=f"kept: {chart.chosen}")
    axes.set(xscale="log", xlabel="number of features", ylabel=chart.axis)
    ticks = list(chart.sizes)[:: ceil(len(chart.sizes) / 14)]
    axes.set_xticks(ticks, [shown(size) for size in ticks])
    axes.minorticks_off()
    axes.legend(loc="center right")
    return drawn


def tiles(count: int, across: int, height: float) -> tuple[Figure, list[Axes]]:
    across = min(across, max(count, 2))
    down = ceil(count / across)
    total = height * down + 0.1
    drawn = Figure(figsize=(WIDTH, total))
    drawn.subplots_adjust(0.1, 0.4 / total, 0.97, 1 - 0.3 / total, wspace=0.32, hspace=0.62)
    return drawn, [drawn.add_subplot(down, across, tile + 1) for tile in range(count)]


@_draw.register
def _panels(chart: Panels) -> Figure:
    drawn, all_axes = tiles(len(chart.panels), 3, 1.9)
    for axes, panel in zip(all_axes, chart.panels, strict=True):
        _panel(axes, panel, chart.mark_extremes)
    if chart.shared_scale:
        limits = np.array([axes.get_ylim() for axes in all_axes])
        for axes in all_axes:
            axes.set_ylim(limits.min(), limits.max())
    drawn.supylabel(short(chart.axis, 24 * ceil(len(all_axes) / 3) + 6), x=0.005, fontsize=9.5)
    return drawn


def _panel(axes: Axes, panel: Panel, mark_extremes: bool) -> None:
    x, y = np.array(panel.x, dtype=float), np.array(panel.y, dtype=float)
    if len(panel.low) and panel.joined:
        axes.fill_between(x, panel.low, panel.high, color=BLUE, alpha=0.18, linewidth=0)
    elif len(panel.low):
        axes.vlines(x, panel.low, panel.high, color=BLUE, alpha=0.3, linewidth=5)
    axes.plot(x, y, "-" if panel.joined else "o", color=BLUE, markersize=4)
    for edge in panel.edges:
        axes.axvline(edge, color=ORANGE, linewidth=1)
    axes.set_title(short(panel.title, 28), fontsize=9.5)
    axes.tick_params(labelsize=8)
    axes.locator_params(nbins=3)
    if len(panel.ticks):
        every = ceil(len(x) / (2 if panel.joined else 6))
        labels = [short(tick, 10) for tick in panel.ticks[::every]]
        axes.set_xticks(x[::every], labels, rotation=0 if len(labels) < 4 else 25)
    if mark_extremes:
        for point in {int(y.argmax()), int(y.argmin())}:
            axes.plot(x[point], y[point], "o", color=ORANGE, markersize=4)
            side = "left" if x[point] <= x.mean() else "right"
            axes.text(x[point], y[point], f" {y[point]:.2f} ", fontsize=8, ha=side, va="bottom")
        axes.margins(y=0.18)
