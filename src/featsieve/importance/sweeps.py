"""Setting a feature to each value of a grid, over the same rows, for response curves."""

from collections.abc import Collection, Sequence

import numpy as np

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import cells_of, quantiles
from featsieve.data.table import Table
from featsieve.importance.engine import PlainSampler, swapped_predictions
from featsieve.learners.base import FoldData, FoldFit
from featsieve.results.parts import CurvePoint

N_POINTS = 21
BAND = (0.1, 0.9)

MOST_CURVES = 50
CURVE_ROWS = 48


def quantile_grid(table: Table, n_points: int = N_POINTS) -> np.ndarray:
    """(points, columns) of real values: quantiles, or the commonest levels. Some may repeat."""
    cells = cells_of(table.dense())
    ordered = np.sort(cells, axis=0)
    grid = quantiles(ordered, np.linspace(0, 1, n_points))
    n_distinct = 1 + (np.diff(ordered, axis=0) > 0).sum(axis=0)
    for column, name in enumerate(table.names):
        if name in table.levels or n_distinct[column] <= n_points:
            values, counts = np.unique(ordered[:, column], return_counts=True)
            counts[np.isnan(values)] = 0
            commonest = np.argsort(-counts, kind="stable")[: min(n_points, (counts > 0).sum() or 1)]
            grid[:, column] = np.sort(np.resize(values[commonest], n_points))
    return grid


def spread_over(grid: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """A grid of channel values as whole sequences or images of `shape`, channels first."""
    return np.broadcast_to(grid.reshape(*grid.shape, *[1] * len(shape)), (*grid.shape, *shape))


def sweep(model: Model, data: Batch, grid: Batch, features: FeaturePositions) -> np.ndarray:
    """(features, points, rows, outputs): each row with one feature set as in each grid row."""
    rows = np.tile(np.arange(len(data)), len(grid))
    points = np.repeat(np.arange(len(grid)), len(data))
    swept = np.tile(model.predict_all(data)[rows], (len(features), 1, 1))
    for chunk, stretch, predictions in swapped_predictions(
        model, data, features, rows, points, PlainSampler(grid)
    ):
        swept[chunk, stretch] = predictions
    return swept.reshape(len(features), len(grid), len(data), -1)


def curve_points(
    table: Table,
    column: int,
    values: np.ndarray,
    swept: np.ndarray,
    outputs: Sequence[str],
    most_outputs: int = 1,
) -> list[CurvePoint]:
    """One column's (points, rows, outputs) as curves, for the outputs that move most."""
    distinct = np.unique(values, return_index=True)[1]
    distinct = distinct[~np.isnan(values[distinct])]
    mean = swept.mean(axis=1, dtype=float)
    chosen = np.sort(np.argsort(-np.ptp(mean, axis=0), kind="stable")[:most_outputs])
    low, high = np.quantile(swept[:, :, chosen], BAND, axis=1)
    return [
        CurvePoint(
            feature=table.names[column],
            output=outputs[output],
            value=float(values[point]),
            label=table.show(column, values[point]),
            prediction=float(mean[point, output]),
            low=float(low[point, place]),
            high=float(high[point, place]),
        )
        for place, output in enumerate(chosen)
        for point in distinct
    ]


def fold_curves(
    dataset: Dataset,
    k: int,
    data: FoldData,
    fit: FoldFit,
    names: Collection[str],
    n_rows: int = CURVE_ROWS,
) -> dict[str, list[CurvePoint]]:
    """The model's response in fold k, for those of the named columns that it holds."""
    held = np.unique(fit.columns).tolist()
    if not (columns := [column for column in held if data.table.names[column] in names]):
        return {}
    grid = np.zeros((N_POINTS, len(data.columns)))
    grid[:, columns] = quantile_grid(data.table.without_padding().take(columns=columns))
    filled = spread_over(grid, data.table.values.shape[2:])
    rows = dataset.rng(Stream.CURVE_ROWS, k).permutation(len(data.fold.test))[:n_rows]
    positions = [np.flatnonzero(fit.columns == column) for column in columns]
    each = sweep(fit.model, fit.held_out.take(rows), fit.encode(filled), positions)
    outputs = dataset.target.output_names
    return {
        data.table.names[column]: curve_points(data.table, column, grid[:, column], swept, outputs)
        for column, swept in zip(columns, each, strict=True)
    }
