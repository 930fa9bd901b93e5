"""The raster study: predict, rebuild the features from the code, and compare."""

from dataclasses import asdict
from functools import partial

import numpy as np
import torch
from torch import Tensor

from featsieve.data.folds import Fold, thinned
from featsieve.data.table import Table
from featsieve.importance.bottleneck.findings import Finding, findings, saturation_warning
from featsieve.importance.bottleneck.originals import Originals, Scales
from featsieve.importance.bottleneck.reconstruction import N_SLOTS, Rows, Tally, reconstruct
from featsieve.models.networks.raster import RasterDecoder
from featsieve.results.record import Setting, number
from featsieve.results.spatial import Cell, Kept, Lag, SpatialFeature, SpatialImportance
from featsieve.spatial.study import calendar
from featsieve.spatial.study.predictor import Predictor
from featsieve.spatial.study.rivals import Scores, own_cell_models
from featsieve.spatial.study.scene import HELD_OUT, Channel, Scene

MOST_SCORED_CELLS = 600_000
ROWS_PER_DROP = 300
MAPPED_FEATURES = 6
SAMPLED_CELLS = 20_000


def study(
    scene: Scene, target: str, published: bool, rng: np.random.Generator, device: torch.device
) -> SpatialImportance:
    predictor = Predictor(scene, published, rng, device)
    predictor.fit()
    held = thinned(scene.held_out, MOST_SCORED_CELLS // scene.grid.n_cells)
    scores = Scores(scene, held)
    predictions = predictor.predict(held)
    own_cell = own_cell_models(scene, predictor.usual, held, not published, rng)
    columns, tally, found = _rebuild(scene, predictor, published, rng, device)

    def best(feature: str, lag: int | None = None) -> int:
        mine = [
            i for i, (c, at) in enumerate(columns) if c.feature == feature and lag in (None, at)
        ]
        return max(mine, key=lambda column: found[column][0].importance)

    live = list(dict.fromkeys(channel.feature for channel in scene.channels))
    some = rng.permutation(held)[:ROWS_PER_DROP]
    whole, *dropped = predictor.without_each([None, *live], some)
    rows = {name: SpatialFeature(name) for name in scene.features}
    for name, without in zip(live, dropped, strict=True):
        is_mine = [channel.feature == name for channel in scene.channels]
        rows[name] = SpatialFeature(
            **asdict(found[best(name)][0]),
            tree=float(own_cell.tree_importance[is_mine].sum()),
            drop_channel=float(Scores(scene, some).gain(whole, without).value),
        )
    lags = [(lag, found[best(name, lag)][0]) for name in live for lag in range(scene.lags.shape[1])]
    leading = sorted(live, key=lambda name: -rows[name].importance)[:MAPPED_FEATURES]
    kept = 1 - np.sqrt(tally.by_cell[0] / np.maximum(tally.by_cell[1], 1e-9)).clip(0, 1)
    shown = _busiest(scene.target[held] - predictor.usual[held])
    by_calendar = calendar.usual_values(scene.target, scene.times, scene.training)[held]
    validation = f"{len(HELD_OUT)} stretches of time held out"
    height, width = scene.grid.shape
    return SpatialImportance(
        features=tuple(rows.values()),
        bins=tuple(one for name in live for one in found[best(name)][1]),
        lags=tuple(
            Lag(r.feature, lag, r.importance, r.low, r.high, r.reconstruction_error, r.information)
            for lag, r in lags
        ),
        cells=_cells(scene, scene.target[held[shown]], predictions[shown]),
        kept=tuple(Kept(name, tuple(kept[best(name)].round(3).tolist())) for name in leading),
        published=published,
        details=f"Geohash depth {scene.grid.depth.bits} bits: {height} x {width} cells.",
        setting=Setting(target, "regression", len(scene.times), validation, "R²", 0.0),
        score=scores.of(predictions),
        score_calendar=scores.of(by_calendar),
        score_own_cell=scores.of(own_cell.predictions),
        believable=bool(scores.gain(predictions, predictor.usual[held]).low > 0),
        bits=int(scene.grid.depth.bits),
        shape=scene.grid.shape,
        extent=scene.grid.extent,
        shown_time=str(scene.times[held[shown]]),
        warnings=saturation_warning([rows[name] for name in live]) if published else (),
        notes=scene.notes,
    )


def _rebuild(
    scene: Scene,
    predictor: Predictor,
    published: bool,
    rng: np.random.Generator,
    device: torch.device,
) -> tuple[list[tuple[Channel, int]], Tally, list[Finding]]:
    """Each channel at each lag is a column. Unless published, its daily cycle is taken out, since
    any code that tells the time could rebuild that."""
    training, n_lags = scene.training, scene.lags.shape[1]
    numbers = [i for i, channel in enumerate(scene.channels) if not channel.is_indicator]
    columns = [(scene.channels[i], lag) for lag in range(n_lags) for i in numbers]
    cycles = np.zeros((len(scene.times), len(columns)), dtype=np.float32)
    if not published:
        levels = scene.images.mean(axis=2)[scene.lags][..., numbers].reshape(len(cycles), -1)
        cycles[:] = np.array(
            [calendar.shared_cycle(c[:, None], scene.times, training) for c in levels.T]
        ).T
    centre = np.array([channel.centre for channel, _ in columns])[:, None]
    spread = np.array([channel.spread for channel, _ in columns])[:, None]

    def in_units(rows: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """(rows, columns, cells): all cells, or one given cell of each row."""
        at = (scene.lags[rows, :, None], numbers)
        scores = scene.images[at] if cells is None else scene.images[(*at, cells[:, None, None])]
        scores = scores.reshape(len(rows), len(columns), -1)
        values = centre + spread * (scores - cycles[rows, :, None])
        return values * (np.abs(values) > 1e-6 * spread)  # So that no rain is exactly 0 again.

    def fetch(rows: Tensor) -> Tensor:
        return torch.from_numpy(scales.standardise(in_units(rows.numpy()))).to(device)

    sample = in_units(
        np.resize(rng.permutation(training), SAMPLED_CELLS),
        rng.integers(scene.grid.n_cells, size=SAMPLED_CELLS),
    )
    scales = Scales.learn(Table(tuple(channel.feature for channel, _ in columns), sample))
    tally = reconstruct(
        lambda rows: predictor.network.encoder(predictor.noisy(rows)),
        partial(RasterDecoder, shape=scene.grid.shape, n_columns=len(columns), n_bins=N_SLOTS),
        Originals(scales, fetch, device),
        Rows(Fold(training, scene.held_out), np.ones(len(cycles)), scene.blocks),
        rng,
    )
    return columns, tally, findings(tally, scales, published)


def _busiest(unusual: np.ndarray) -> int:
    """A well-covered time that is far from usual, though not the most extreme."""
    coverage = (~np.isnan(unusual)).sum(axis=1)
    covered = np.flatnonzero(coverage >= 0.9 * coverage.max())
    return int(
        covered[np.nanmean(np.square(unusual[covered]), axis=1).argsort()[len(covered) * 9 // 10]]
    )


def _cells(scene: Scene, real: np.ndarray, predicted: np.ndarray) -> tuple[Cell, ...]:
    grid = scene.grid
    coverage = (~np.isnan(scene.target)).mean(axis=0)
    rows, columns = (axis.ravel() for axis in np.meshgrid(grid.rows, grid.columns, indexing="ij"))
    facts = [grid.depth.geohash(rows, columns), *grid.depth.centres(rows, columns), coverage]
    shown = zip(
        map(number, real), map(number, np.where(coverage > 0, predicted, np.nan)), strict=True
    )
    return tuple(
        Cell(*own, *pair) for *own, pair in zip(*(f.tolist() for f in facts), shown, strict=True)
    )
