"""Feature and target records as aligned, scaled images, split into blocks of time."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.folds import N_TIME_BLOCKS, periods
from featsieve.data.names import counted, find_column, find_columns, listed
from featsieve.spatial.geohash import Grid
from featsieve.spatial.images import lay_out
from featsieve.spatial.records import Records, as_period
from featsieve.spatial.study.alignment import Stations, as_numbers, check_times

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
    is_indicator: bool
    centre: float
    spread: float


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
    notes: tuple[str, ...]

    @property
    def blocks(self) -> np.ndarray:
        """Short stretches of time, on each side of the split, for intervals to resample."""
        blocks = np.zeros(len(self.times), dtype=int)
        for rows in (self.training, self.held_out):
            blocks[rows] = periods(rows, N_TIME_BLOCKS)
        return blocks


def target_values(
    target: Records,
    frame: pd.DataFrame,
    column: str | None,
    reference: str | None,
    only: Mapping[str, Any],
) -> Records:
    """The one column to predict, over its reference, in the rows that pass `only`."""
    names = list(target.values)
    divisor = None if reference is None else names[find_column(reference, names, "the reference")]
    filters = [frame.columns[find_column(name, list(frame.columns), "a filter")] for name in only]
    choices = [name for name in names if name != divisor and name not in filters]
    if column is None and len(choices) != 1:
        raise ValueError(
            f"The target's table has {counted(len(choices), 'value column')}: {listed(choices)}. "
            "Choose one with --target (in Python, target_column=)."
        )
    name = choices[0] if column is None else names[find_column(column, names, "the target")]
    values = target.values[name]
    if divisor is not None:
        values = values / np.where(target.values[divisor] > 0, target.values[divisor], np.nan)
        name = f"{name} / {divisor}"
    for by, allowed in zip(filters, only.values(), strict=True):
        wanted = pd.Series(list(allowed) if pd.api.types.is_list_like(allowed) else [allowed])
        if by in target.values:
            passes = np.isin(target.values[by], pd.to_numeric(wanted, errors="coerce"))
        else:
            passes = frame[by].astype(str).isin(wanted.astype(str)).to_numpy()
        values = np.where(passes, values, np.nan)
    return target.with_values({name: values})


def make_scene(
    features: Records,
    target: Records,
    bits: int | None,
    history: int,
    changes: Sequence[tuple[str, Any]],
    ignore: Sequence[str] = (),
) -> Scene:
    check_times(features.times, target.times)
    n_images = WORKING_COPIES * len(target.times)
    grid, footprint = lay_out(target, bits, n_images, MAX_CELLS)
    ((name, values),) = target.values.items()
    if np.isnan(values).all():
        raise ValueError(f"The target `{name}` has no values, or none in the rows that are kept.")
    outcome = np.full((len(target.times), grid.n_cells), np.nan)
    outcome[:, grid.cell(footprint.rows, footprint.columns)] = target.means(values, footprint)

    stations = Stations(features, grid)
    times = as_numbers(target.times)
    any_reading = reduce(np.logical_or, (~np.isnan(v) for v in features.values.values()))
    is_covered = ~np.isnan(stations.readings(np.where(any_reading, 0, np.nan), times)).all(axis=1)
    usable = np.flatnonzero(is_covered & ~np.isnan(outcome).all(axis=1))
    if len(usable) < FEWEST_TIMES:
        spans = [f"{t[0]} to {t[-1]}" for t in (features.times, target.times)]
        raise ValueError(
            f"{'Too little' if len(usable) else 'No'} overlap in time: "
            f"{counted(len(usable), 'time')} with both features ({spans[0]}) and `{name}` "
            f"({spans[1]}), where {FEWEST_TIMES} are needed."
        )
    if not (isinstance(history, int | np.integer) and 0 <= history <= len(usable) // N_STRETCHES):
        raise ValueError(
            f"history is {history!r}, but must be from 0 to {len(usable) // N_STRETCHES} here."
        )
    step = np.quantile(np.diff(times), 0.5, method="lower")
    moments, lags = np.unique(
        times[usable, None] - step * np.arange(history + 1), return_inverse=True
    )
    lags = lags.reshape(len(usable), -1)
    is_held = np.isin(periods(usable, N_STRETCHES), HELD_OUT)
    if np.nanstd(outcome[usable[~is_held]]) == 0:
        raise ValueError(f"The target `{name}` is constant. There is nothing to predict.")

    names, channels = [], []
    # On disk, and mapped: images larger than memory are read as training asks for them.
    with tempfile.TemporaryFile() as file:
        for feature, readings in _readings(features, stations, moments, changes, ignore):
            names.append(feature)
            training = lags[~is_held, 0]
            is_angle = feature in features.angles
            for channel, layer in _channels(feature, readings, stations, training, is_angle):
                channels.append(channel)
                file.write(layer.tobytes())
        if not channels:
            raise ValueError(
                "No feature changes during the training times, so there is nothing to rank."
            )
        file.flush()
        shape = (len(channels), len(moments), grid.n_cells)
        images = np.asarray(np.memmap(file, np.float32, "r+", shape=shape)).swapaxes(0, 1)
    n_left_out = len(times) - len(usable)
    notes = [f"Left out {counted(n_left_out, 'time')} with no target or no recent reading."] * bool(
        n_left_out
    )
    if idle := [
        n for n in dict.fromkeys(names) if n not in {channel.feature for channel in channels}
    ]:
        notes.append(f"Constant or empty, with importance 0: {listed(idle)}.")
    return Scene(
        grid=grid,
        times=target.times[usable],
        target=outcome[usable],
        images=images,
        lags=lags,
        channels=tuple(channels),
        features=tuple(dict.fromkeys(names)),
        training=np.flatnonzero(~is_held),
        held_out=np.flatnonzero(is_held),
        notes=(*features.notes, *target.notes, *notes),
    )


def _readings(
    features: Records,
    stations: Stations,
    moments: np.ndarray,
    changes: Sequence[tuple[str, Any]],
    ignore: Sequence[str],
) -> Iterator[tuple[str, np.ndarray]]:
    """Each feature at the stations. A direction comes twice, as its sine and its cosine."""
    names = list(features.values)
    skipped = {names[column] for column in find_columns(ignore, names, "a feature to ignore")}
    for name in (name for name in names if name not in skipped):
        values = features.values[name]
        angle = np.radians(values) if name in features.angles else None
        for component in (values,) if angle is None else (np.sin(angle), np.cos(angle)):
            yield name, stations.readings(component, moments)
    for wanted, length in changes:
        name = names[find_column(wanted, names, "a feature to take the change of")]
        period = as_period(length, features.times)
        earlier = moments - (
            period / pd.Timedelta(microseconds=1) if isinstance(period, pd.Timedelta) else period
        )
        now, before = (stations.readings(features.values[name], at) for at in (moments, earlier))
        yield (
            f"{name} change {length}",
            (now - before + 180) % 360 - 180 if name in features.angles else now - before,
        )


def _channels(
    feature: str, readings: np.ndarray, stations: Stations, training: np.ndarray, is_angle: bool
) -> Iterator[tuple[Channel, np.ndarray]]:
    """A clipped z-score and, for a mostly-zero feature such as rain, whether it is zero."""
    known = readings[training][~np.isnan(readings[training])]
    if not len(known) or not np.ptp(known):
        return
    has_indicator = not is_angle and (known == 0).mean() > MOSTLY_ZERO and len(np.unique(known)) > 2
    for is_indicator in (False, True)[: 1 + has_indicator]:
        images = stations.images(np.sign(np.abs(readings)) if is_indicator else readings)
        centre = np.nanmean(images[training])
        spread = np.nanstd(images[training])
        if spread > 0:
            scores = np.nan_to_num((images - centre) / spread).clip(-CLIP, CLIP)
            yield (
                Channel(feature, is_indicator, float(centre), float(spread)),
                scores.astype(np.float32),
            )
