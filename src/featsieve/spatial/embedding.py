"""Records as one image per time step."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray

from featsieve.spatial.geohash import Depth, Grid, grid_of, suitable_depth
from featsieve.spatial.places import Footprint, Points
from featsieve.spatial.records import Layout, Records, as_frame, check_named_columns, read_records

MAX_VALUES = 500_000_000
MAX_CELLS = 20_000_000
logger = logging.getLogger("featsieve")


def embed(
    records: Any,
    *,
    bits: int | None = None,
    step: Any = None,
    angles: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> xarray.DataArray:
    """Turn located, timed records into images whose pixels are geohash cells.

    Parameters
    ----------
    records : frame
        `time`; `latitude` and `longitude`, or `geometry` (WKT or shapely points and lines); an
        optional `weight`; and columns of numbers. A line counts in each cell that it crosses, by
        its length there.
    bits : int, optional
        The geohash depth; 25 is five characters. By default the coarsest that separates the
        places nearly as well as a grid of 512 cells can. It is logged, and kept in `attrs["bits"]`.
    step : str or timedelta, optional
        Round times up to this step, such as "1h". By default each distinct time is an image.
    angles : names
        Columns of directions in degrees, beyond those whose names say so.
    columns : dict, optional
        Other names for the roles, as in `{"time": "measured_at"}`.

    Returns
    -------
    xarray.DataArray, (time, latitude, longitude, feature)
        Raw weighted means at cell centres, with NaN in empty cells, and each cell's `geohash`.
        Times with a zone are in UTC. Across the date line, longitudes count on past 180.

    Examples
    --------
    >>> import featsieve as fs, pandas as pd
    >>> records = pd.DataFrame(
    ...     {"time": "2024-05-01", "latitude": 48.858, "longitude": 2.294, "speed": [30, 50]}
    ... )
    >>> images = fs.spatial.embed(records, bits=25)
    >>> images.item(), images.geohash.item()
    (40.0, 'u09tu')
    """
    layout, frame = Layout(columns or {}, step, angles), as_frame(records, "records")
    check_named_columns(layout, frame)
    found = read_records(frame, layout, "records")
    grid, footprint = lay_out(found, bits, len(found.times) * len(found.values), MAX_CELLS)
    images = np.full((len(found.times), grid.n_cells, len(found.values)), np.nan)
    occupied = grid.cell(footprint.rows, footprint.columns)
    for channel, (name, values) in enumerate(found.values.items()):
        if name in found.angles:
            east, north = (
                found.means(wave(np.radians(values)), footprint) for wave in (np.sin, np.cos)
            )
            images[:, occupied, channel] = np.degrees(np.arctan2(east, north)).round(10) % 360
        else:
            images[:, occupied, channel] = found.means(values, footprint)
    for note in found.notes:
        logger.warning(note)
    if bits is None:
        logger.warning("Chose a depth of %d bits: %d x %d cells.", grid.depth.bits, *grid.shape)
    zone = getattr(found.times, "tz", None)
    latitude, longitude = grid.depth.centres(grid.rows, grid.columns)
    return xarray.DataArray(
        images.reshape(len(images), *grid.shape, -1),
        dims=("time", "latitude", "longitude", "feature"),
        coords={
            "time": (found.times.tz_convert(None) if zone else found.times).to_numpy(),
            "latitude": latitude,
            "longitude": longitude,
            "feature": list(found.values),
            "geohash": (
                ("latitude", "longitude"),
                grid.depth.geohash(grid.rows[:, None], grid.columns),
            ),
        },
        attrs={"bits": int(grid.depth.bits), **({"time_zone": str(zone)} if zone else {})},
    )


def lay_out(
    records: Records, bits: int | None, n_images: int, most_cells: int
) -> tuple[Grid, Footprint]:
    """The grid and the records' cells. One that is too large is refused before any work."""
    places = records.places
    depth = suitable_depth(*places.corners()) if bits is None else Depth(bits)
    # Cutting lines at the edges of too many cells could itself fill the memory; points cannot.
    footprint = places.footprint(depth) if isinstance(places, Points) else None
    grid = (
        Grid.around(depth, footprint.rows, footprint.columns)
        if footprint
        else grid_of(depth, *places.corners())
    )
    if grid.n_cells > (room := min(most_cells, MAX_VALUES // n_images)):
        corners = places.corners()
        fitting = (
            b for b in range(depth.bits, 0, -1) if grid_of(Depth(b), *corners).n_cells <= room
        )
        raise ValueError(
            f"The grid is too large for memory: {depth.bits} bits give {grid.shape[0]:,} x "
            f"{grid.shape[1]:,} cells, where {room:,} fit with {len(records.times):,} times. Use "
            f"bits={next(fitting, 1)} or fewer, or a longer step."
        )
    footprint = footprint or places.footprint(depth)
    return Grid.around(depth, footprint.rows, footprint.columns), footprint
