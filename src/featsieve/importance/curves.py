"""How a model's prediction moves as each feature sweeps its range."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from featsieve.adapters.wrapping import is_network
from featsieve.data.inputs import as_inputs
from featsieve.data.rows import RowMetadata, as_seed
from featsieve.importance.context import ModelContext, model_context
from featsieve.importance.sweeps import N_POINTS, curve_points, quantile_grid, sweep
from featsieve.report.progress import showing_progress
from featsieve.results.importance import Curves, FeatureImportance
from featsieve.results.parts import CurvePoint
from featsieve.stats.uncertainty import block_mean, block_sums

CELLS_FOR_GRID = 5_000_000
FEWEST_FOR_GRID = 200
CELLS_AT_ONCE = 10_000_000
MOST_OUTPUTS = 10


def response_curves(
    X: Any,
    *,
    model: Any,
    feature_axis: Any = None,
    feature_names: Sequence[str] | None = None,
    padding: str | None = "auto",
    n_points: int = N_POINTS,
    n_rows: int = 200,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> Curves:
    """Sweep each feature over its own range, in many real rows, and record the prediction.

    A feature only takes values that it has in X: quantiles, or the commonest levels. A channel of
    a sequence or an image is set to one value throughout.

    Parameters
    ----------
    X, model, feature_axis, feature_names, padding, groups, time, sample_weight
        As in `perturbation_importance`.
    random_state, verbose
        As in `FeatureSieve`.
    n_points : int
        The most values per feature.
    n_rows : int
        The most rows to sweep in.

    Returns
    -------
    Curves
        `to_frame(by="point")` has the mean prediction and the middle 80% of rows at each value.
        A feature's `importance` is the range that its sweep covers, averaged over rows.

    Examples
    --------
    >>> import featsieve as fs
    >>> curves = fs.response_curves(X, model=lambda rows: 3 * rows.dose)
    >>> points = curves.to_frame(by="point").query("feature == 'dose'")
    >>> (points.prediction / points.value).round(6).unique().tolist()
    [3.0]
    """
    if min(n_points, n_rows) < 2:
        raise ValueError(
            f"n_points and n_rows must be at least 2, but are {n_points} and {n_rows}."
        )
    inputs = as_inputs(X, feature_axis, feature_names, numeric=is_network(model), padding=padding)
    metadata = RowMetadata(groups, time, sample_weight)
    seed = as_seed(random_state)
    with showing_progress(verbose), model_context(model, inputs, None, metadata, seed) as context:
        chances = context.weights[context.rows] / context.weights.sum()
        size = min(n_rows, len(chances))
        rows = context.rng.choice(context.rows, size, replace=bool(np.ptp(chances)), p=chances)
        points, ranges = _sweep_each(context, rows, n_points)
    blocks = context.blocks[rows]
    n_blocks = context.blocks.max() + 1
    swing = block_mean(block_sums(ranges, n_blocks, blocks), np.bincount(blocks, None, n_blocks))
    numbers = np.column_stack([swing.value, swing.low, swing.high]).tolist()
    features = [
        FeatureImportance(name, *values) for name, values in zip(inputs.names, numbers, strict=True)
    ]
    return Curves(features=tuple(features), points=tuple(points), n_rows=size, notes=context.notes)


def _sweep_each(
    context: ModelContext, rows: np.ndarray, n_points: int
) -> tuple[list[CurvePoint], np.ndarray]:
    """Every curve's points, and (features, rows) of the range that each sweep covers."""
    inputs = context.inputs
    n_cells = sum(prod(part.shape[1:]) for part in inputs.batch.parts)
    sample = context.sample(max(FEWEST_FOR_GRID, CELLS_FOR_GRID // n_cells))
    tables = inputs.tables(sample)
    grids = [quantile_grid(table, n_points) for table in tables]
    columns = [
        (table, column, values)
        for table, grid in zip(tables, grids, strict=True)
        for column, values in enumerate(grid.T)
    ]
    base = inputs.batch.take(rows)
    grid = inputs.grid_batch(sample, grids)
    outputs = context.wrapped.output_names()
    positions, points, ranges = inputs.positions, [], []
    step = max(1, CELLS_AT_ONCE // (n_points * len(rows) * len(outputs)))
    for start in range(0, len(positions), step):
        swept = sweep(context.wrapped.model, base, grid, positions[start : start + step])
        ranges.append(np.ptp(swept, axis=1).max(axis=-1))
        for column, curve in zip(columns[start : start + step], swept, strict=True):
            points += curve_points(*column, curve, outputs, MOST_OUTPUTS)
    return points, np.vstack(ranges)
