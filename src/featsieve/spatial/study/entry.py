"""Which located, timed features say most about a target on a map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray

from featsieve.data.partitions import is_partitioned
from featsieve.data.rows import as_seed
from featsieve.results.spatial import SpatialImportance
from featsieve.spatial.geohash import suitable_depth
from featsieve.spatial.partitioned import Reader, embed_parts
from featsieve.spatial.records import Layout, as_frame, check_named_columns, records_of_images
from featsieve.spatial.study.scene import make_scene, target_values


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
    verbose: bool = False,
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
    device, random_state, verbose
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
    from featsieve.spatial.study.procedure import study

    chosen_device = choose_device(device)
    rng = np.random.default_rng(as_seed(random_state))
    layout = Layout(columns or {}, step)
    if not any(is_partitioned(t) or isinstance(t, xarray.DataArray) for t in (features, target)):
        check_named_columns(layout, as_frame(features, "features"), as_frame(target, "target"))
    choose = partial(target_values, column=target_column, reference=reference, only=only or {})
    if is_partitioned(target):
        target = embed_parts(target, Reader(layout, "target", choose), bits)
        choose = partial(choose, column=None, reference=None, only={})
    if isinstance(target, xarray.DataArray):
        outcome = choose(records_of_images(target, "target"), pd.DataFrame())
        bits = bits or target.attrs.get("bits")
    else:
        outcome = Reader(layout, "target", choose)(target)
    read = Reader(replace(layout, angles=angles), "features")
    if is_partitioned(features):
        bits = bits or suitable_depth(*outcome.places.corners()).bits
        features = embed_parts(features, read, bits)
    inputs = (
        records_of_images(features, "features")
        if isinstance(features, xarray.DataArray)
        else read(features)
    )
    periods = list(changes.items() if isinstance(changes, Mapping) else changes)
    with limited_threads(1):
        scene = make_scene(inputs, outcome, bits, history, periods, ignore)
        return study(scene, next(iter(outcome.values)), published, rng, chosen_device)
