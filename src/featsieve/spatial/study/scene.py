"""Feature and target records as aligned, scaled images, split into blocks of time."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featsieve.data.folds import N_TIME_BLOCKS, periods
from featsieve.data.names import counted, find_column, listed
from featsieve.spatial.geohash import Grid
from featsieve.spatial.images import lay_out
from featsieve.spatial.records import Records
from featsieve.spatial.study.alignment import Stations, as_numbers, by_day, check_times
from featsieve.spatial.times import as_period

FEWEST_TIMES = 60
MAX_CELLS = 20_000
WORKING_COPIES = 8  # Of one channel; all channels together live on disk.
CLIP = 3
MOSTLY_ZERO = 0.5
N_STRETCHES = 20
HELD_OUT = (2, 6, 10, 14, 19)  # Spread over the seasons.


@dataclass(frozen=True)
class Channel:
    feature: str
    level: str | None
    is_indicator: bool
    is_angle: bool
    centre: float
    spread: float
    extremes: tuple[float, float]  # The typical values of those that are clipped, low and high.

    def in_units(self, scores: np.ndarray) -> np.ndarray:
        values = self.centre + self.spread * scores.astype(float)
        return values * (np.abs(values) > 1e-6 * self.spread)  # So that no rain is exactly 0 again.


@dataclass(frozen=True, eq=False)
class Scene:
    """A row is one of the target's times."""

    grid: Grid
    times: pd.Index
    target: np.ndarray  # (rows, cells), with NaN where there is none.
    images: np.ndarray  # (moments, channels, cells)
    lags: np.ndarray  # (rows, history + 1): the moment at each lag.
    channels: tuple[Channel, ...]
    features: tuple[str, ...]  # Also those that never change, and so have no channel.
    training: np.ndarray
    held_out: np.ndarray
    n_stations: int
    notes: tuple[str, ...]

    @property
    def blocks(self) -> np.ndarray:
        """Short stretches of time, on each side of the split, for intervals to resample."""
        blocks = np.zeros(len(self.times), dtype=int)
        for rows in (self.training, self.held_out):
            blocks[rows] = periods(rows, N_TIME_BLOCKS)
        return blocks


class _Series(NamedTuple):
    feature: str
    readings: np.ndarray  # (moments, stations)
    is_angle: bool = False
    level: str | None = None


def make_scene(
    features: Records,
    target: Records,
    bits: int | None,
    history: int,
    changes: Sequence[tuple[str, Any]],
    ignored: Collection[str] = (),
) -> Scene:
    check_times(features.times, target.times)
    features = by_day(features, target)
    grid, outcome = _target_images(target, bits)
    stations = Stations(features, grid)
    usable, left_out = _usable_times(features, stations, target, outcome)
    moments, lags = _moments(as_numbers(target.times), usable, history)
    is_held = np.isin(periods(usable, N_STRETCHES), HELD_OUT)
    if np.nanstd(outcome[usable[~is_held]]) == 0:
        raise ValueError(
            f"The target {listed(target.values)} is constant. There is nothing to predict."
        )
    readings = _readings(features, stations, moments, changes, ignored)
    names, channels, images = _feature_images(readings, stations, lags[~is_held, 0])
    idle = [name for name in names if name not in {channel.feature for channel in channels}]
    constant = [f"Constant or empty, with importance 0: {listed(idle)}."] if idle else []
    return Scene(
        grid=grid,
        times=target.times[usable],
        target=outcome[usable],
        images=images.reshape(len(channels), len(moments), -1).swapaxes(0, 1),
        lags=lags,
        channels=channels,
        features=names,
        training=np.flatnonzero(~is_held),
        held_out=np.flatnonzero(is_held),
        n_stations=len(stations),
        notes=(*left_out, *features.notes, *target.notes, *constant),
    )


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
    longest = len(usable) // N_STRETCHES
    if not (isinstance(history, int | np.integer) and 0 <= history <= longest):
        raise ValueError(f"history is {history!r}, but must be from 0 to {longest} here.")
    step = np.quantile(np.diff(times), 0.5, method="lower")
    needed = times[usable, None] - step * np.arange(history + 1)
    moments, lags = np.unique(needed, return_inverse=True)
    return moments, lags.reshape(needed.shape)


def _feature_images(
    readings: Iterator[_Series],
    stations: Stations,
    training: np.ndarray,
) -> tuple[tuple[str, ...], tuple[Channel, ...], np.ndarray]:
    """On disk, and mapped, so that images larger than memory are read as training asks for them."""
    names, channels = [], []
    with tempfile.TemporaryFile() as file:
        for series in readings:
            names.append(series.feature)
            for channel, layer in _channels(series, stations, training):
                channels.append(channel)
                file.write(layer.tobytes())
        if not channels:
            raise ValueError(
                "No feature changes during the training times, so there is nothing to rank."
            )
        file.flush()
        images = np.asarray(np.memmap(file, np.float32, "r+"))
    return tuple(dict.fromkeys(names)), tuple(channels), images


def _readings(
    features: Records,
    stations: Stations,
    moments: np.ndarray,
    changes: Sequence[tuple[str, Any]],
    ignored: Collection[str],
) -> Iterator[_Series]:
    """Each feature at the stations. A direction comes twice, as its sine and its cosine, and
    text once for each level, as its share."""
    names = list(features.values)
    for name in (name for name in names if name not in ignored):
        values = features.values[name]
        angle = np.radians(values) if name in features.angles else None
        for component in (values,) if angle is None else (np.sin(angle), np.cos(angle)):
            yield _Series(name, stations.readings(component, moments), angle is not None)
    for name in (name for name in features.kinds if name not in ignored):
        codes = features.kinds[name].values
        for code, level in enumerate(features.kinds[name].levels or ()):
            shares = np.where(np.isnan(codes), np.nan, codes == code)
            yield _Series(name, stations.readings(shares, moments), level=level)
    for wanted, length in changes:
        name = names[find_column(wanted, names, "a feature to take the change of")]
        period = as_period(length, features.times)
        if isinstance(period, pd.Timedelta):
            period /= pd.Timedelta(microseconds=1)
        now, before = (stations.readings(features.values[name], moments - t) for t in (0, period))
        change = (now - before + 180) % 360 - 180 if name in features.angles else now - before
        yield _Series(f"{name} change {length}", change)


def _channels(
    series: _Series, stations: Stations, training: np.ndarray
) -> Iterator[tuple[Channel, np.ndarray]]:
    """A clipped z-score and, for a mostly-zero feature such as rain, whether it is zero."""
    feature, readings, is_angle, level = series
    known = readings[training][~np.isnan(readings[training])]
    if not len(known) or not np.ptp(known):
        return
    has_indicator = not is_angle and (known == 0).mean() > MOSTLY_ZERO and len(np.unique(known)) > 2
    for is_indicator in (False, True)[: 1 + has_indicator]:
        images = stations.images(np.sign(np.abs(readings)) if is_indicator else readings)
        centre = np.nanmean(images[training])
        spread = np.nanstd(images[training])
        if spread > 0:
            scores = np.nan_to_num((images - centre) / spread).clip(-CLIP, CLIP).astype(np.float32)
            trained, limits = images[training], (centre - CLIP * spread, centre + CLIP * spread)
            low = _median(trained[trained < limits[0]], limits[0])
            high = _median(trained[trained > limits[1]], limits[1])
            scale = float(centre), float(spread), (low, high)
            yield Channel(feature, level, is_indicator, is_angle, *scale), scores


def _median(values: np.ndarray, default: float) -> float:
    return float(np.median(values) if len(values) else default)
