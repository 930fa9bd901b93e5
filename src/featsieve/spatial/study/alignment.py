"""Readings brought to the target's cells and times, never from later than those times."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from featsieve.spatial.geohash import EARTH_KM, Grid
from featsieve.spatial.records import Records
from featsieve.spatial.times import DAY, are_days

NEIGHBOURS = 12
STALE_AFTER = 3  # Usual gaps between readings.
FAR_KM = 500


def check_times(features: pd.Index, target: pd.Index) -> None:
    if (features.dtype.kind == "M") != (target.dtype.kind == "M"):
        raise ValueError(
            "One table's times are dates and the other's are numbers. Use one kind; to join a date "
            "and a time of day, name both, as in --column time=Date --column time=Hour."
        )
    zones = [getattr(times, "tz", None) for times in (features, target)]
    if (zones[0] is None) != (zones[1] is None):
        zoned, plain = ("features", "target") if zones[0] else ("target", "features")
        raise ValueError(
            f"The times in {zoned} have a time zone, and those in {plain} do not, so they cannot "
            f"be matched. Name the zone that those in {plain} were recorded in, as in --time-zone "
            "Europe/Paris (in Python, time_zone=). Gridded weather is nearly always in UTC."
        )


def as_numbers(times: pd.Index) -> np.ndarray:
    """Dates as microseconds, which a float holds exactly."""
    return (times.as_unit("us").asi8 if times.dtype.kind == "M" else times.to_numpy()).astype(float)


def by_day(features: Records, target: Records) -> Records:
    """A value that is dated by its day is for all of that day, so it gets the day's means."""
    if not target.when.are_days or are_days(features.times):
        return features
    note = "The target is dated by day, so each feature is its mean over that day."
    if len(target.times) > 1 and target.times.diff().median() > 2 * DAY:
        note += " If a value is a total for longer, average the features over that time first."
    return replace(features, when=features.when.by_day(target.times.tz)).noting(note)


class Stations:
    """The features' occupied cells, which may lie outside the target's grid."""

    def __init__(self, features: Records, grid: Grid) -> None:
        self._features = features
        self._times = as_numbers(features.times)
        self._footprint = footprint = features.places.footprint(grid.depth)
        self._cell = grid.cell(footprint.rows, footprint.columns)
        stations = _on_sphere(*grid.depth.centres(footprint.rows, footprint.columns))
        rows, columns = np.meshgrid(grid.rows, grid.columns, indexing="ij")
        wanted = _on_sphere(*grid.depth.centres(rows.ravel(), columns.ravel()))
        self._places, self._wanted = stations, wanted
        distance, nearest = KDTree(stations).query(
            wanted, range(1, min(NEIGHBOURS, len(stations)) + 1)
        )
        if (km := EARTH_KM * distance.min()) > FAR_KM + 2 * grid.depth.height_km:
            raise ValueError(
                f"The nearest feature record is about {km:,.0f} km from the target's area. "
                "Latitude may be swapped with longitude in one of the tables."
            )
        closeness = 1 / np.square(distance / np.radians(grid.depth.height) + 1e-3)
        at = (nearest.ravel(), np.repeat(np.arange(len(wanted)), nearest.shape[1]))
        self._spread = sparse.csc_array((closeness.ravel(), at), (len(stations), len(wanted)))

    def __len__(self) -> int:
        return len(self._cell)

    def readings(
        self, values: np.ndarray, times: np.ndarray, stale_after: float = STALE_AFTER
    ) -> np.ndarray:
        """(times, stations): the latest mean at or before each time, unless it is stale."""
        return self.aged_readings(values, times, stale_after)[0]

    def aged_readings(
        self, values: np.ndarray, times: np.ndarray, stale_after: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Also how many readings have been missed since each."""
        means = self._features.means(values, self._footprint)
        present = ~np.isnan(means)
        if present.all():  # Then one station's times are those of all.
            present = present[:, :1]
        latest = np.maximum.accumulate(
            np.where(present, np.arange(len(means))[:, None], -1), axis=0
        )
        renewed = present[1:] & (latest[:-1] >= 0)
        gaps = (self._times[1:, None] - self._times[latest[:-1]])[renewed]
        now = np.searchsorted(self._times, times, side="right") - 1
        latest = np.where(now[:, None] >= 0, latest[now], -1)
        age = times[:, None] - self._times[latest]
        usual = np.median(gaps) if len(gaps) else np.inf
        is_fresh = (latest >= 0) & (age < stale_after * usual)
        missed = np.where(is_fresh, age / usual, 0).astype(np.int8)
        found = np.where(is_fresh, np.take_along_axis(means, latest, axis=0), np.nan)
        return found, np.broadcast_to(missed, found.shape)

    def nearest(self, readings: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """At pairs of a time and a cell: the cell's own reading, or else that of the nearest
        station that often reports. Nothing is interpolated."""
        counts = (~np.isnan(readings)).sum(axis=0)
        regular = np.flatnonzero(counts >= counts.max() / 2)
        nearby = regular[KDTree(self._places[regular]).query(self._wanted)[1]]
        own, inside = nearby.copy(), self._cell >= 0
        own[self._cell[inside]] = np.flatnonzero(inside)
        found = readings[rows, own[cells]]
        return np.where(np.isnan(found), readings[rows, nearby[cells]], found)

    def images(self, readings: np.ndarray) -> np.ndarray:
        """(times, cells). A cell without a reading takes its neighbours', by inverse distance."""
        station, inside = np.full(self._spread.shape[1], -1), self._cell >= 0
        station[self._cell[inside]] = np.flatnonzero(inside)
        images = np.where(station >= 0, readings.take(station, axis=1), np.nan)
        if not len(gaps := np.flatnonzero(np.isnan(images).any(axis=0))):
            return images
        present, spread = ~np.isnan(readings), self._spread[:, gaps]
        totals = present @ spread
        nearby = np.nan_to_num(readings) @ spread / np.where(totals > 0, totals, np.nan)
        images[:, gaps] = np.where(np.isnan(images[:, gaps]), nearby, images[:, gaps])
        return images


def _on_sphere(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    up = np.radians(latitude)
    around = np.radians(longitude)
    return np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
