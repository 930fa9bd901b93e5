"""All the user's rows, from which a study takes as many as it needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.names import FeatureGroups, counted
from featsieve.data.order import rank_hash, scramble
from featsieve.data.rows import Rows, as_seed, usable_rows
from featsieve.data.study import MIN_ROWS, Study, make_study
from featsieve.data.table import Table, as_array, as_series, as_table, feature_axis_of
from featsieve.data.target import Target, as_target, is_known

MOST_CELLS = 10_000_000
FEWEST_SAMPLED = 10_000
WIDEST_DENSE = 1000
ROWS_OF_A_RARE_CLASS = 500
KEY_COLUMNS = 4


@runtime_checkable
class Unread(Protocol):
    """A table that is read only when, and as far as, it is asked for."""

    columns: list[str]
    shape: tuple[int, int]

    def read(self, rows: np.ndarray | None, columns: Sequence[int] | None) -> pd.DataFrame: ...


@dataclass(frozen=True, eq=False)
class Population:
    X: Any
    y: Any
    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    task: str = "auto"
    feature_axis: int | None = None
    feature_names: Sequence[str] | None = None
    feature_groups: FeatureGroups | None = None
    cv: Any = None
    random_state: Any = 0

    def __len__(self) -> int:
        return int(self._data.shape[0]) if self._data.shape else 0

    def rows_that_fit(
        self, n_cells: int = MOST_CELLS, *, width: int = 0, most: float = np.inf
    ) -> int:
        """How many rows make about this many cells. Where nearly all do, all are taken."""
        counts_rows = not (self.cv is None or np.isscalar(self.cv) or hasattr(self.cv, "split"))
        width = width or min(int(np.prod(self._data.shape[1:])), WIDEST_DENSE)
        count = int(np.clip(n_cells // max(width, 1), FEWEST_SAMPLED, most))
        return len(self) if counts_rows or len(self) <= 1.2 * count else count

    def study(
        self, n_rows: int, columns: Sequence[int] | None = None, groups: FeatureGroups | None = None
    ) -> Study:
        """Of all rows or a sample, and of all columns or these, which are then in `groups`."""
        options: dict[str, Any] = {"cv": self.cv, "random_state": self._seed, "task": self.task}
        about = {
            "y": self.y,
            "groups": self.groups,
            "time": self.time,
            "sample_weight": self.sample_weight,
        }
        sample = None if n_rows >= len(self) else self.sample(n_rows)
        if sample is not None:
            about = {
                role: None if v is None else as_series(v, role, len(self)).iloc[sample.positions]
                for role, v in about.items()
            }
            about["sample_weight"] = sample.weights
            options["task"] = (
                "regression" if self._target.task == "regression" else "classification"
            )
            options["sampled_share"] = len(sample.positions) / len(self)
        table = self.table(None if sample is None else sample.positions, columns)
        study = make_study(
            table,
            feature_groups=self.feature_groups if columns is None else groups,
            **about,
            **options,
        )
        if sample is None:
            return study
        used = f"Used a sample of {len(sample.positions):,} of the {counted(len(self), 'row')}."
        return replace(study, notes=(*sample.notes, used, *study.notes))

    def table(self, rows: np.ndarray | None, columns: Sequence[int] | None = None) -> Table:
        data, names = self._data, self.feature_names
        if isinstance(data, Unread):
            table = as_table(data.read(rows, columns))
        elif isinstance(data, nw.DataFrame):
            part = data if columns is None else data[:, list(columns)]
            table = as_table((part if rows is None else part[rows]).to_native())
        elif isinstance(data, pd.DataFrame):
            part = data if columns is None else data.iloc[:, list(columns)]
            table = as_table(part if rows is None else part.iloc[rows])
        else:
            if columns is not None:
                axis = feature_axis_of(data.shape, self.feature_axis)
                data = data[(*[slice(None)] * axis, list(columns))]
            table = as_table(data if rows is None else data[rows], self.feature_axis)
            table = (
                table if columns is None else table.renamed([f"x{column}" for column in columns])
            )
        if names is None:
            return table
        return table.renamed(names if columns is None else [names[column] for column in columns])

    def sample(self, n_rows: int) -> Rows:
        """Rows from all groups and times. A rare class gets more than its share, at less weight.

        A larger sample holds every smaller one.
        """
        rows, target = self._rows, self._target
        if len(rows.positions) <= n_rows:
            return rows
        strata = np.zeros(len(target.values), int) if target.task == "regression" else target.values
        sizes = np.bincount(strata)
        fair = sizes * n_rows // sizes.sum()
        quota = np.maximum(fair, sizes.clip(max=min(ROWS_OF_A_RARE_CLASS, n_rows // len(sizes))))
        order = self._shuffled[np.argsort(strata[self._shuffled], kind="stable")]
        place = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        chosen = np.sort(order[place < np.repeat(quota, sizes)])
        sample = rows.take(chosen)
        if (quota == fair).all():
            return sample
        return replace(sample, weights=sample.weights * (sizes / quota)[strata[chosen]])

    def truth(self, sample: Rows) -> Target:
        return self._target.take(np.searchsorted(self._rows.positions, sample.positions))

    @cached_property
    def _seed(self) -> int:
        return as_seed(self.random_state)

    @cached_property
    def _data(self) -> Any:
        if isinstance(self.X, Unread | pd.DataFrame):
            return self.X
        if isinstance(frame := nw.from_native(self.X, pass_through=True), nw.LazyFrame):
            raise ValueError("X is a lazy frame. Collect it first, for example with X.collect().")
        if isinstance(frame, nw.DataFrame):
            return frame
        return self.X.tocsr() if sparse.issparse(self.X) else as_array(self.X)

    @cached_property
    def _labels(self) -> pd.Series:
        if self.y is None:
            raise ValueError("Training requires y to be passed, but the target y is None.")
        return as_series(self.y, "y", len(self))

    @cached_property
    def _rows(self) -> Rows:
        rows = usable_rows(is_known(self._labels), self.groups, self.time, self.sample_weight)
        if len(rows.positions) < MIN_ROWS:
            raise ValueError(
                f"Too few rows: {len(rows.positions)} have a target, where {MIN_ROWS} are needed."
            )
        return rows

    @cached_property
    def _target(self) -> Target:
        return as_target(self._labels.iloc[self._rows.positions], self.task)

    @cached_property
    def _shuffled(self) -> np.ndarray:
        """The usable rows in an order made from the ranks of the target and a few columns."""
        key = rank_hash(self._target.values[:, None].astype(float))[:, 0] + np.uint64(self._seed)
        if pd.Series(key).nunique() < len(key) / 2:
            axis = feature_axis_of(self._data.shape, self.feature_axis)
            names = getattr(self._data, "columns", range(self._data.shape[axis]))
            columns = sorted(np.argsort(list(map(str, names)))[:KEY_COLUMNS].tolist())
            for slab in self.table(self._rows.positions, columns).slabs():
                key = key + rank_hash(slab.values).sum(axis=1)
        repeat = pd.Series(key).groupby(key).cumcount().to_numpy().astype(np.uint64)
        return np.argsort(scramble(scramble(key) + repeat))
