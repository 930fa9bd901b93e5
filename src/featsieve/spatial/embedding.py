"""Records as one image per time step."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray

from featsieve.data.output import PathLike
from featsieve.data.partitions import is_partitioned
from featsieve.spatial.images import MAX_CELLS, described, labelled, lay_out, mean_angle
from featsieve.spatial.layout import Layout, RoleNames
from featsieve.spatial.partitioned import Reader, embed_parts
from featsieve.spatial.records import as_frame, read_records

logger = logging.getLogger("featsieve")


def embed(
    records: Any,
    *,
    bits: int | None = None,
    step: Any = None,
    angles: Sequence[str] = (),
    columns: RoleNames | None = None,
    time_zone: str | None = None,
    store: PathLike | None = None,
) -> xarray.DataArray:
    """Turn located, timed records into images whose pixels are geohash cells.

    Parameters
    ----------
    records : frame, GeoDataFrame in any CRS, xarray.Dataset or Dask dataframe
        `time`; `latitude` and `longitude`, or `geometry` (WKT or shapely); an optional `weight`;
        and columns of numbers. A line counts in each cell by its length there, and a polygon by
        its area.
    bits : int, optional
        The geohash depth; 25 is five characters. By default the coarsest that separates the
        places nearly as well as a grid of 512 cells can. It is logged, and kept in `attrs["bits"]`.
    step : str or timedelta, optional
        Round times up to this step, such as "1h". By default each distinct time is an image.
    angles : names
        Columns of directions in degrees, beyond those whose names say so.
    columns : dict, optional
        Other names for the roles, as in `{"time": "measured_at"}`. A role may list several: the
        first that a table has is used, and a date is joined with a time of day.
    time_zone : str, optional
        The zone of times that have none, such as "Europe/Paris". Others are converted to it.
    store : path, optional
        Write the images to this new zarr folder, and return them unread. For those that are larger
        than memory; it needs the `dask` extra.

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
    layout = Layout(columns or {}, step, angles, time_zone)
    if is_partitioned(records) or store is not None:
        images, notes = embed_parts(records, Reader(layout, "records"), bits, store)
    else:
        images, notes = _embed_at_once(as_frame(records, "records"), layout, bits)
    for note in notes:
        logger.warning(note)
    if bits is None:
        logger.warning("Chose a depth of %d bits: %d x %d cells.", images.bits, *images.shape[1:3])
    return images


def _embed_at_once(
    frame: pd.DataFrame, layout: Layout, bits: int | None
) -> tuple[xarray.DataArray, tuple[str, ...]]:
    layout.check(frame)
    found = read_records(frame, layout, "records")
    grid, footprint = lay_out(found, bits, len(found.times) * len(found.values), MAX_CELLS)
    images = np.full((len(found.times), grid.n_cells, len(found.values)), np.nan)
    occupied = grid.cell(footprint.rows, footprint.columns)
    for channel, (name, values) in enumerate(found.values.items()):
        if name in found.angles:
            waves = (found.means(wave(np.radians(values)), footprint) for wave in (np.sin, np.cos))
            images[:, occupied, channel] = mean_angle(*waves)
        else:
            images[:, occupied, channel] = found.means(values, footprint)
    result = labelled(
        images.reshape(len(images), *grid.shape, -1), grid, found.times, list(found.values)
    )
    return described(result, found.angles, found.when.are_days), found.notes
