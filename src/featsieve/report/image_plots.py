"""Charts that are grids of colour."""

from math import ceil

import numpy as np
from matplotlib.figure import Figure

from featsieve.report.canvas import BLUE, canvas, label_room, row_labels, short, tiles, width
from featsieve.report.summary import HeatMap, Maps, Overlay, shown

IMAGE_WEIGHT = 0.3
ANNOTATED_PER_INCH = 2.8
LABELS_PER_INCH = 4


def heat_map(chart: HeatMap) -> Figure:
    rows, columns = (row_labels(side, 22) for side in (chart.rows, chart.columns))
    bottom = 0.2 + 0.75 * label_room(columns)
    drawn, axes = canvas(bottom + 0.9 + min(0.36 * len(rows), 6.5), label_room(rows), bottom)
    limits = (
        {"vmin": -1, "vmax": 1, "cmap": "RdBu_r"} if chart.signed else {"vmin": 0, "cmap": "Blues"}
    )
    image = axes.imshow(chart.cells, aspect="auto", interpolation="none", **limits)  # type: ignore[arg-type]
    drawn.colorbar(image, label=chart.axis, fraction=1 / width(), pad=0.02, shrink=0.9)
    # Only as many labels as have room, counted back from the last, which is lag 0.
    across = ceil(len(columns) / (LABELS_PER_INCH * (width() - label_room(rows))))
    down = ceil(len(rows) / (LABELS_PER_INCH * 6.5 * 1.3))
    axes.set_yticks(range(len(rows))[::down], rows[::down])
    places = range(len(columns))[::-across]
    axes.set_xticks(places, columns[::-across], rotation=45, ha="right", rotation_mode="anchor")
    if down == 1 and len(columns) <= ANNOTATED_PER_INCH * (width() - label_room(rows)):
        for row, column in np.argwhere(np.isfinite(chart.cells)):
            value = chart.cells[row, column]
            colour = "white" if abs(value) > 0.55 * image.get_clim()[1] else "black"
            axes.text(
                column, row, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize=7
            )
    return drawn


def overlay(chart: Overlay) -> Figure:
    drawn, (plain, blended) = tiles(2, 2, 3.0, 0.1)
    for axes in (plain, blended):
        image = axes.imshow(chart.picture)
        axes.set_axis_off()
    blended.imshow(
        chart.cells,
        "inferno",
        alpha=1 - IMAGE_WEIGHT,
        extent=image.get_extent(),
        interpolation="bilinear",
    )
    row, column = np.unravel_index(chart.cells.argmax(), chart.cells.shape)
    up, across = np.divide(chart.picture.shape[:2], chart.cells.shape)
    blended.plot(
        (column + 0.5) * across - 0.5, (row + 0.5) * up - 0.5, "P", color=BLUE, mec="white", ms=12
    )
    return drawn


def maps(chart: Maps) -> Figure:
    drawn, all_axes = tiles(len(chart.layers), 2, 2.2, 0.35)
    drawn.subplots_adjust(wspace=0.5, right=1 - 0.75 / width())
    west, east, south, north = chart.extent
    stretch = 1 / max(np.cos(np.radians((south + north) / 2)), 0.1)
    for axes, layer in zip(all_axes, chart.layers, strict=True):
        low, high = layer.limits
        image = axes.imshow(
            layer.cells,
            "viridis",
            vmin=low,
            vmax=high,
            origin="lower",
            extent=chart.extent,
            interpolation="none",
        )
        axes.set_aspect(stretch if 0.25 < stretch * (north - south) / (east - west) < 4 else "auto")
        axes.set_title(short(layer.title, 26), fontsize=9.5)
        axes.locator_params(nbins=3)
        axes.ticklabel_format(useOffset=False)
        axes.tick_params(labelsize=7)
        scale = drawn.colorbar(
            image, axes.inset_axes((1.04, 0, 0.05, 1)), format=lambda value, _: shown(value)
        )
        scale.ax.tick_params(labelsize=7)
    return drawn
