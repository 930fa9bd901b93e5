"""Which located, timed features say most about a target on a map."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from featsieve.data.names import find_columns
from featsieve.data.rows import as_seed
from featsieve.results.spatial import SpatialImportance
from featsieve.spatial.records import Layout, as_frame, check_named_columns, read_records
from featsieve.spatial.scene import make_scene, target_values


def importance(
    features: Any,
    target: Any,
    *,
    bits: int | None = None,
    history: int = 0,
    published: bool = False,
    target_column: str | None = None,
    reference: str | None = None,
    only: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] | Sequence[tuple[str, Any]] = (),
    ignore: Sequence[str] = (),
    step: Any = None,
    angles: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
    device: str = "auto",
    random_state: Any = 0,
) -> SpatialImportance:
    """Rank features by how much of each a convolutional network keeps to predict a target.

    The target sets the grid and the times. Each feature is taken from its latest reading, never
    a later one, and spread to cells that have no station. The target is never filled in.

    Parameters
    ----------
    features, target : frames of records as in `embed`, or its results
        They may differ in place, time step and time zone.
    bits, step, angles, columns
        As in `embed`.
    history : int
        The network also sees this many earlier steps, and importance is given by lag too.
    published : bool
        The paper's set-up with nothing added: no gates, and no hour or weekday.
    target_column : str, optional
        Needed if `target` has several value columns.
    reference : str, optional
        A column to divide the target by, as in congestion = speed / reference speed.
    only : dict of column to values, optional
        Use only these rows of the target, as in `{"road_class": [0, 1, 2]}`.
    changes : dict of feature to period, or pairs of them
        Adds a feature's change over a period, as in `{"temperature": "24h"}`.
    ignore : names
        Features to leave out.
    device, random_state
        As in `FeatureSieve`.

    Returns
    -------
    SpatialImportance
        As from `bottleneck_importance`, with `to_frame(by="lag")` and `to_frame(by="cell")`.

    Examples
    --------
    >>> import featsieve as fs, pandas as pd
    >>> weather = X.set_axis(["rain", "wind", "pressure"], axis=1).assign(
    ...     time=pd.date_range("2024-01-01", periods=len(X), freq="h"), latitude=48.9, longitude=2.3
    ... )
    >>> traffic = weather[["time", "latitude", "longitude"]].assign(speed=50 - 5 * weather.rain)
    >>> fs.spatial.importance(weather, traffic).to_frame().set_index("feature").importance.idxmax()
    'rain'
    """
    from featsieve.models.hardware import choose_device, limited_threads  # `embed` needs no torch.
    from featsieve.spatial.study import study

    chosen_device, rng = choose_device(device), np.random.default_rng(as_seed(random_state))
    bits = getattr(target, "attrs", {}).get("bits") if bits is None else bits
    features, target = as_frame(features, "features"), as_frame(target, "target")
    layout, names = Layout(columns or {}, step, angles), list(features.columns)
    check_named_columns(layout, features, target)
    skipped = [names[column] for column in find_columns(ignore, names, "a feature to ignore")]
    outcome = read_records(target, Layout(columns or {}, step), "target")
    outcome = target_values(outcome, target, target_column, reference, only or {})
    periods = list(changes.items() if isinstance(changes, Mapping) else changes)
    with limited_threads(1):
        scene = make_scene(
            read_records(features, layout, "features", skipped), outcome, bits, history, periods
        )
        return study(scene, next(iter(outcome.values)), published, rng, chosen_device)
