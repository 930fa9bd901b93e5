"""The map of effects: its geometry in Web Mercator, and the tiles under it."""

import base64
import io
import logging
from typing import Any

import numpy as np
from matplotlib.image import imsave

from featsieve.report.summary import EffectMap

logger = logging.getLogger("featsieve")
EARTH_METRES = 6_378_137
WIDTH, MARGIN = 1000, 0.08
TILES_ACROSS = 3
TILE_SECONDS = 10


def drawing(chart: EffectMap) -> dict[str, Any]:
    """For the page's script, in the units of a picture `WIDTH` across, with y going down."""
    west, east, south, north = chart.extent
    corners = _mercator(np.array([(west, north), (east, south)]))
    size = np.abs(corners[1] - corners[0])
    size = (1 + 2 * MARGIN) * np.maximum(size, size[::-1] * (0.9, 0.45))
    top_left, per_metre = corners.mean(axis=0) - size / (2, -2), WIDTH / size[0]

    def placed(metres: Any) -> list:
        return ((metres - top_left) * (per_metre, -per_metre)).round(1).tolist()

    half = np.array([(east - west) / chart.shape[1], (south - north) / chart.shape[0]]) / 2
    centres = np.array([place[:2] for place in chart.places])
    starts, ends = (placed(_mercator(centres + side * half)) for side in (-1, 1))
    on_ground = np.cos(np.radians((south + north) / 2)) / per_metre
    metres = _round_down(WIDTH / 4 * on_ground)
    found = {
        "size": [WIDTH, round(size[1] * per_metre)],
        "cells": [[*a, *b, *one[2:]] for a, b, one in zip(starts, ends, chart.places, strict=True)],
        "layers": [
            [[float(f"{x:.5g}") for x in cell] for cell in one.values] for one in chart.layers
        ],
        "unit": chart.unit,
        "outline": [placed(_mercator(np.array(line))) for line in chart.outline],
        "bar": [metres / on_ground, f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"],
        "credit": "",
    }
    if chart.tiles is None:
        return found
    try:
        picture, (left, right, bottom, top) = _fetch(chart.tiles, top_left, size)
    except Exception as error:  # Its text may hold the address, and so a key.
        found["credit"] = f"The map tiles could not be fetched ({type(error).__name__})."
        logger.warning(found["credit"])
        return found
    box = placed(np.array([(left, top), (right, bottom)]))
    return found | {"tiles": [picture, *box[0], *box[1]], "credit": chart.tiles["attribution"]}  # type: ignore[index]


def _mercator(degrees: np.ndarray) -> np.ndarray:
    across, up = np.radians(degrees[:, 0]), np.radians(degrees[:, 1].clip(-85, 85))
    return EARTH_METRES * np.column_stack([across, np.arcsinh(np.tan(up))])


def _round_down(length: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(length))
    return float(max(step * power for step in (1, 2, 5) if step * power <= length))


def _fetch(source: Any, top_left: np.ndarray, size: np.ndarray) -> tuple[str, Any]:
    import contextily

    world = np.pi * EARTH_METRES
    (west, north), (east, south) = np.clip([top_left, top_left + size * (1, -1)], -world, world)
    zoom = np.log2(TILES_ACROSS * 2 * world / size[0]).round()
    zoom = int(zoom.clip(source.get("min_zoom", 0), source.get("max_zoom", 18)))
    pixels, extent = contextily.bounds2img(
        west,
        south,
        east,
        north,
        zoom,
        source,
        headers={"user-agent": "featsieve"},
        max_retries=0,
        use_cache=False,
        timeout=TILE_SECONDS,
    )
    imsave(picture := io.BytesIO(), pixels, format="jpeg")
    return f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}", extent
