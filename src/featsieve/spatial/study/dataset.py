"""Feature and target records as aligned, scaled images, split into blocks of time."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.names import counted, listed
from featsieve.data.rows import N_TIME_BLOCKS, periods
from featsieve.importance.bottleneck.rebucketing import bucket_numbers
from featsieve.spatial.geohash import Grid
from featsieve.spatial.images import lay_out
from featsieve.spatial.records import Records
from featsieve.spatial.study.alignment import Stations, as_numbers, by_day, check_times
from featsieve.spatial.study.channels import Channel, Series, feature_images, station_series
from featsieve.spatial.study.variables import place_names

FEWEST_TIMES = 60
MAX_CELLS = 20_000
WORKING_COPIES = 8  # Of one channel; all channels together live on disk.
N_STRETCHES, N_FOLDS = 21, 3  # Each fold holds out every third stretch, and so every season.


@dataclass(frozen=True, eq=False)
class RasterDataset:
    """One fold. A row is one of the target's times."""

    grid: Grid
    times: pd.Index
    target: np.ndarray  # (rows, cells), with NaN where there is none.
    images: np.ndarray  # (moments, channels, cells)
    lags: np.ndarray  # (rows, history + 1): the moment at each lag.
    channels: tuple[Channel, ...]
    features: tuple[str, ...]  # Also those that never change, and so have no channel.
    training: np.ndarray
    held_out: np.ndarray

    @property
    def blocks(self) -> np.ndarray:
        """Short stretches of time, on each side of the split, for intervals to resample."""
        blocks = np.zeros(len(self.times), dtype=int)
        for rows in (self.training, self.held_out):
            blocks[rows] = periods(rows, N_TIME_BLOCKS)
        return blocks


@dataclass(frozen=True, eq=False)
class AlignedData:
    """The target's images, and the features at its times, before anything is learned."""

    grid: Grid
    times: pd.Index
    target: np.ndarray  # (rows, cells), with NaN where there is none.
    stations: Stations
    moments: np.ndarray
    lags: np.ndarray  # (rows, history + 1): the moment at each lag.
    series: Callable[..., Iterator[Series]]  # From moments.
    names: dict[int, str]  # Of the cells that have one.
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        features: Records,
        target: Records,
        bits: int | None,
        history: int,
        changes: Sequence[tuple[str, Any]],
        ignored: Collection[str] = (),
    ) -> AlignedData:
        check_times(features.times, target.times)
        features = by_day(features, target)
        grid, outcome = _target_images(target, bits)
        stations = Stations(features, grid)
        usable, left_out = _usable_times(features, stations, target, outcome)
        moments, lags = _moments(as_numbers(target.times), usable, history)
        if np.nanstd(outcome[usable]) == 0:
            raise ValueError(
                f"The target {listed(target.values)} is constant. There is nothing to predict."
            )
        return cls(
            grid=grid,
            times=target.times[usable],
            target=outcome[usable],
            stations=stations,
            moments=moments,
            lags=lags,
            series=partial(station_series, features, stations, changes=changes, ignored=ignored),
            names=place_names(target, grid),
            notes=tuple(dict.fromkeys([*left_out, *features.notes, *target.notes])),
        )

    def fold(self, k: int, buckets: Mapping[str, Sequence[float]] | None = None) -> RasterDataset:
        """Scaled on its own training times. A feature in `buckets` becomes its bucket's number."""
        is_held = periods(np.arange(len(self.times)), N_STRETCHES) % N_FOLDS == k
        series = (_bucketed(one, buckets or {}) for one in self.series(self.moments))
        names, channels, images = feature_images(series, self.stations, self.lags[~is_held, 0])
        return RasterDataset(
            grid=self.grid,
            times=self.times,
            target=self.target,
            images=images.reshape(len(channels), len(self.moments), -1).swapaxes(0, 1),
            lags=self.lags,
            channels=channels,
            features=names,
            training=np.flatnonzero(~is_held),
            held_out=np.flatnonzero(is_held),
        )


def _bucketed(series: Series, buckets: Mapping[str, Sequence[float]]) -> Series:
    if series.feature not in buckets:
        return series
    return series._replace(readings=bucket_numbers(series.readings, buckets[series.feature]))


def _target_images(target: Records, bits: int | None) -> tuple[Grid, np.ndarray]:
    grid, footprint = lay_out(target, bits, WORKING_COPIES * len(target.times), MAX_CELLS)
    ((name, values),) = target.values.items()
    if np.isnan(values).all():
        raise ValueError(f"The target `{name}` has no values, or none in the rows that are kept.")
    images = np.full((len(target.times), grid.n_cells), np.nan)
    images[:, grid.cell(footprint.rows, footprint.columns)] = target.means(values, footprint)
    return grid, images


def _usable_times(
    features: Records, stations: Stations, target: Records, outcome: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Those of the target's times that have a value and a recent reading; a note on the others."""
    if not features.values:
        raise ValueError(" ".join(["No features are left to rank.", *features.notes]))
    any_reading = reduce(np.logical_or, (~np.isnan(v) for v in features.values.values()))
    readings = stations.readings(np.where(any_reading, 0, np.nan), as_numbers(target.times))
    lacks = {
        "no recent reading of the features": np.isnan(readings).all(axis=1),
        "no target": np.isnan(outcome).all(axis=1),
    }
    usable = np.flatnonzero(~np.logical_or(*lacks.values()))
    if len(usable) < FEWEST_TIMES:
        raise ValueError(
            f"{'Too little' if len(usable) else 'No'} overlap in time: "
            f"{counted(len(usable), 'time')} with both features ({span(features.times)}) and "
            f"{listed(target.values)} ({span(target.times)}), where {FEWEST_TIMES} are needed."
        )
    notes = [
        f"Left out {lacking.sum():,} of {len(lacking):,} times with {cause}, "
        f"within {span(target.times[lacking])}."
        for cause, lacking in lacks.items()
        if lacking.any()
    ]
    return usable, notes


def span(times: pd.Index) -> str:
    ends = times[[0, -1]]
    return " to ".join(map(str, ends.date if times.dtype.kind == "M" else ends))


def _moments(times: np.ndarray, usable: np.ndarray, history: Any) -> tuple[np.ndarray, np.ndarray]:
    """The distinct moments that are needed, and (usable times, lags) of which is which."""
    longest = len(usable) // (N_STRETCHES - 1)
    if not (isinstance(history, int | np.integer) and 0 <= history <= longest):
        raise ValueError(f"history is {history!r}, but must be from 0 to {longest} here.")
    step = np.quantile(np.diff(times), 0.5, method="lower")
    needed = times[usable, None] - step * np.arange(history + 1)
    moments, lags = np.unique(needed, return_inverse=True)
    return moments, lags.reshape(needed.shape)
