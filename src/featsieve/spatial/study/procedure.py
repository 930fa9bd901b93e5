"""The raster study: predict, rebuild the features from the code, and compare."""

from dataclasses import asdict

import numpy as np
import torch

from featsieve.data.names import counted
from featsieve.data.rows import subsample
from featsieve.importance.bottleneck.feature_results import saturation_warning
from featsieve.report.summary import shown
from featsieve.results.importance import best_first
from featsieve.results.record import Setting, number
from featsieve.results.spatial import Cell, Kept, Lag, SpatialFeature, SpatialImportance
from featsieve.spatial.study import calendar
from featsieve.spatial.study.baselines import OwnCell, Scores, own_cell_models
from featsieve.spatial.study.dataset import HELD_OUT, RasterDataset, span
from featsieve.spatial.study.effects import effects
from featsieve.spatial.study.model import RasterModel
from featsieve.spatial.study.rebuilding import Rebuilt

MOST_SCORED_CELLS = 600_000
ROWS_PER_DROP = 300
MAPPED_FEATURES = 6


def study(
    dataset: RasterDataset,
    target: str,
    published: bool,
    rng: np.random.Generator,
    device: torch.device,
) -> SpatialImportance:
    predictor = RasterModel(dataset, published, rng, device)
    predictor.fit()
    held = subsample(dataset.held_out, MOST_SCORED_CELLS // dataset.grid.n_cells)
    scores = Scores(dataset, held)
    predictions = predictor.predict(held)
    own_cell = own_cell_models(dataset, predictor.usual, held, not published, rng)
    rebuilt = Rebuilt(dataset, predictor, published, rng, device)
    live = _feature_rows(
        dataset, predictor, rebuilt, own_cell, rng.permutation(held)[:ROWS_PER_DROP]
    )
    # From one station, differences between cells would only be the network's own.
    mapped = best_first(list(live.values()))[:MAPPED_FEATURES] if dataset.n_stations > 1 else []
    pictured = _busiest(dataset.target[held] - predictor.usual[held])
    by_calendar = predictor.usual
    if published:
        by_calendar = calendar.usual_values(dataset.target, dataset.times, dataset.training)
    as_shares = bool(np.nanmin(dataset.target) >= 0)
    validation = f"{len(HELD_OUT)} stretches of time held out"
    return SpatialImportance(
        features=tuple(live.get(name, SpatialFeature(name)) for name in dataset.features),
        bins=tuple(interval for name in live for interval in rebuilt.of(name).bins),
        lags=tuple(
            _lag(rebuilt, name, lag) for name in live for lag in range(dataset.lags.shape[1])
        ),
        cells=_cells(dataset, dataset.target[held[pictured]], predictions[pictured]),
        kept=tuple(
            Kept(r.feature, tuple(rebuilt.by_cell(r.feature).round(3).tolist())) for r in mapped
        ),
        effects=effects(dataset, by_calendar, as_shares, rng),
        effects_are_shares=as_shares,
        published=published,
        details=_details(dataset),
        setting=Setting(target, "regression", len(dataset.times), validation, "R²", 0.0),
        score=scores.of(predictions),
        score_calendar=scores.of(by_calendar[held]),
        score_own_cell=scores.of(own_cell.predictions),
        believable=scores.beats(predictions, predictor.usual[held]),
        bits=int(dataset.grid.depth.bits),
        shape=dataset.grid.shape,
        extent=dataset.grid.extent,
        shown_time=str(dataset.times[held[pictured]]),
        n_days=dataset.times.normalize().nunique() if dataset.times.dtype.kind == "M" else None,
        warnings=saturation_warning(list(live.values())) if published else (),
        notes=dataset.notes,
    )


def _feature_rows(
    dataset: RasterDataset,
    predictor: RasterModel,
    rebuilt: Rebuilt,
    own_cell: OwnCell,
    rows: np.ndarray,
) -> dict[str, SpatialFeature]:
    """Of the features that have a channel. Dropping each is scored on `rows`."""
    owners = np.array([channel.feature for channel in dataset.channels])
    names = list(dict.fromkeys(owners.tolist()))
    scores = Scores(dataset, rows)
    whole, *dropped = predictor.without_each([None, *names], rows)
    return {
        name: SpatialFeature(
            **asdict(rebuilt.of(name).row),
            tree=float(own_cell.tree_importance[owners == name].sum()),
            drop_channel=float(scores.gain(whole, without).value),
        )
        for name, without in zip(names, dropped, strict=True)
    }


def _lag(rebuilt: Rebuilt, feature: str, lag: int) -> Lag:
    row = rebuilt.of(feature, lag).row
    numbers = (row.importance, row.low, row.high, row.reconstruction_error, row.information)
    return Lag(feature, lag, *numbers)


def _details(dataset: RasterDataset) -> str:
    grid = dataset.grid
    n_filled = int((~np.isnan(dataset.target)).any(axis=0).sum())
    return (
        f"From {span(dataset.times)}, with the target in {n_filled:,} of {grid.shape[0]} x "
        f"{grid.shape[1]} cells, each {shown(grid.depth.height_km)} km from south to "
        f"north (geohash depth {grid.depth.bits} bits), and features from "
        f"{counted(dataset.n_stations, 'place')}."
    )


def _busiest(unusual: np.ndarray) -> int:
    """A well-covered time that is far from usual, though not the most extreme."""
    coverage = (~np.isnan(unusual)).sum(axis=1)
    covered = np.flatnonzero(coverage >= 0.9 * coverage.max())
    by_size = np.nanmean(np.square(unusual[covered]), axis=1).argsort()
    return int(covered[by_size[len(covered) * 9 // 10]])


def _cells(dataset: RasterDataset, real: np.ndarray, predicted: np.ndarray) -> tuple[Cell, ...]:
    grid = dataset.grid
    coverage = (~np.isnan(dataset.target)).mean(axis=0)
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
