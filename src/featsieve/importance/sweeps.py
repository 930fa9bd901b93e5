"""Setting a feature to each value of a grid, over the same rows, for response curves."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from featsieve.adapters.model import Model
from featsieve.data.axes import FeaturePositions, PositionIndex, RowIndex
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import cells_of, quantiles
from featsieve.data.table import Table
from featsieve.importance.channel_sweeps import KINDS, ChannelSampler, can_move, statistic_grid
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


def sweep(
    model: Model, data: Batch, grid: Batch | ChannelSampler, features: FeaturePositions
) -> np.ndarray:
    """(features, points, rows, outputs): each row with one feature set as at each point."""
    sampler, n_points = (
        (PlainSampler(grid), len(grid)) if isinstance(grid, Batch) else (grid, len(grid.grid))
    )
    rows = np.tile(np.arange(len(data)), n_points)
    points = np.repeat(np.arange(n_points), len(data))
    swept = np.tile(model.predict_all(data)[rows], (len(features), 1, 1))
    for chunk, stretch, predictions in swapped_predictions(
        model, data, features, rows, points, sampler
    ):
        swept[chunk, stretch] = predictions
    return swept.reshape(len(features), n_points, len(data), -1)


class Sweep(NamedTuple):
    kind: str  # What is set: the "value", or a channel's "mean" or "spread".
    grid: np.ndarray
    predictions: np.ndarray  # (points, rows, outputs)

    @property
    def ranges(self) -> np.ndarray:
        """For each row: how far the output moves that moves most."""
        return np.ptp(self.predictions, axis=0).max(axis=-1)


def sweep_columns(
    model: Model,
    data: Batch,
    table: Table,
    rows: np.ndarray,
    positions: Mapping[int, PositionIndex],
    plain: tuple[np.ndarray, Batch],
    finish: Callable[[np.ndarray, RowIndex], Batch],
) -> dict[int, Sweep]:
    """For some of the table's columns, in the `rows` that are typed like it and held by `data`.

    `plain` is a grid of real values, and the same as a batch. A channel gets whichever of its
    sweeps moves the prediction more. `finish` is as for `ChannelSampler`.
    """
    moves = np.zeros(len(table.names), bool) if table.is_flat else can_move(table.values)
    found = {}
    if still := [column for column in positions if not moves[column]]:
        swept = sweep(model, data, plain[1], [positions[column] for column in still])
        found = {
            c: Sweep("value", plain[0][:, c], one) for c, one in zip(still, swept, strict=True)
        }
    moving = [column for column in positions if moves[column]]
    for kind in KINDS if moving else ():
        grid = statistic_grid(table.values, kind, len(plain[0]))
        swept = sweep(
            model, data, ChannelSampler(rows, kind, grid, finish), [positions[c] for c in moving]
        )
        for column, predictions in zip(moving, swept, strict=True):
            one = Sweep(kind, grid[:, column], predictions)
            if column not in found or one.ranges.mean() > found[column].ranges.mean():
                found[column] = one
    return found


def curve_points(
    table: Table,
    column: int,
    found: Sweep,
    outputs: Sequence[str],
    most_outputs: int = 1,
) -> list[CurvePoint]:
    """One column's curves, for the outputs that move most."""
    kind, values, swept = found
    distinct = np.unique(values, return_index=True)[1]
    distinct = distinct[~np.isnan(values[distinct])]
    mean = swept.mean(axis=1, dtype=float)
    chosen = np.sort(np.argsort(-np.ptp(mean, axis=0), kind="stable")[:most_outputs])
    low, high = np.quantile(swept[:, :, chosen], BAND, axis=1)
    # Rows differ far more in their level than in their response, which would hide the curve.
    shown = swept[:, :, chosen]
    centred = np.quantile(shown - shown.mean(axis=0) + shown.mean(axis=(0, 1)), BAND, axis=1)
    centred = centred.clip(shown.min(axis=(0, 1)), shown.max(axis=(0, 1)))  # As probabilities must.
    n_levels = len(table.levels.get(table.names[column], ()))
    return [
        CurvePoint(
            feature=table.names[column],
            output=outputs[output],
            value=float(values[point]),
            label=table.show(column, values[point]),
            prediction=float(mean[point, output]),
            low=float(low[point, place]),
            high=float(high[point, place]),
            swept=kind,
            centred_low=float(centred[0, point, place]),
            centred_high=float(centred[1, point, place]),
            levels_left_out=max(n_levels - len(distinct), 0),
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
    positions = {column: np.flatnonzero(fit.columns == column) for column in columns}
    table, raw = data.table.without_padding(), data.table.values[data.fold.test[rows]]

    def encoded(moved: np.ndarray, at: RowIndex) -> Batch:
        return fit.encode(np.where(np.isnan(moved), raw[at], moved))

    typed, plain = table.values[data.fold.test[rows]], (grid, fit.encode(filled))
    each = sweep_columns(
        fit.model, fit.held_out.take(rows), table, typed, positions, plain, encoded
    )
    outputs = dataset.target.output_names
    return {table.names[c]: curve_points(table, c, found, outputs) for c, found in each.items()}
