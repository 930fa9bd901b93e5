"""The values that a feature is swept over, and the rows that it is swept in."""

from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.conversion import as_array, as_pandas, type_column
from featsieve.data.dataset import Dataset
from featsieve.data.order import ranks
from featsieve.data.table import Table
from featsieve.data.transform import locate
from featsieve.importance.sweeps import quantile_grid

GRIDS = ("quantile", "published")
REGRESSION_ANCHORS = 5


def check_grid(grid: str) -> None:
    if grid not in GRIDS:
        raise ValueError(f"grid is {grid!r}, but must be 'quantile' or 'published'.")


def published_grid(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The first of the five published branches that fits."""
    distinct = np.unique(column[~np.isnan(column)])
    if len(distinct) < 2:
        return distinct
    low = distinct[0]
    high = distinct[-1]
    count = len(distinct)
    if low == 0 and high == 1 and count != 2:
        return np.arange(11) / 10
    if low > -0.5 and high < 0.5:
        step = (high - low) / count
        return low + np.arange(int((high - low) / step)) * step
    if (high - low) / count > 100:
        return np.sort([*distinct, *np.floor(rng.uniform(np.ceil(low), np.floor(high) + 1, 30))])
    if np.trunc(high) - np.trunc(low) + 1 > 10_000:
        return low + np.arange(1000) * (high - low) / 1000
    return np.arange(np.trunc(low), np.trunc(high) + 1) + 0.0


def grids(table: Table, kind: str, rng: np.random.Generator) -> list[np.ndarray]:
    """Categories take their levels whatever the kind. A column with gaps is also tried empty."""
    values = table.dense()
    found = []
    for name, column, quantiles in zip(table.names, values.T, quantile_grid(table).T, strict=True):
        as_published = kind == "published" and name not in table.levels
        grid = published_grid(column, rng) if as_published else quantiles
        found.append(np.append(grid, np.nan) if np.isnan(column).any() else grid)
    return found


def anchor_rows(anchors: Any, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """(anchors, columns of `dataset.table`), learned from `rows` unless the user gives them."""
    table = dataset.table.take(rows)
    if anchors is None:
        return _central_rows(table, dataset, rows)
    if not isinstance(anchors, str):
        return _given_rows(anchors, dataset)
    if anchors != "mean":
        raise ValueError(f"anchors is {anchors!r}, but must be None, 'mean' or rows like X's.")
    frame = pd.DataFrame(table.dense(), columns=table.names)
    typical = frame.mean().round()
    for name in table.levels.keys() & set(table.names):
        typical[name] = frame[name].mode(dropna=False).iloc[0]
    return typical.to_numpy()[None]


def _central_rows(table: Table, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    """For each class, or fifth of the target, the real row nearest to its median ranks."""
    strata = dataset.target.take(rows).strata(REGRESSION_ANCHORS)
    values = table.dense()
    place = np.nan_to_num(ranks(values), nan=-len(rows))
    chosen = []
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        distance = np.square(place[members] - np.median(place[members], axis=0)).sum(axis=1)
        chosen.append(members[distance.argmin()])
    return values[chosen]


def _given_rows(anchors: Any, dataset: Dataset) -> np.ndarray:
    anchors = anchors.to_frame().T if isinstance(anchors, pd.Series) else anchors
    frame = as_pandas(anchors)
    table = dataset.table
    if frame is None:
        rows = np.atleast_2d(as_array(anchors))
        if rows.shape[1:] != (len(dataset.names),) or not len(rows):
            raise ValueError(
                f"anchors should be rows of {len(dataset.names)} values, like X's, but has "
                f"shape {rows.shape}."
            )
        frame = pd.DataFrame(rows, columns=dataset.names)
    columns = []
    positions = locate(table.names, list(map(str, frame.columns)), "anchors")
    for name, (_, cells) in zip(table.names, frame.iloc[:, positions].items(), strict=True):
        if name in table.levels:
            values = pd.Index(table.levels[name]).get_indexer(cells.map(str)).astype(float)
            values[values < 0] = np.nan
        else:
            values = (typed := type_column(cells, name)).values * (np.nan if typed.levels else 1)
        if (odd := np.isnan(values) & cells.notna().to_numpy()).any():
            raise ValueError(
                f"anchors has {cells[odd].iloc[0]!r} in `{name}`, which X never holds."
            )
        columns.append(values)
    return np.column_stack(columns)
