"""The grid that records need, and images on it with their labels."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray

from featsieve.spatial.geohash import Depth, Grid, grid_of, suitable_depth
from featsieve.spatial.places import Footprint, Points
from featsieve.spatial.records import Records

MAX_VALUES = 500_000_000
MAX_CELLS = 20_000_000


def lay_out(
    records: Records, bits: int | None, n_images: int, most_cells: int
) -> tuple[Grid, Footprint]:
    """The grid and the records' cells. One that is too large is refused before any work."""
    places = records.places
    room = min(most_cells, MAX_VALUES // n_images)
    depth = suitable_depth(*places.corners()) if bits is None else Depth(bits)
    if not isinstance(places, Points):  # Cutting lines at too many edges could itself fill memory.
        check_size(grid_of(depth, *places.corners()), room, len(records.times), places.corners)
    footprint = places.footprint(depth)
    grid = Grid.around(depth, footprint.rows, footprint.columns)
    check_size(grid, room, len(records.times), places.corners)
    return grid, footprint


def check_size(
    grid: Grid, room: int, n_times: int, corners: Callable[[], tuple[np.ndarray, np.ndarray]]
) -> None:
    if grid.n_cells <= room:
        return
    places = corners()
    depths = range(grid.depth.bits, 0, -1)
    fitting = next((bits for bits in depths if grid_of(Depth(bits), *places).n_cells <= room), 1)
    raise ValueError(
        f"The grid is too large for memory: {grid.depth.bits} bits give {grid.shape[0]:,} x "
        f"{grid.shape[1]:,} cells, where {room:,} fit with {n_times:,} times. Use "
        f"bits={fitting} or fewer, or a longer step."
    )


def mean_angle(sine: np.ndarray, cosine: np.ndarray) -> np.ndarray:
    return np.degrees(np.arctan2(sine, cosine)).round(10) % 360


def labelled(images: Any, grid: Grid, times: pd.Index, names: Sequence[str]) -> xarray.DataArray:
    zone = getattr(times, "tz", None)
    latitude, longitude = grid.depth.centres(grid.rows, grid.columns)
    geohash = grid.depth.geohash(grid.rows[:, None], grid.columns)
    return xarray.DataArray(
        images,
        dims=("time", "latitude", "longitude", "feature"),
        coords={
            "time": (times.tz_convert(None) if zone else times).to_numpy(),
            "latitude": latitude,
            "longitude": longitude,
            "feature": list(names),
            "geohash": (("latitude", "longitude"), geohash),
        },
        attrs={"bits": int(grid.depth.bits), **({"time_zone": str(zone)} if zone else {})},
    )


def described(images: xarray.DataArray, angles: Collection[str], daily: bool) -> xarray.DataArray:
    """With what a study must know about the records that they were made from."""
    facts = {"angles": sorted(angles), "daily": int(daily)}
    return images.assign_attrs({name: fact for name, fact in facts.items() if fact})
