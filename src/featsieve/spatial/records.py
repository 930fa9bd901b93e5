"""A long table of located, timed values."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray
from scipy import sparse

from featsieve.data.conversion import Column, as_pandas, type_column
from featsieve.data.names import find_columns, fold_name, listed, require_distinct
from featsieve.spatial.layout import PLACE, USUAL_NAMES, Layout
from featsieve.spatial.places import Footprint, Points, Shapes
from featsieve.spatial.times import TimeColumns, Times, read_times

DIRECTION = re.compile(
    r"(?i)direction|bearing|heading|azimuth|(^|[\W_])(wd|w?dir|winddir)($|[\W_])"
)


@dataclass(frozen=True, eq=False)
class Records:
    when: Times
    places: Points | Shapes
    weights: np.ndarray | None
    values: Mapping[str, np.ndarray]
    angles: frozenset[str]
    remarks: tuple[str, ...] = ()
    words: Mapping[str, Column] = field(default_factory=dict)  # Columns that cannot be averaged,
    kinds: Mapping[str, Column] = field(default_factory=dict)  # unless each level is counted.

    @property
    def notes(self) -> tuple[str, ...]:
        unused = f"Left out {listed(self.words)}, as only numbers can be averaged."
        return (*self.remarks, unused) if self.words else self.remarks

    def noting(self, *remarks: str) -> Records:
        return replace(self, remarks=(*self.remarks, *remarks))

    @property
    def times(self) -> pd.Index:
        return self.when.distinct

    def with_values(self, values: dict[str, np.ndarray]) -> Records:
        return replace(self, values=values)

    def means(self, values: np.ndarray, footprint: Footprint) -> np.ndarray:
        """(times, occupied cells) of weighted means, with NaN where there is no value."""
        sums, totals = self.sums(values, footprint)
        return sums / np.where(totals > 0, totals, np.nan)

    def sums(self, values: np.ndarray, footprint: Footprint) -> tuple[np.ndarray, np.ndarray]:
        """Of the weighted values, and of their weights."""
        weights = self.weights
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, 0, values)
            weights = ~missing * (1 if weights is None else weights)
        weighted = values if weights is None else weights * values
        n_times = len(self.times)
        place = footprint.place_of_record
        spread = footprint.spread
        if spread is None:
            slot = self.when.of_record * len(footprint.rows)
            size = n_times * len(footprint.rows)
            slot += place
            sums, totals = (
                np.bincount(slot, w, size).reshape(n_times, -1) for w in (weighted, weights)
            )
        else:
            at = (self.when.of_record, place)
            shape = (n_times, spread.shape[0])
            # As one complex matrix, both sums cost a single pass.
            both = (
                sparse.coo_array((weighted + 1j * (1 if weights is None else weights), at), shape)
                @ spread
            )
            sums = both.real.toarray()
            totals = both.imag.toarray()
        return sums, totals


class _Layers(Mapping[str, np.ndarray]):
    """The features of images as columns of records, each read only when it is asked for."""

    def __init__(self, images: xarray.DataArray) -> None:
        self._images = images

    def __getitem__(self, name: str) -> np.ndarray:
        return self._images.sel(feature=name).to_numpy().ravel().astype(float)

    def __iter__(self) -> Iterator[str]:
        return iter(self._images.feature.to_numpy().tolist())

    def __len__(self) -> int:
        return len(self._images.feature)


def records_of_images(images: xarray.DataArray, where: str) -> Records:
    """A record for every cell at every time."""
    images = images.transpose("time", "latitude", "longitude", "feature").sortby("time")
    times = images.indexes["time"]
    zone = images.attrs.get("time_zone")
    times = times.tz_localize("UTC").tz_convert(zone) if zone else times
    grid = np.meshgrid(images.latitude, images.longitude, indexing="ij")
    latitude, longitude = (np.tile(axis.ravel(), len(times)) for axis in grid)
    at = np.arange(len(times)).repeat(grid[0].size)
    angles = frozenset(images.attrs.get("angles", ()))
    when = Times(times, at, bool(images.attrs.get("daily")))
    return Records(when, Points(latitude, longitude, where), None, _Layers(images), angles)


def _gridded_records(grid: xarray.Dataset, where: str) -> pd.DataFrame:
    """Of the variables that span all of the grid, and so not its bounds or its projection."""
    grid = grid.squeeze()
    n_axes = max((one.ndim for one in grid.data_vars.values()), default=0)
    grid = grid[[name for name, one in grid.data_vars.items() if one.ndim == n_axes]]
    if len(grid.dims) > 3:
        raise ValueError(
            f"{where} has the axes {listed(grid.dims, 6)}, where only time and place can be used. "
            "Choose one value of each other axis with .sel()."
        )
    roles = {name for names in USUAL_NAMES.values() for name in names}
    frame = grid.to_dataframe().reset_index()
    has_roles = len(roles & {fold_name(str(name)) for name in frame}) >= 3
    unused = [n for n in frame if n not in grid.data_vars and fold_name(str(n)) not in roles]
    return frame.drop(columns=unused if has_roles else [])


def as_frame(table: Any, where: str) -> pd.DataFrame:
    if isinstance(table, xarray.Dataset):
        table = _gridded_records(table, where)
    elif hasattr(type(table), "to_crs") and table.active_geometry_name:  # A GeoDataFrame.
        name = table.active_geometry_name
        table = pd.DataFrame(table.to_crs(4326) if table.crs else table)
        if name != "geometry":
            table = table.drop(columns="geometry", errors="ignore").rename(
                columns={name: "geometry"}
            )
    if (frame := as_pandas(table)) is None or not len(frame):
        raise ValueError(f"{where} should be a frame with a row per record, and at least one row.")
    require_distinct(names := list(map(str, frame.columns)))
    return frame.set_axis(names, axis=1)


def read_records(frame: pd.DataFrame, layout: Layout, where: str) -> Records:
    clock = TimeColumns.find(frame, layout)
    role = {role: name for role in (*PLACE, "weight") if (name := layout.column(role, frame))}
    lacking = [] if "geometry" in role else [r for r in ("latitude", "longitude") if r not in role]
    if clock is None or lacking:
        first = lacking[0] if clock else "time"
        raise ValueError(
            f"{where} needs `time`, and `latitude` and `longitude` or `geometry`, but has "
            f"{listed(frame.columns, 12)}. Say which is the {first} with "
            f"--column {first}=NAME (in Python, columns=)."
        )
    places = _places(frame, role, where)
    weights = _numbers(frame[role["weight"]], where) if "weight" in role else None
    if weights is not None and not (weights >= 0).all():
        raise ValueError(
            f"{where}: the weight is missing or negative in row {(weights >= 0).argmin() + 1}."
        )
    names = list(frame.columns)
    typed = {n: _typed(frame[n], n) for n in names if n not in (*clock.names, *role.values())}
    values = {n: c.values for n, c in typed.items() if c.levels is None and not c.is_date}
    if not values:
        raise ValueError(f"{where} has no column of numbers beside its time and place.")
    given = [names[i] for i in find_columns(layout.angles, names, "an angle")]
    inferred = [n for n, v in values.items() if DIRECTION.search(n) and _spans_a_circle(v)]
    notes = []
    if len(clock.names) > 1:
        notes.append(f"In the {where}, the time is from {listed(clock.names)}.")
    words = {name: column for name, column in typed.items() if name not in values}
    if inferred:
        notes.append(f"Averaged {listed(inferred)} as directions in degrees.")
    when = read_times(clock.joined(frame), layout, where)
    return Records(when, places, weights, values, frozenset(given + inferred), tuple(notes), words)


def _typed(column: pd.Series, name: str) -> Column:
    """A reading may have leading zeros, as a wind from 090 degrees does."""
    return type_column(column, name, may_be_codes=isinstance(column.dtype, pd.CategoricalDtype))


def _places(frame: pd.DataFrame, role: dict[str, str], where: str) -> Points | Shapes:
    if "geometry" in role:
        return Shapes.of_geometry(frame[role["geometry"]], where)
    latitude, longitude = (_numbers(frame[role[r]], where) for r in ("latitude", "longitude"))
    return Points(latitude, longitude, where)


def _numbers(column: pd.Series, where: str) -> np.ndarray:
    typed = type_column(column, str(column.name), may_be_codes=False)
    if typed.levels is not None:
        raise ValueError(
            f"{where}: `{column.name}` should hold numbers, but holds {typed.levels[-1]!r}."
        )
    return typed.values


def _spans_a_circle(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) >= -180 and 2 * np.pi < np.fmax.reduce(values) <= 360)
