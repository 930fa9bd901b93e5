"""Keeping some columns of the user's data, in the user's own types."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.containers import feature_axis_of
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
