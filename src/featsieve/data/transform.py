"""Keeping some columns of the user's data, in the user's own types."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.conversion import as_narwhals, feature_axis_of, type_column
from featsieve.data.dates import date_part
from featsieve.data.names import fold_name, listed, nearest_name, require_distinct
from featsieve.data.table import default_names


def locate(kept: Sequence[str], present: Sequence[str], where: str) -> list[int]:
    """Positions of the kept columns, forgiving case and stray spaces where that is unambiguous."""
    require_distinct(present)
    exact = {name: position for position, name in enumerate(present)}
    loose: dict[str, list[int]] = {}
    for name in exact.keys() - set(kept):
        loose.setdefault(fold_name(name), []).append(exact[name])
    found = [[exact[name]] if name in exact else loose.pop(fold_name(name), []) for name in kept]
    if missing := [name for name, places in zip(kept, found, strict=True) if len(places) != 1]:
        hint = "Give it the columns that the selection was made from."
        if nearest := nearest_name(missing[0], sorted(exact.keys() - set(kept))):
            hint = f"If `{nearest}` is `{missing[0]}`, rename it."
        raise ValueError(f"{where} lacks {listed(missing)}, which the selection keeps. {hint}")
    return [places[0] for places in found]


def keep_columns(X: Any, names: Sequence[str], kept: Sequence[str], axis: int | None) -> Any:
    """`names` are the columns that the selection was made from, in order."""
    frame = nw.from_native(X, pass_through=True) if not isinstance(X, pd.DataFrame) else X
    is_frame = isinstance(frame, pd.DataFrame | nw.DataFrame | nw.LazyFrame)
    if is_frame:
        present = [str(name) for name in frame.columns]
        were_unnamed = tuple(names) == default_names(len(present)) and not {*names} <= {*present}
        positions = locate(kept, names if were_unnamed else present, "The data")
        if isinstance(frame, pd.DataFrame):
            return frame.iloc[:, positions]
        if not positions:  # Selecting no columns would lose the rows too.
            return frame.drop(present).to_native()
        return frame.select(nw.nth(positions)).to_native()
    data: Any = X.tocsr() if sparse.issparse(X) else X if hasattr(X, "detach") else np.asarray(X)
    axis = feature_axis_of(data.shape, axis)
    if data.shape[axis] != len(names):
        raise ValueError(
            f"X has {data.shape[axis]} features, but the selection was made from {len(names)}."
        )
    return data[(*[slice(None)] * axis, locate(kept, names, "The data"))]


def date_part_columns(
    dates: pd.DataFrame, wanted: Mapping[str, Sequence[str]], taken: Collection[str]
) -> dict[str, np.ndarray]:
    """`dates` has a column for each key of `wanted`, in order. No new name may be `taken`."""
    columns = {}
    for (name, parts), (_, column) in zip(wanted.items(), dates.items(), strict=True):
        typed = type_column(column.reset_index(drop=True), name)
        if not typed.is_date and column.notna().any():
            raise ValueError(
                f"`{name}` should hold dates, but holds {column.dropna().iloc[0]!r}. Convert it, "
                "or read the file with read_table."
            )
        for part in parts:
            columns[f"{name}_{part.replace(' ', '_')}"] = date_part(typed.values, part)
    require_distinct([*taken, *columns])
    return columns


def with_date_parts(X: Any, names: Sequence[str], wanted: Mapping[str, Sequence[str]]) -> Any:
    """X, whose columns are `names`, with these parts of its dates as further columns."""
    positions = [names.index(name) for name in wanted]
    if (frame := as_narwhals(X)) is None:
        parts = date_part_columns(pd.DataFrame(X[:, positions]), wanted, names)
        return np.column_stack([X.astype(object), *parts.values()])
    parts = date_part_columns(frame.select(nw.nth(positions)).to_pandas(), wanted, names)
    if isinstance(X, pd.DataFrame):
        return X.assign(**parts)
    added = [nw.new_series(n, values, backend=frame.implementation) for n, values in parts.items()]
    return frame.with_columns(added).to_native()
