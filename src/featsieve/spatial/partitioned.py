"""Embedding records a part at a time, into memory or into zarr."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray

from featsieve.data.output import PathLike, replacing
from featsieve.data.partitions import map_parts
from featsieve.data.rows import subsample
from featsieve.spatial.geohash import Depth, Grid, suitable_depth
from featsieve.spatial.images import (
    MAX_CELLS,
    MAX_VALUES,
    check_size,
    described,
    labelled,
    mean_angle,
)
from featsieve.spatial.layout import Layout
from featsieve.spatial.records import Records, as_frame, read_records
from featsieve.spatial.times import as_period, wall_clock

CORNERS_PER_PART = 20_000
VALUES_PER_CHUNK = 2_000_000
# The totals of each cell. For an angle, the sum is of cosines.
WEIGHT, SUM, SINES, N_TOTALS = range(4)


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
) -> tuple[xarray.DataArray, tuple[str, ...]]:
    """With notes. One pass finds the times and cells, and a second adds up each part's sums."""
    read = _with_first_day(table, read)
    depth = Depth(bits) if bits is not None else _depth_for(table, read)
    if not (surveys := list(map_parts(partial(_survey, read, depth), table))):
        raise ValueError(f"{read.where} has no rows.")
    whole = _Survey.joined(surveys)
    times, names, angles = whole.times, whole.names, sorted(whole.angles)
    rows, columns = np.divmod(whole.keys, depth.n_columns)
    grid = Grid.around(depth, rows, columns)
    room = (
        MAX_CELLS if store else min(MAX_CELLS, MAX_VALUES // (N_TOTALS * len(times) * len(names)))
    )
    check_size(grid, room, len(times), lambda: depth.centres(rows, columns))
    shape = (len(times), *grid.shape, len(names), N_TOTALS)
    step = max(1, VALUES_PER_CHUNK // (grid.n_cells * len(names)))
    is_angle = np.isin(names, angles)
    with ExitStack() as stack:
        totals = np.zeros(shape) if store is None else _on_disk(stack, Path(store), shape, step)
        for part in map_parts(partial(_sums, read, depth, names, angles), table):
            part.add_to(totals, times, grid, step)
        if store is None:
            means = _means(totals, is_angle)
        else:
            import dask.array

            means = dask.array.from_zarr(totals).map_blocks(
                _means, is_angle, drop_axis=4, dtype=float
            )
        images = described(labelled(means, grid, times, names), whole.angles, whole.are_days)
        return images if store is None else _stored(images, store), whole.notes


def _with_first_day(table: Any, read: Reader) -> Reader:
    """A step that does not divide the day counts from the first day, which one part cannot know."""
    if read.layout.step is None:
        return read
    unrounded = Reader(replace(read.layout, step=None), read.where)
    firsts = map_parts(lambda part: unrounded(part).times[:1], table)
    if (first := next(firsts, None)) is None or first.dtype.kind != "M":
        return read
    if not pd.Timedelta("1h") % as_period(read.layout.step, first):  # Also across clock changes.
        return read
    earliest = min(wall_clock(one)[0] for one in (first, *firsts))
    return replace(read, layout=replace(read.layout, first_day=earliest))


def _stored(images: xarray.DataArray, store: PathLike) -> xarray.DataArray:
    with replacing(store) as scratch:
        writing = images.to_dataset(name="images").to_zarr(scratch, zarr_format=2, compute=False)
        writing.compute(scheduler="threads")
    return xarray.open_zarr(store)["images"]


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
    weights = np.where(totals[..., WEIGHT] > 0, totals[..., WEIGHT], np.nan)
    means = totals[..., SUM] / weights
    sines = totals[..., is_angle, SINES] / weights[..., is_angle]
    means[..., is_angle] = mean_angle(sines, means[..., is_angle])
    return means


def _depth_for(table: Any, read: Reader) -> Depth:
    def corners(part: Any) -> np.ndarray:
        latitude, longitude = read(part).places.corners()
        return subsample(longitude + 1j * latitude, CORNERS_PER_PART)

    distinct = pd.unique(np.concatenate([np.empty(0, complex), *map_parts(corners, table)]))
    return suitable_depth(distinct.imag, distinct.real)


@dataclass(frozen=True, eq=False)
class _Survey:
    times: pd.Index
    keys: np.ndarray
    names: list[str]
    angles: frozenset[str]
    are_days: bool
    notes: tuple[str, ...]

    @classmethod
    def joined(cls, parts: list[_Survey]) -> _Survey:
        names = [name for name in parts[0].names if all(name in one.names for one in parts)]
        return cls(
            times=parts[0].times.append([one.times for one in parts[1:]]).unique().sort_values(),
            keys=np.unique(np.concatenate([one.keys for one in parts])),
            names=names,
            angles=frozenset(name for one in parts for name in one.angles if name in names),
            are_days=all(one.are_days for one in parts),
            notes=tuple(dict.fromkeys(note for one in parts for note in one.notes)),
        )


def _survey(read: Reader, depth: Depth, part: Any) -> _Survey:
    records = read(part)
    footprint = records.places.footprint(depth)
    keys = footprint.rows * depth.n_columns + footprint.columns
    return _Survey(
        records.times,
        keys,
        list(records.values),
        records.angles,
        records.when.are_days,
        records.notes,
    )


@dataclass(frozen=True, eq=False)
class _Sums:
    times: pd.Index
    rows: np.ndarray
    columns: np.ndarray
    totals: np.ndarray  # (times, occupied cells, features, N_TOTALS)

    def add_to(self, totals: Any, times: pd.Index, grid: Grid, step: int) -> None:
        """A chunk of `step` times at once, since `totals` may be on disk."""
        at = times.get_indexer(self.times)
        up, across = np.divmod(grid.cell(self.rows, self.columns), grid.shape[1])
        for start in np.unique(at // step) * step:
            inside = (at >= start) & (at < start + step)
            chunk = totals[start : start + step]
            chunk[at[inside, None] - start, up, across] += self.totals[inside]
            totals[start : start + step] = chunk


def _sums(read: Reader, depth: Depth, names: list[str], angles: list[str], part: Any) -> _Sums:
    records = read(part)
    footprint = records.places.footprint(depth)
    totals = np.zeros((len(records.times), len(footprint.rows), len(names), N_TOTALS))
    for channel, name in enumerate(names):
        values = records.values[name]
        if name in angles:
            totals[..., channel, SINES] = records.sums(np.sin(np.radians(values)), footprint)[0]
            values = np.cos(np.radians(values))
        totals[..., channel, SUM], totals[..., channel, WEIGHT] = records.sums(values, footprint)
    return _Sums(records.times, footprint.rows, footprint.columns, totals)
