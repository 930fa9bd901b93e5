"""A long table of located, timed values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray
from scipy import sparse

from featsieve.data.names import find_column, find_columns, fold_name, listed, require_distinct
from featsieve.data.table import as_pandas, type_column
from featsieve.spatial.places import Footprint, Points, Shapes

USUAL_NAMES = {
    "time": ("time", "timestamp", "datetime", "date"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "geometry": ("geometry", "wkt"),
    "weight": ("weight",),
}
DIRECTION = re.compile(
    r"(?i)direction|bearing|heading|azimuth|(^|[\W_])(wd|w?dir|winddir)($|[\W_])"
)


@dataclass(frozen=True)
class Layout:
    """What the user says about the records' columns."""

    columns: Mapping[str, str]
    step: Any = None
    angles: Sequence[str] = ()

    def __post_init__(self) -> None:
        if unknown := self.columns.keys() - USUAL_NAMES.keys():
            raise ValueError(f"{listed(unknown)} is no role; the roles are {listed(USUAL_NAMES)}.")


@dataclass(frozen=True, eq=False)
class Records:
    times: pd.Index  # Distinct and in order.
    time_of_record: np.ndarray
    places: Points | Shapes
    weights: np.ndarray | None
    values: Mapping[str, np.ndarray]
    angles: frozenset[str]
    notes: tuple[str, ...]

    def with_values(self, values: dict[str, np.ndarray]) -> "Records":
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
            slot = self.time_of_record * len(footprint.rows)
            size = n_times * len(footprint.rows)
            slot += place
            sums, totals = (
                np.bincount(slot, w, size).reshape(n_times, -1) for w in (weighted, weights)
            )
        else:
            at = (self.time_of_record, place)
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
    return Records(times, at, Points(latitude, longitude, where), None, _Layers(images), angles, ())


def as_frame(table: Any, where: str) -> pd.DataFrame:
    if (frame := as_pandas(table)) is None or not len(frame):
        raise ValueError(f"{where} should be a frame with a row per record, and at least one row.")
    require_distinct(names := list(map(str, frame.columns)))
    return frame.set_axis(names, axis=1)


def read_records(frame: pd.DataFrame, layout: Layout, where: str) -> Records:
    names = list(frame.columns)
    role = {role: name for role in USUAL_NAMES if (name := _column_for(role, names, layout))}
    has_points = {"latitude", "longitude"} <= role.keys()
    if "time" not in role or not (has_points or "geometry" in role):
        raise ValueError(
            f"{where} needs `time`, and `latitude` and `longitude` or `geometry`, but has "
            f"{listed(names, 12)}. Rename them, or name them with columns= (--column time=NAME)."
        )
    if "geometry" in role:
        places: Points | Shapes = Shapes.of_geometry(frame[role["geometry"]], where)
    else:
        latitude, longitude = (_numbers(frame[role[r]], where) for r in ("latitude", "longitude"))
        places = Points(latitude, longitude, where)
    weights = _numbers(frame[role["weight"]], where) if "weight" in role else None
    if weights is not None and not (weights >= 0).all():
        raise ValueError(
            f"{where}: the weight is missing or negative in row {(weights >= 0).argmin() + 1}."
        )
    typed = {n: type_column(frame[n], n) for n in names if n not in role.values()}
    values = {n: c.values for n, c in typed.items() if c.levels is None and not c.is_date}
    if not values:
        raise ValueError(f"{where} has no column of numbers beside its time and place.")
    words = [name for name in typed if name not in values]
    given = [names[i] for i in find_columns(layout.angles, names, "an angle")]
    inferred = [n for n, v in values.items() if DIRECTION.search(n) and _spans_a_circle(v)]
    notes = (
        [f"{where}: left out {listed(words)}, as only numbers can be averaged."] if words else []
    )
    notes += [f"Averaged {listed(inferred)} as directions in degrees."] if inferred else []
    times = _times(frame[role["time"]], layout.step, where)
    return Records(*times, places, weights, values, frozenset(given + inferred), tuple(notes))


def _column_for(role: str, names: list[str], layout: Layout) -> str | None:
    """The column that the user named for a role or, where this table lacks it, the usual one."""
    folded = {fold_name(name): name for name in names}
    wanted = [fold_name(layout.columns[role])] if role in layout.columns else []
    return next((folded[name] for name in (*wanted, *USUAL_NAMES[role]) if name in folded), None)


def check_named_columns(layout: Layout, *frames: pd.DataFrame) -> None:
    names = list(dict.fromkeys(name for frame in frames for name in frame.columns))
    for role, name in layout.columns.items():
        find_column(name, names, f"the {role}")


def _numbers(column: pd.Series, where: str) -> np.ndarray:
    typed = type_column(column, str(column.name))
    if typed.levels is not None:
        raise ValueError(
            f"{where}: `{column.name}` should hold numbers, but holds {typed.levels[-1]!r}."
        )
    return typed.values


def _spans_a_circle(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) >= -180 and 2 * np.pi < np.fmax.reduce(values) <= 360)


def _times(column: pd.Series, step: Any, where: str) -> tuple[pd.Index, np.ndarray]:
    codes, distinct = pd.factorize(column.array)
    if codes.min() < 0:
        raise ValueError(f"{where}: the time is missing in row {(codes < 0).argmax() + 1}.")
    times = pd.Index(
        distinct
        if distinct.dtype.kind == "M" and not isinstance(distinct.dtype, pd.ArrowDtype)
        else list(distinct)
    )
    try:
        if times.dtype.kind not in "iufM":
            has_zone = times.astype(str).str.contains(r"\d:\d\d.*(?:Z|[-+]\d\d:?\d\d)$").all()
            times = pd.to_datetime(times, format="ISO8601", utc=bool(has_zone))
        if step is not None:
            size = as_period(step, times)
            origin = midnight(times.min())
            # Up, so that a step never holds a reading from after its own time.
            times = origin - (origin - times) // size * size
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{where}: `{column.name}` should hold numbers, or dates as in 2024-12-31 08:00, and "
            f"step a length of time such as '1h': {str(error).splitlines()[0]}"
        ) from error
    place, ordered = pd.factorize(times, sort=True)
    return ordered, place.take(codes, out=codes, mode="clip")


def midnight(moment: Any) -> Any:
    return moment.normalize() if isinstance(moment, pd.Timestamp) else 0


def as_period(length: Any, times: pd.Index) -> Any:
    """A positive length of time, in the same terms as `times`."""
    period = pd.Timedelta(length) if times.dtype.kind == "M" else float(length)
    if not period > (pd.Timedelta(microseconds=1) if times.dtype.kind == "M" else 0):
        raise ValueError(f"{length!r} is not a length of time, such as '24h'.")
    return period
