"""Which located, timed features say most about a target on a map."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray

from featsieve.data.names import find_columns
from featsieve.data.partitions import is_partitioned
from featsieve.data.rows import as_seed
from featsieve.report.progress import showing_progress
from featsieve.results.record import raise_warnings
from featsieve.results.spatial import SpatialImportance
from featsieve.spatial.basemap import Basemap
from featsieve.spatial.geohash import suitable_depth
from featsieve.spatial.layout import Layout, RoleNames
from featsieve.spatial.partitioned import Reader, embed_parts
from featsieve.spatial.records import Records, as_frame, records_of_images
from featsieve.spatial.study.dataset import AlignedData
from featsieve.spatial.study.variables import TargetChoice, feature_values, with_kinds, with_place
from featsieve.spatial.times import DAY, as_period, local_zone


def importance(
    features: Any,
    target: Any,
    *,
    bits: int | None = None,
    history: int = 0,
    published: bool = False,
    rebucket: bool = False,
    basemap: Any = None,
    target_column: str | None = None,
    reference: str | None = None,
    only: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] | Sequence[tuple[str, Any]] = (),
    ignore: Sequence[str] = (),
    step: Any = None,
    angles: Sequence[str] = (),
    columns: RoleNames | None = None,
    time_zone: str | None = None,
    device: str = "auto",
    random_state: Any = 0,
    verbose: bool = False,
) -> SpatialImportance:
    """Say how much, where and when features move a target, and rank them with a network.

    The target sets the grid and the times. Each feature is taken from its latest reading, never
    a later one, and spread to cells that have no station. The target is never filled in. A
    target that is dated by day gets that day's means.

    Parameters
    ----------
    features, target : frames of records as in `embed`, or its results
        They may differ in place, time step and time zone. Features with one row per time need no
        place.
    bits, step, angles, columns, time_zone
        As in `embed`.
    history : int
        The network also sees this many earlier steps, and importance is given by lag too.
    published : bool
        The paper's set-up with nothing added: no gates, and no calendar.
    rebucket : bool
        The paper's second pass, as in `bottleneck_importance`.
    basemap : optional
        Drawn under the report's map. An outline: GeoJSON, its path, or a GeoDataFrame. Or tiles,
        which are fetched when the report is written: "osm", an address with {z}, {x} and {y}, or
        one of contextily's providers.
    target_column : str, optional
        Needed if `target` has several value columns.
    reference : str, optional
        A column to divide the target by, as in congestion = speed / reference speed.
    only : dict of column to values, optional
        Use only these rows of the target, as in `{"road_class": [0, 1, 2]}`.
    changes : dict of feature to period, or pairs of them
        Adds a feature's change over a period, as in `{"temperature": "24h"}`.
    ignore : names
        Columns to leave out.
    device, random_state, verbose
        As in `FeatureSieve`.

    Returns
    -------
    SpatialImportance
        As from `bottleneck_importance`, with the views "contrast", "place", "period", "effect",
        "lag" and "cell".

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
    from featsieve.nn.hardware import choose_device, repeatable  # `embed` needs no torch.
    from featsieve.spatial.study.procedure import study

    chosen_device = choose_device(device)
    rng = np.random.default_rng(as_seed(random_state))
    background = Basemap.of(basemap)
    layout = Layout(columns or {}, step, time_zone=time_zone)
    ignore = [ignore] if isinstance(ignore, str) else ignore
    features = as_frame(features, "features") if _is_frame(features) else features
    target = as_frame(target, "target") if _is_frame(target) else target
    if _is_frame(features) and _is_frame(target):
        layout.check(features, target)
    with showing_progress(verbose), repeatable():
        choice = TargetChoice(target_column, reference, only or {}, ignore)
        outcome, bits = _read_target(target, layout, choice, bits)
        inputs = _read_features(features, replace(layout, angles=angles), outcome, bits)
        periods = list(changes.items() if isinstance(changes, Mapping) else changes)
        ignored = _ignored(inputs, ignore, features, target)
        data = AlignedData.of(inputs, outcome, bits, history, periods, ignored)
        result = study(data, next(iter(outcome.values)), published, rebucket, rng, chosen_device)
    return raise_warnings(background.under(result))


def _is_frame(table: Any) -> bool:
    return not (is_partitioned(table) or isinstance(table, xarray.DataArray))


def _read_target(
    target: Any, layout: Layout, choice: TargetChoice, bits: int | None
) -> tuple[Records, int | None]:
    """Images bring their own depth."""
    read = Reader(layout, "target", choice)
    if _is_frame(target):
        if layout.time_zone in (None, "UTC") and (zone := local_zone(target, layout)):
            read = replace(read, layout=replace(layout, time_zone=zone))
        return read(target), bits
    if not is_partitioned(target):
        records = choice(records_of_images(target, "target"), pd.DataFrame())
        return records, bits or target.attrs.get("bits")
    images, notes = embed_parts(target, read, bits)
    return records_of_images(images, "target").noting(*notes), images.bits


def _read_features(features: Any, layout: Layout, target: Records, bits: int | None) -> Records:
    if target.when.are_days and layout.step and as_period(layout.step, target.times) <= DAY:
        layout = replace(layout, step=None)  # Rounding up would move a day's readings to the next.
    read = Reader(layout, "features", feature_values)
    if _is_frame(features):
        frame = with_place(features, layout, target)
        return with_kinds(read(frame))
    if not is_partitioned(features):
        return records_of_images(features, "features")
    images, notes = embed_parts(
        features, read, bits or suitable_depth(*target.places.corners()).bits
    )
    return records_of_images(images, "features").noting(*notes)


def _ignored(features: Records, ignore: Sequence[str], *tables: Any) -> set[str]:
    """A name may also be that of another column of either table."""
    columns = [str(name) for table in tables for name in getattr(table, "columns", ())]
    names = list(dict.fromkeys([*features.values, *columns]))
    return {names[column] for column in find_columns(ignore, names, "a column to ignore")}
