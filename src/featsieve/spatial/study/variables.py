"""From the columns of records to the target, and the features, that a study is about."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.conversion import Column
from featsieve.data.names import counted, find_column, fold_name, listed
from featsieve.data.rows import subsample
from featsieve.data.schema import ID_NAME
from featsieve.spatial.geohash import Grid
from featsieve.spatial.layout import PLACE, Layout
from featsieve.spatial.records import Records
from featsieve.spatial.times import TimeColumns, wall_clock

MOST_LEVELS = 12
NINES = re.compile(r"-?9{3,}\.9*0*")
FAR = 5  # Ranges of the readings.
CALENDAR_PARTS = ("year", "month", "day", "hour", "minute", "weekday")
REPEATED_BY_ONE_STATION = 0.02  # Of its times, as when the clocks go back.
LONGEST_CHANCE_RUN = 50


@dataclass(frozen=True)
class TargetChoice:
    """The one column to predict, over its reference, in the rows that pass `only`."""

    column: str | None = None
    reference: str | None = None
    only: Mapping[str, Any] = field(default_factory=dict)
    ignore: Sequence[str] = ()

    def __call__(self, target: Records, frame: pd.DataFrame) -> Records:
        names, columns = list(target.values), list(frame.columns)
        filters = [columns[find_column(name, columns, "a filter")] for name in self.only]
        divisor = None
        if self.reference is not None:
            divisor = names[find_column(self.reference, names, "the reference")]
        name = self._name(names, taken=[divisor, *filters])
        used = {one: target.values[one] for one in (name, divisor) if one is not None}
        cleaned = _without_codes_for_missing(target.with_values(used), frame)
        values = cleaned.values[name]
        if divisor is not None:
            values = values / np.where(cleaned.values[divisor] > 0, cleaned.values[divisor], np.nan)
            name = f"{name} / {divisor}"
        for by, allowed in zip(filters, self.only.values(), strict=True):
            wanted = pd.Series(list(allowed) if pd.api.types.is_list_like(allowed) else [allowed])
            if by in target.values:
                passes = np.isin(target.values[by], pd.to_numeric(wanted, errors="coerce"))
            else:
                passes = frame[by].astype(str).isin(wanted.astype(str)).to_numpy()
            values = np.where(passes, values, np.nan)
        return cleaned.with_values({name: values})

    def _name(self, names: list[str], taken: list[str | None]) -> str:
        if self.column is not None:
            return names[find_column(self.column, names, "the target")]
        ignored = set(map(fold_name, self.ignore))
        choices = [name for name in names if name not in taken and fold_name(name) not in ignored]
        choices = [name for name in choices if not ID_NAME.search(name)] or choices
        if len(choices) != 1:
            raise ValueError(
                f"The target's table has {counted(len(choices), 'value column')}: "
                f"{listed(choices)}. Choose one with --target (in Python, target_column=). "
                "The features come first, and the target second."
            )
        return choices[0]


def feature_values(features: Records, frame: pd.DataFrame) -> Records:
    """Without row numbers and parts of the date, which would only tell the network the time."""
    idle = [name for name in features.values if _tells_the_time(features, name)]
    if idle:
        kept = {name: values for name, values in features.values.items() if name not in idle}
        note = f"Left out as a row number or a part of the date: {listed(idle)}."
        features = features.with_values(kept).noting(note)
    return _without_codes_for_missing(features, frame)


def with_place(frame: pd.DataFrame, layout: Layout, target: Records) -> pd.DataFrame:
    """One series with no coordinates holds everywhere, as a single station's does."""
    if any(layout.column(role, frame) for role in PLACE):
        return frame
    clock = TimeColumns.find(frame, layout)
    if clock is None or frame.duplicated(clock.names).mean() > REPEATED_BY_ONE_STATION:
        return frame
    latitude, longitude = (degrees[0] for degrees in target.places.corners())
    return frame.assign(latitude=latitude, longitude=longitude)


def with_kinds(features: Records) -> Records:
    """Text with a few levels is a feature if it changes over time, as the sky does."""

    def is_feature(column: Column) -> bool:
        if not 1 < len(column.levels or ()) <= MOST_LEVELS:
            return False
        levels_by_place = pd.Series(column.values).groupby(features.places.of_record).nunique()
        return bool(levels_by_place.mean() > 1.5)

    kinds = {name: column for name, column in features.words.items() if is_feature(column)}
    words = {name: column for name, column in features.words.items() if name not in kinds}
    return replace(features, words=words, kinds=kinds)


def place_names(target: Records, grid: Grid) -> dict[int, str]:
    """By cell, from the text column that tells most places apart and is the same within each."""
    best: tuple[pd.Series, Any] = pd.Series(dtype=float), ()
    place = target.places.of_record if target.words else None
    for column in (column for column in target.words.values() if column.levels):
        by_place = pd.Series(column.values).groupby(place)
        if by_place.nunique().max() == 1 and by_place.first().nunique() > best[0].nunique():
            best = by_place.first().dropna(), column.levels
    codes, levels = best
    if not len(codes):
        return {}
    footprint = target.places.footprint(grid.depth)
    at = footprint.place_of_record[np.unique(np.asarray(place), return_index=True)[1]][codes.index]
    which, at = (
        (np.arange(len(at)), at) if footprint.spread is None else footprint.spread[at].nonzero()
    )
    names = pd.Series(np.asarray(levels, str)[codes.to_numpy(int)[which]])
    cells = names.groupby(grid.cell(footprint.rows, footprint.columns)[at]).unique()
    return {
        cell: ", ".join(sorted(found)[:2]) + ", ..." * (len(found) > 2)
        for cell, found in cells.items()
    }


def _tells_the_time(records: Records, name: str) -> bool:
    values = records.values[name]
    if (part := fold_name(name)) in CALENDAR_PARTS and records.times.dtype.kind == "M":
        rows = subsample(len(values), 2000)
        moments = wall_clock(records.times)[records.when.of_record[rows]]
        # The column may be on another zone's clock, which moves by an hour in summer.
        agrees = np.array(
            [getattr(moments + pd.Timedelta(hours=h), part) == values[rows] for h in range(-14, 15)]
        )
        if (agrees[1:] | agrees[:-1]).mean(axis=1).max() > 0.9:
            return True
    steps = np.diff(values)
    counts_up = (steps >= 1).all() if ID_NAME.search(name) else (steps == 1).all()
    return len(values) > LONGEST_CHANCE_RUN and bool(counts_up)


def _without_codes_for_missing(records: Records, frame: pd.DataFrame) -> Records:
    """Such as -9999, if it is the exception, and lies too far from the readings to be one.

    A column that the user typed as a number is left as it is.
    """
    values, notes = dict(records.values), []
    for name, column in records.values.items():
        nines = [v for v in pd.unique(column[np.abs(column) >= 999]) if NINES.fullmatch(f"{v:.3f}")]
        if not nines or name in frame.attrs.get("types", ()):
            continue
        readings = column[~np.isin(column, nines) & ~np.isnan(column)]
        for code in nines if len(readings) else ():
            is_far = 0 < FAR * np.ptp(readings) < np.abs(readings - code).min()
            is_impossible = code < 0 <= readings.min()
            if is_impossible or (is_far and (code < 0 or (column == code).sum() < len(readings))):
                values[name] = np.where(column == code, np.nan, values[name])
                notes.append(f"Took {code:g} in `{name}` for a missing value.")
    return records.with_values(values).noting(*notes)
