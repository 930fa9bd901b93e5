"""Charts as matplotlib figures, made without pyplot so that no global state is touched."""

import io
import re
import warnings
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from featsieve.report import curve_plots, image_plots
from featsieve.report.canvas import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PINK,
    SKY,
    VERMILION,
    WIDE,
    Drawing,
    canvas,
    is_narrow,
    label_room,
    row_labels,
    short,
    width,
)
from featsieve.report.summary import (
    Bars,
    Chart,
    HeatMap,
    Maps,
    Overlay,
    Panels,
    Scatter,
    Shares,
    SizeCurve,
    shown,
)

KIND_COLOURS = {
    "needed": BLUE,
    "uncertain": SKY,
    "forced": GREEN,
    "redundant": ORANGE,
    "weak": PINK,
    "relevant": BLUE,
    "costly": VERMILION,
}
STYLE: Any = {
    "text.parse_math": False,  # A `$` in a column's name is a dollar.
    "text.usetex": False,
    "svg.fonttype": "none",
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.facecolor": "none",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), INK),
}


def figure(chart: Chart) -> Figure:
    with matplotlib.rc_context(_style(WIDE)):
        return _draw(chart)


def svg(chart: Chart, inches: float = WIDE) -> str:
    """Inline SVG whose ink follows the page's text colour."""
    text = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    with matplotlib.rc_context(_style(inches)), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        _draw(chart).savefig(text, format="svg", transparent=True, metadata=no_metadata)
    drawing = text.getvalue()
    return re.sub(f"(fill|stroke): {INK}", r"\1: currentColor", drawing[drawing.index("<svg") :])


def _style(inches: float) -> Any:
    """Drawings of two widths share a page, and must not share the ids of their parts."""
    return STYLE | {"figure.figsize": (inches, inches), "svg.hashsalt": f"featsieve {inches}"}


def _draw(chart: Chart) -> Figure:
    painters: dict[type, Any] = {
        Bars: _bars,
        SizeCurve: _size_curve,
        Panels: curve_plots.panels,
        Shares: _shares,
        Scatter: _scatter,
        HeatMap: image_plots.heat_map,
        Overlay: image_plots.overlay,
        Maps: image_plots.maps,
    }
    return painters[type(chart)](chart)


def _bars(chart: Bars) -> Figure:
    labels = row_labels(chart.labels)
    rows = np.arange(len(chart.labels))
    legend_room = 0.25 * ceil(len(set(chart.kinds)) / (across := 3 if is_narrow() else 6))
    height = 0.9 + legend_room + 0.24 * max(len(labels), 2)
    drawn, axes = canvas(height, label_room(labels))
    colours = {kind: KIND_COLOURS.get(kind, GREY) for kind in chart.kinds}
    axes.barh(rows, chart.values, 0.7, color=[colours[kind] for kind in chart.kinds] or BLUE)
    if len(chart.low):
        axes.hlines(rows, chart.low, chart.high, color=INK, linewidth=1.2)
    axes.set_yticks(rows, labels)
    axes.tick_params(left=False)
    axes.set_xlabel(chart.axis, loc="right" if is_narrow() else "center")
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.locator_params("x", nbins=4 if is_narrow() else 8)
    if colours:
        patches = [Patch(color=colour, label=kind) for kind, colour in colours.items()]
        drawn.subplots_adjust(top=1 - (0.15 + legend_room) / height)
        drawn.legend(
            handles=patches, loc="upper right", ncols=across, handlelength=1, columnspacing=1
        )
    return drawn


def _size_curve(chart: SizeCurve) -> Figure:
    drawn, axes = canvas(3.3)
    drawn.subplots_adjust(top=0.89)
    axes.fill_between(chart.sizes, chart.low, chart.high, color=BLUE, alpha=0.18, linewidth=0)
    axes.plot(chart.sizes, chart.scores, color=BLUE, label="held out")
    for size, score in zip(chart.sizes, chart.scores, strict=True):
        axes.plot(size, score, "o", color=BLUE, markersize=5, gid=f"size-{size}-of-{width():.0f}")
    # Far below the curve, that line would only flatten it.
    if min(chart.low) - chart.guessing < 0.25 * (max(chart.high) - min(chart.low)):
        axes.axhline(chart.guessing, color=GREY, linestyle=":", label="guessing")
    if chart.chosen:
        label = f"{'spent' if chart.x_axis == 'cost' else 'kept'}: {shown(chart.chosen)}"
        axes.axvline(chart.chosen, color=ORANGE, linewidth=2, label=label)
    axes.set(xscale="log", xlabel=chart.x_axis, ylabel=chart.axis)
    least = min(filter(None, chart.sizes), default=1)
    if not chart.sizes[0]:  # Some features are free.
        axes.set_xscale("symlog", linthresh=least, linscale=0.3)
    # Sizes crowd around the chosen one, so each label needs its room on the log axis.
    room, ticks = (chart.sizes[-1] / least) ** (1 / (2.5 * width())), [chart.sizes[0]]
    for size in chart.sizes[1:]:
        if size >= room * ticks[-1]:
            ticks.append(size)
    axes.set_xticks(ticks, [shown(size) for size in ticks])
    axes.minorticks_off()
    axes.legend(
        loc="lower right", bbox_to_anchor=(1.02, 1), ncols=3, handlelength=1.2, columnspacing=1
    )
    return drawn


def _shares(chart: Shares) -> Figure:
    labels = [short(label, 18) for label in chart.labels]
    drawn = Drawing(figsize=(width(), 6.5 if is_narrow() else 4))
    bars = drawn.add_axes((0.16, 0.6, 0.8, 0.38) if is_narrow() else (0.08, 0.32, 0.52, 0.63))
    pie = drawn.add_axes((0.1, 0, 0.8, 0.42) if is_narrow() else (0.62, 0.2, 0.35, 0.75))
    places = np.arange(len(labels))
    colours = matplotlib.colormaps["tab20"](np.arange(len(labels)) * 2 % 19)
    bars.bar(places, chart.values, color=colours)
    bars.plot(places, chart.values, "o-", color=INK, markersize=3, linewidth=1)
    bars.set_xticks(places, labels, rotation=55, ha="right", rotation_mode="anchor", fontsize=8)
    bars.set_ylabel("contribution")
    pie.set_axis_off()
    if total := sum(chart.values):
        shares = [f"{value / total:.0%}" * (value > 0.03 * total) for value in chart.values]
        pie.pie(
            chart.values, labels=shares, colors=list(colours), startangle=90, counterclock=False
        )
    return drawn


def _scatter(chart: Scatter) -> Figure:
    drawn, axes = canvas(3.6)
    axes.plot(chart.x, chart.y, "o", color=BLUE, alpha=0.75)
    axes.set(xlabel=chart.x_axis, ylabel=chart.y_axis)
    axes.margins(0.08)
    points = np.column_stack([chart.x, chart.y])
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    named: list[int] = []
    for i in np.argsort(-points.max(axis=1))[:15].tolist():
        if not any((np.abs(points[i] - points[j]) < (1.6 / width(), 0.05)).all() for j in named):
            side = "left" if points[i, 0] < 0.7 else "right"
            label = short(chart.labels[i], 20)
            offset = (6 if side == "left" else -6, 3)
            axes.annotate(
                label,
                (chart.x[i], chart.y[i]),
                offset,
                textcoords="offset points",
                ha=side,
                fontsize=8,
            )
            named.append(i)
    return drawn
