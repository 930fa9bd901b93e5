"""Which columns of a table of records hold the time, the place and the weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from featsieve.data.names import find_column, fold_name, listed

USUAL_NAMES = {
    "time": ("time", "timestamp", "datetime", "date", "valid_time"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "lng", "long"),
    "geometry": ("geometry", "wkt"),
    "weight": ("weight",),
}
PLACE = ("latitude", "longitude", "geometry")

RoleNames = Mapping[str, str | Sequence[str]]


@dataclass(frozen=True)
class Layout:
    """What the user says about the records' columns."""

    columns: RoleNames
    step: Any = None
    angles: Sequence[str] = ()
    time_zone: str | None = None
    first_day: Any = None  # Where steps are counted from, if the table is read in parts.

    def __post_init__(self) -> None:
        if unknown := self.columns.keys() - USUAL_NAMES.keys():
            raise ValueError(f"{listed(unknown)} is no role; the roles are {listed(USUAL_NAMES)}.")
        try:
            pd.Timestamp(0, tz=self.time_zone)
        except (LookupError, ValueError, OSError) as error:
            raise ValueError(
                f"{self.time_zone!r} is no time zone. Use a name such as Europe/Paris, or UTC."
            ) from error

    def given(self, role: str, frame: pd.DataFrame) -> list[str]:
        """The frame's columns that the user named for a role."""
        return named(frame, self._names(role))

    def candidates(self, role: str, frame: pd.DataFrame) -> list[str]:
        """Those or, failing them, the usual ones."""
        return self.given(role, frame) or named(frame, USUAL_NAMES[role])

    def column(self, role: str, frame: pd.DataFrame) -> str | None:
        return next(iter(self.candidates(role, frame)), None)

    def check(self, *frames: pd.DataFrame) -> None:
        """That each name the user gave is in one of the frames."""
        names = list(dict.fromkeys(name for frame in frames for name in frame.columns))
        for role in self.columns:
            for name in self._names(role):
                find_column(name, names, f"the {role}")

    def _names(self, role: str) -> Sequence[str]:
        given = self.columns.get(role, ())
        return [given] if isinstance(given, str) else given


def named(frame: pd.DataFrame, wanted: Sequence[str]) -> list[str]:
    """Those of these columns that the frame has, in its own spelling."""
    spelled = {fold_name(name): name for name in frame.columns}
    return [spelled[key] for key in map(fold_name, wanted) if key in spelled]
