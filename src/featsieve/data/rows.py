"""What users say about rows: their group, time and weight, and the seed."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.column_types import type_column
from featsieve.data.containers import as_series
from featsieve.data.folds import codes
from featsieve.data.names import counted


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows, as positions in the user's data, and the facts about each."""

    positions: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    time: np.ndarray | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Rows":
        groups = None if self.groups is None else codes(self.groups[rows])
        time = None if self.time is None else self.time[rows]
        return replace(
            self,
            positions=self.positions[rows],
            weights=self.weights[rows],
            groups=groups,
            time=time,
        )

    def order(self, content: np.ndarray) -> np.ndarray:
        """By time and then by a key made from each row's content, so not by the user's order."""
        keys = [self.groups, self.weights, content, self.time]
        return np.lexsort([key for key in keys if key is not None])


@dataclass(frozen=True, eq=False)
class RowMetadata:
    """As the user gave them: each is None, or has one value per row."""

    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    notes: tuple[str, ...] = ()

    def usable(self, has_target: np.ndarray) -> Rows:
        """Leave out, and count, the rows with no target or no weight."""
        n_rows = len(has_target)
        weights = self._weights(has_target)
        usable = has_target & (weights > 0)
        left_out = {"no target": ~has_target, "a weight of zero": has_target & ~usable}
        notes = self.notes + tuple(
            f"Left out {counted(int(rows.sum()), 'row')} with {cause}."
            for cause, rows in left_out.items()
            if rows.any()
        )
        groups = time = None
        if self.groups is not None:
            labels = as_series(self.groups, "groups", n_rows).astype("string")
            groups = pd.factorize(labels, sort=True)[0]
            _require(groups >= 0, usable, "The group is missing")
        if self.time is not None:
            time = _numbers(as_series(self.time, "time", n_rows), "time")
            _require(~np.isnan(time), usable, "The time is missing")
        return Rows(np.arange(n_rows), weights, groups, time, notes).take(np.flatnonzero(usable))

    def _weights(self, has_target: np.ndarray) -> np.ndarray:
        """With the largest at 1, so that their unit cannot matter."""
        if self.sample_weight is None or not has_target.any():
            return np.ones(len(has_target))
        given = as_series(self.sample_weight, "sample_weight", len(has_target))
        weights = _numbers(given, "sample_weight")
        _require(weights >= 0, has_target, "The weight is missing or negative")
        if not weights[has_target].any():
            raise ValueError("sample_weight is zero in every row. Give some rows a weight.")
        return weights / weights[has_target].max()


def _numbers(series: pd.Series, role: str) -> np.ndarray:
    if isinstance(series.dtype, pd.DatetimeTZDtype):  # Local clocks go back once a year.
        series = series.dt.tz_convert("UTC")
    column = type_column(series, role, may_be_codes=False)
    if column.levels is not None:
        kinds = "numbers or dates (as in 2024-12-31)" if role == "time" else "numbers"
        raise ValueError(
            f"The {role.removeprefix('sample_')} must hold {kinds}, "
            f"but holds text such as {column.levels[-1]!r}."
        )
    return column.values


def _require(is_fine: np.ndarray, matters: np.ndarray, fault: str) -> None:
    if len(bad := np.flatnonzero(matters & ~is_fine)):
        raise ValueError(
            f"{fault} in {counted(len(bad), 'row')}, first in row {bad[0] + 1}. "
            "Correct or remove those rows."
        )


def as_seed(random_state: Any) -> int:
    """A seed, without touching global random state. None gives a fresh one."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    raise ValueError(f"random_state is {random_state!r}; use a whole number from 0, or None.")
