"""The raster study: predict, rebuild the features from the code, and compare."""

from dataclasses import asdict

import numpy as np
import torch

from featsieve.data.folds import subsample
from featsieve.data.names import counted
from featsieve.importance.bottleneck.findings import saturation_warning
from featsieve.report.summary import shown
from featsieve.results.importance import best_first
from featsieve.results.record import Setting, number
from featsieve.results.spatial import Cell, Kept, Lag, SpatialFeature, SpatialImportance
from featsieve.spatial.study import calendar
from featsieve.spatial.study.effects import effects
from featsieve.spatial.study.predictor import Predictor
from featsieve.spatial.study.rebuilding import Rebuilt
from featsieve.spatial.study.rivals import OwnCell, Scores, own_cell_models
from featsieve.spatial.study.scene import HELD_OUT, Scene, span

MOST_SCORED_CELLS = 600_000
ROWS_PER_DROP = 300
MAPPED_FEATURES = 6


def study(
    scene: Scene, target: str, published: bool, rng: np.random.Generator, device: torch.device
) -> SpatialImportance:
    predictor = Predictor(scene, published, rng, device)
    predictor.fit()
    held = subsample(scene.held_out, MOST_SCORED_CELLS // scene.grid.n_cells)
    scores = Scores(scene, held)
    predictions = predictor.predict(held)
    own_cell = own_cell_models(scene, predictor.usual, held, not published, rng)
    rebuilt = Rebuilt(scene, predictor, published, rng, device)
    live = _feature_rows(scene, predictor, rebuilt, own_cell, rng.permutation(held)[:ROWS_PER_DROP])
    # From one station, differences between cells would only be the network's own.
    mapped = best_first(list(live.values()))[:MAPPED_FEATURES] if scene.n_stations > 1 else []
    pictured = _busiest(scene.target[held] - predictor.usual[held])
    by_calendar = calendar.usual_values(scene.target, scene.times, scene.training)
    as_shares = bool(np.nanmin(scene.target) >= 0)
    validation = f"{len(HELD_OUT)} stretches of time held out"
    return SpatialImportance(
        features=tuple(live.get(name, SpatialFeature(name)) for name in scene.features),
        bins=tuple(interval for name in live for interval in rebuilt.of(name).bins),
        lags=tuple(_lag(rebuilt, name, lag) for name in live for lag in range(scene.lags.shape[1])),
        cells=_cells(scene, scene.target[held[pictured]], predictions[pictured]),
        kept=tuple(
            Kept(r.feature, tuple(rebuilt.by_cell(r.feature).round(3).tolist())) for r in mapped
        ),
        effects=effects(scene, by_calendar, as_shares, rng),
        effects_are_shares=as_shares,
        published=published,
        details=_details(scene),
        setting=Setting(target, "regression", len(scene.times), validation, "R²", 0.0),
        score=scores.of(predictions),
        score_calendar=scores.of(by_calendar[held]),
        score_own_cell=scores.of(own_cell.predictions),
        believable=scores.beats(predictions, predictor.usual[held]),
        bits=int(scene.grid.depth.bits),
        shape=scene.grid.shape,
        extent=scene.grid.extent,
        shown_time=str(scene.times[held[pictured]]),
        n_days=scene.times.normalize().nunique() if scene.times.dtype.kind == "M" else None,
        warnings=saturation_warning(list(live.values())) if published else (),
        notes=scene.notes,
    )


def _feature_rows(
    scene: Scene, predictor: Predictor, rebuilt: Rebuilt, own_cell: OwnCell, rows: np.ndarray
) -> dict[str, SpatialFeature]:
    """Of the features that have a channel. Dropping each is scored on `rows`."""
    owners = np.array([channel.feature for channel in scene.channels])
    names = list(dict.fromkeys(owners.tolist()))
    whole, *dropped = predictor.without_each([None, *names], rows)
    return {
        name: SpatialFeature(
            **asdict(rebuilt.of(name).row),
            tree=float(own_cell.tree_importance[owners == name].sum()),
            drop_channel=float(Scores(scene, rows).gain(whole, without).value),
        )
        for name, without in zip(names, dropped, strict=True)
    }


def _lag(rebuilt: Rebuilt, feature: str, lag: int) -> Lag:
    row = rebuilt.of(feature, lag).row
    numbers = (row.importance, row.low, row.high, row.reconstruction_error, row.information)
    return Lag(feature, lag, *numbers)


def _details(scene: Scene) -> str:
    grid = scene.grid
    n_filled = int((~np.isnan(scene.target)).any(axis=0).sum())
    return (
        f"From {span(scene.times)}, with the target in {n_filled:,} of {grid.shape[0]} x "
        f"{grid.shape[1]} cells, each {shown(grid.depth.height_km)} km from south to "
        f"north (geohash depth {grid.depth.bits} bits), and features from "
        f"{counted(scene.n_stations, 'place')}."
    )


def _busiest(unusual: np.ndarray) -> int:
    """A well-covered time that is far from usual, though not the most extreme."""
    coverage = (~np.isnan(unusual)).sum(axis=1)
    covered = np.flatnonzero(coverage >= 0.9 * coverage.max())
    by_size = np.nanmean(np.square(unusual[covered]), axis=1).argsort()
    return int(covered[by_size[len(covered) * 9 // 10]])


def _cells(scene: Scene, real: np.ndarray, predicted: np.ndarray) -> tuple[Cell, ...]:
    grid = scene.grid
    coverage = (~np.isnan(scene.target)).mean(axis=0)
    rows, columns = (axis.ravel() for axis in np.meshgrid(grid.rows, grid.columns, indexing="ij"))
    geohash = grid.depth.geohash(rows, columns)
    latitude, longitude = grid.depth.centres(rows, columns)
    return tuple(
        Cell(
            geohash=str(geohash[cell]),
            latitude=float(latitude[cell]),
            longitude=float(longitude[cell]),
            coverage=float(coverage[cell]),
            real=number(real[cell]),
            predicted=number(predicted[cell]) if coverage[cell] else None,
        )
        for cell in range(grid.n_cells)
    )
