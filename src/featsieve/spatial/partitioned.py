"""Embedding records a part at a time, into memory or into zarr."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from featsieve.data.folds import thinned
from featsieve.data.output import PathLike, replacing
from featsieve.data.partitions import map_parts
from featsieve.spatial.geohash import Depth, Grid, suitable_depth
from featsieve.spatial.images import MAX_CELLS, MAX_VALUES, check_size, labelled, mean_angle
from featsieve.spatial.records import Layout, Records, as_frame, read_records

CORNERS_PER_PART = 20_000
VALUES_PER_CHUNK = 2_000_000


@dataclass(frozen=True)
class Reader:
    """`prepare` may filter or derive values, from a part's records and its frame."""

    layout: Layout
    where: str
    prepare: Callable[[Records, pd.DataFrame], Records] | None = None

    def __call__(self, part: Any) -> Records:
        frame = as_frame(part, self.where)
        records = read_records(frame, self.layout, self.where)
        return self.prepare(records, frame) if self.prepare else records


def embed_parts(
    table: Any, read: Reader, bits: int | None, store: PathLike | None = None
) -> xarray.DataArray:
    depth = Depth(bits) if bits is not None else _depth_for(table, read)
    if not (surveys := list(map_parts(partial(_survey, read, depth), table))):
        raise ValueError(f"{read.where} has no rows.")
    times = surveys[0].times.append([one.times for one in surveys[1:]]).unique().sort_values()
    names = [name for name in surveys[0].names if all(name in one.names for one in surveys)]
    angles = sorted(set(names) & {name for one in surveys for name in one.angles})
    rows, columns = np.divmod(
        np.unique(np.concatenate([one.keys for one in surveys])), depth.n_columns
    )
    grid = Grid.around(depth, rows, columns)
    room = MAX_CELLS if store else min(MAX_CELLS, MAX_VALUES // (3 * len(times) * len(names)))
    check_size(grid, room, len(times), lambda: depth.centres(rows, columns))
    shape = (len(times), *grid.shape, len(names))
    step = max(1, VALUES_PER_CHUNK // (grid.n_cells * len(names)))

    with ExitStack() as stack:
        # Along the last axis: the weight, the weighted sum and, for angles, that of the sine.
        totals: Any = (
            np.zeros((*shape, 3))
            if store is None
            else _on_disk(stack, Path(store), (*shape, 3), step)
        )
        for own_times, rows, columns, sums in map_parts(
            partial(_sums, read, depth, names, angles), table
        ):
            at = times.get_indexer(own_times)
            (up, across) = np.divmod(grid.cell(rows, columns), grid.shape[1])
            for start in np.unique(at // step) * step:
                inside = (at >= start) & (at < start + step)
                block = totals[start : start + step]
                block[at[inside, None] - start, up, across] += sums[inside]
                totals[start : start + step] = block
        is_angle = np.isin(names, angles)
        if store is None:
            images = labelled(_means(totals, is_angle), grid, times, names)
        else:
            import dask.array

            lazy = dask.array.from_zarr(totals).map_blocks(
                _means, is_angle, drop_axis=4, dtype=float
            )
            with replacing(store) as scratch:
                dataset = labelled(lazy, grid, times, names).to_dataset(name="images")
                dataset.to_zarr(scratch, zarr_format=2, compute=False).compute(scheduler="threads")
            images = xarray.open_zarr(store)["images"]
    return images.assign_attrs(angles=angles) if angles else images


def _on_disk(stack: ExitStack, store: Path, shape: tuple[int, ...], step: int) -> Any:
    if store.exists():
        raise ValueError(f"{store} exists already. Choose another store, or remove it.")
    try:
        import zarr
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('store needs the `dask` extra: pip install ".[dask]".') from error
    store.parent.mkdir(parents=True, exist_ok=True)
    folder = stack.enter_context(
        tempfile.TemporaryDirectory(dir=store.parent, prefix=".featsieve-")
    )
    return zarr.zeros(shape, chunks=(step, *shape[1:]), store=folder, dtype=float)


def _means(totals: np.ndarray, is_angle: np.ndarray) -> np.ndarray:
    means = totals[..., 1] / np.where(totals[..., 0] > 0, totals[..., 0], np.nan)
    sines = totals[..., is_angle, 2] / np.where(
        totals[..., is_angle, 0] > 0, totals[..., is_angle, 0], np.nan
    )
    means[..., is_angle] = mean_angle(sines, means[..., is_angle])
    return means


def _depth_for(table: Any, read: Reader) -> Depth:
    def corners(part: Any) -> np.ndarray:
        latitude, longitude = read(part).places.corners()
        return thinned(longitude + 1j * latitude, CORNERS_PER_PART)

    distinct = pd.unique(np.concatenate([np.empty(0, complex), *map_parts(corners, table)]))
    return suitable_depth(distinct.imag, distinct.real)


@dataclass(frozen=True, eq=False)
class _Survey:
    times: pd.Index
    keys: np.ndarray
    names: list[str]
    angles: frozenset[str]


def _survey(read: Reader, depth: Depth, part: Any) -> _Survey:
    records = read(part)
    footprint = records.places.footprint(depth)
    keys = footprint.rows * depth.n_columns + footprint.columns
    return _Survey(records.times, keys, list(records.values), records.angles)


def _sums(
    read: Reader, depth: Depth, names: list[str], angles: list[str], part: Any
) -> tuple[Any, ...]:
    records = read(part)
    footprint = records.places.footprint(depth)
    sums = np.zeros((len(records.times), len(footprint.rows), len(names), 3))
    for channel, name in enumerate(names):
        values = records.values[name]
        if name in angles:
            sums[..., channel, 2] = records.sums(np.sin(np.radians(values)), footprint)[0]
            values = np.cos(np.radians(values))
        sums[..., channel, 1], sums[..., channel, 0] = records.sums(values, footprint)
    return records.times, footprint.rows, footprint.columns, sums
