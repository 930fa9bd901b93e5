"""Features as the network's input: readings at the stations, and then scaled images."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featsieve.data.names import find_column
from featsieve.spatial.records import Records
from featsieve.spatial.study.alignment import STALE_AFTER, Stations
from featsieve.spatial.times import as_period

CLIP = 3
MOSTLY_ZERO = 0.5
PERSISTENT = 0.9  # The correlation of one reading with the next.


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


class Series(NamedTuple):
    feature: str
    readings: np.ndarray  # (moments, stations)
    is_angle: bool = False
    level: str | None = None
    missed: np.ndarray | None = None  # How many readings were due since each, and did not come.


def feature_images(
    readings: Iterator[Series],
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


def station_series(
    features: Records,
    stations: Stations,
    moments: np.ndarray,
    changes: Sequence[tuple[str, Any]],
    ignored: Collection[str],
    stale_after: float = STALE_AFTER,
) -> Iterator[Series]:
    """Each feature at the stations. A direction comes twice, as its sine and its cosine, and
    text once for each level, as its share."""
    names, readings = list(features.values), partial(stations.readings, stale_after=stale_after)
    for name in (name for name in names if name not in ignored):
        values = features.values[name]
        angle = np.radians(values) if name in features.angles else None
        for component in (values,) if angle is None else (np.sin(angle), np.cos(angle)):
            found, missed = stations.aged_readings(component, moments, stale_after)
            yield Series(name, found, angle is not None, missed=missed)
    for name in (name for name in features.kinds if name not in ignored):
        codes = features.kinds[name].values
        for code, level in enumerate(features.kinds[name].levels or ()):
            shares = np.where(np.isnan(codes), np.nan, codes == code)
            yield Series(name, readings(shares, moments), level=level)
    for wanted, length in changes:
        name = names[find_column(wanted, names, "a feature to take the change of")]
        period = as_period(length, features.times)
        if isinstance(period, pd.Timedelta):
            period /= pd.Timedelta(microseconds=1)
        now, before = (readings(features.values[name], moments - t) for t in (0, period))
        change = (now - before + 180) % 360 - 180 if name in features.angles else now - before
        yield Series(f"{name} change {length}", change)


def _channels(
    series: Series, stations: Stations, training: np.ndarray
) -> Iterator[tuple[Channel, np.ndarray]]:
    """A clipped z-score and, for a mostly-zero feature such as rain, whether it is zero."""
    feature, readings, is_angle, level, missed = series
    known = readings[training]
    known = known[~np.isnan(known)]
    if not len(known) or not np.ptp(known):
        return
    has_indicator = not is_angle and (known == 0).mean() > MOSTLY_ZERO and len(np.unique(known)) > 2
    for is_indicator in (False, True)[: 1 + has_indicator]:
        images = stations.images(
            _faded(np.sign(np.abs(readings)) if is_indicator else readings, missed, training)
        )
        trained = images[training]
        trained = trained[~np.isnan(trained)]
        centre, spread = trained.mean(), trained.std()
        if spread > 0:
            scores = np.nan_to_num((images - centre) / spread).clip(-CLIP, CLIP).astype(np.float32)
            limits = centre - CLIP * spread, centre + CLIP * spread
            low = _median(trained[trained < limits[0]], limits[0])
            high = _median(trained[trained > limits[1]], limits[1])
            scale = float(centre), float(spread), (low, high)
            yield Channel(feature, level, is_indicator, is_angle, *scale), scores


def _faded(readings: np.ndarray, missed: np.ndarray | None, training: np.ndarray) -> np.ndarray:
    """An old reading of a feature that changes fast says little, and so moves towards the mean."""
    if missed is None or not missed.any():
        return readings
    mean = np.nanmean(readings[training])
    centred = np.where(missed[training] > 0, np.nan, readings[training] - mean)
    if np.isnan(products := centred[1:] * centred[:-1]).all():
        return readings
    persistence = max(np.nanmean(products) / max(np.nanmean(np.square(centred)), 1e-300), 0)
    if persistence > PERSISTENT:
        return readings
    return np.where(missed > 0, mean + persistence**missed * (readings - mean), readings)


def _median(values: np.ndarray, default: float) -> float:
    return float(np.median(values) if len(values) else default)
