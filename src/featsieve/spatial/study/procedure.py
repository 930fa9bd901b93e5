"""The raster study: predict, rebuild the features from the code, and compare."""

from dataclasses import replace

import numpy as np
import torch

from featsieve.data.names import counted, listed
from featsieve.importance.bottleneck.feature_results import saturation_warning
from featsieve.importance.bottleneck.rebucketing import NOTHING_TO_BUCKET, compared
from featsieve.report.progress import tracked
from featsieve.report.summary import shown
from featsieve.results.importance import best_first
from featsieve.results.record import Setting, number
from featsieve.results.spatial import Cell, Kept, SpatialFeature, SpatialImportance
from featsieve.spatial.study import calendar
from featsieve.spatial.study.baselines import Scores
from featsieve.spatial.study.dataset import N_FOLDS, N_STRETCHES, AlignedData, span
from featsieve.spatial.study.effects import find_effects
from featsieve.spatial.study.folds import FoldResult, mean_row, run_fold

MAPPED_FEATURES = 6


def study(
    data: AlignedData,
    target: str,
    published: bool,
    rebucket: bool,
    rng: np.random.Generator,
    device: torch.device,
) -> SpatialImportance:
    # Dropping each feature costs as much as all the rest, and is only there for comparison.
    folds = [
        run_fold(data.fold(k), published, k == 0, rng, device)
        for k in tracked(range(N_FOLDS), "Holding out stretches of time")
    ]
    live = _mean_features(folds)
    held, predictions = _joined(folds)
    scores = Scores(data.target, held)
    having = {name: [fold for fold in folds if name in fold.features] for name in live}
    # From one station, differences between cells would only be the network's own.
    mapped = best_first(list(live.values()))[:MAPPED_FEATURES] if len(data.stations) > 1 else []
    pictured = _busiest(data.target[held] - predictions["usual"])
    idle = [name for name in folds[0].names if name not in live]
    effects = find_effects(data, {name: row.bucket_edges for name, row in live.items()})
    validation = f"{N_STRETCHES} stretches of time held out in turn"
    result = SpatialImportance(
        features=tuple(live.get(name, SpatialFeature(name)) for name in folds[0].names),
        bins=tuple(interval for name in live for interval in having[name][0].bins[name]),
        lags=tuple(
            mean_row(rows)
            for name in live
            for rows in zip(*(fold.lags[name] for fold in having[name]), strict=True)
        ),
        cells=_cells(data, data.target[held[pictured]], predictions["network"][pictured]),
        kept=tuple(_kept(row.feature, having[row.feature]) for row in mapped),
        effects=effects.ranges,
        contrasts=effects.contrasts,
        places=effects.places,
        periods=effects.periods,
        effects_are_shares=effects.are_shares,
        published=published,
        details=_details(data),
        setting=Setting(target, "regression", len(data.times), validation, "R²", 0.0),
        score=scores.of(predictions["network"]),
        score_calendar=scores.of(predictions["calendar"]),
        score_own_cell=scores.of(predictions["own cell"]),
        believable=scores.beats(predictions["network"], predictions["usual"]),
        bits=int(data.grid.depth.bits),
        shape=data.grid.shape,
        extent=data.grid.extent,
        shown_time=str(data.times[held[pictured]]),
        n_days=calendar.n_days(data.times),
        has_season=bool(calendar.season(data.times).any()),
        in_utc=str(getattr(data.times, "tz", None)) == "UTC",
        warnings=saturation_warning(list(live.values())) if published else (),
        notes=data.notes + (f"Constant or empty, with importance 0: {listed(idle)}.",) * bool(idle),
    )
    return _with_second_pass(result, data, folds, rng, device) if rebucket else result


def _with_second_pass(
    first: SpatialImportance,
    data: AlignedData,
    folds: list[FoldResult],
    rng: np.random.Generator,
    device: torch.device,
) -> SpatialImportance:
    """Each fold takes the edges that its own network found."""
    plain = {
        one.feature for one in data.series(data.moments[:1]) if not (one.is_angle or one.level)
    }
    names = [row.feature for row in first.features if row.is_piecewise and row.feature in plain]
    if not names:
        return replace(first, notes=(*first.notes, NOTHING_TO_BUCKET))
    again = []
    for k, fold in enumerate(tracked(folds, "Training on buckets")):
        edges = {n: fold.features[n].bucket_edges for n in names if n in fold.features}
        dataset = data.fold(k, {name: found for name, found in edges.items() if found})
        again.append(run_fold(dataset, first.published, False, rng, device))
    second, (held, predictions) = _mean_features(again), _joined(again)
    return replace(
        first,
        features=tuple(compared(row, second.get(row.feature, row)) for row in first.features),
        rebucketed=tuple(names),
        score_rebucketed=Scores(data.target, held).of(predictions["network"]),
    )


def _mean_features(folds: list[FoldResult]) -> dict[str, SpatialFeature]:
    each = {n: [fold.features[n] for fold in folds if n in fold.features] for n in folds[0].names}
    return {name: mean_row(rows) for name, rows in each.items() if rows}


def _joined(folds: list[FoldResult]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The held-out rows of all folds in order of time, and each model's predictions for them."""
    order = np.argsort(rows := np.concatenate([fold.rows for fold in folds]))
    return rows[order], {
        model: np.concatenate([fold.predictions[model] for fold in folds])[order]
        for model in folds[0].predictions
    }


def _kept(feature: str, folds: list[FoldResult]) -> Kept:
    by_cell = np.mean([fold.by_cell[feature] for fold in folds], axis=0)
    return Kept(feature, tuple(by_cell.round(3).tolist()))


def _details(data: AlignedData) -> str:
    grid = data.grid
    n_filled = int((~np.isnan(data.target)).any(axis=0).sum())
    return (
        f"From {span(data.times)}, with the target in {counted(n_filled, 'cell')} and features "
        f"from {counted(len(data.stations), 'place')}. A cell is {shown(grid.depth.height_km)} km "
        f"from south to north (geohash depth: bits={grid.depth.bits})."
    )


def _busiest(unusual: np.ndarray) -> int:
    """A well-covered time that is far from usual, though not the most extreme."""
    coverage = (~np.isnan(unusual)).sum(axis=1)
    covered = np.flatnonzero(coverage >= 0.9 * coverage.max())
    by_size = np.nanmean(np.square(unusual[covered]), axis=1).argsort()
    return int(covered[by_size[len(covered) * 9 // 10]])


def _cells(data: AlignedData, real: np.ndarray, predicted: np.ndarray) -> tuple[Cell, ...]:
    grid = data.grid
    coverage = (~np.isnan(data.target)).mean(axis=0)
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
            name=data.names.get(cell),
        )
        for cell in range(grid.n_cells)
    )
