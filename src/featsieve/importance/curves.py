"""How a model's prediction moves as each feature sweeps its range."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from featsieve.data.batches import Batch
from featsieve.data.rows import RowMetadata, as_seed
from featsieve.importance.context import ModelCall, ModelContext, model_context
from featsieve.importance.sweeps import N_POINTS, curve_points, quantile_grid, sweep_columns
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
    y: Any = None,
    *,
    model: Any,
    output: Any = None,
    fixed: Any = (),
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
    a sequence or an image keeps its shape: it is shifted to each mean, or stretched to each
    spread, whichever moves the prediction more.

    Parameters
    ----------
    X, model, output, fixed, feature_axis, feature_names, padding, groups, time, sample_weight
        As in `perturbation_importance`.
    y : key or place, optional
        Which field of a DataLoader is the target, and so no input. Curves use no target.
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
    naming = {
        "feature_axis": feature_axis,
        "feature_names": feature_names,
        "padding": padding,
        "fixed": fixed,
    }
    metadata = RowMetadata(groups, time, sample_weight)
    call = ModelCall(model, X, y, metadata, as_seed(random_state), naming, output).gathered()
    with showing_progress(verbose), model_context(call, uses_y=False) as context:
        chances = context.weights[context.rows] / context.weights.sum()
        size = min(n_rows, len(chances))
        rows = context.rng.choice(context.rows, size, replace=bool(np.ptp(chances)), p=chances)
        points, ranges = _sweep_each(context, rows, n_points)
    blocks = context.blocks[rows]
    n_blocks = context.blocks.max() + 1
    swing = block_mean(block_sums(ranges, n_blocks, blocks), np.bincount(blocks, None, n_blocks))
    numbers = np.column_stack([swing.value, swing.low, swing.high]).tolist()
    features = [
        FeatureImportance(name, *values)
        for name, values in zip(context.inputs.names, numbers, strict=True)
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
    base, grid = inputs.batch.take(rows), inputs.grid_batch(sample, grids)
    outputs, positions = context.wrapped.output_names(), iter(inputs.positions)
    step = max(1, CELLS_AT_ONCE // (n_points * len(rows) * len(outputs)))
    numbers = [number for number, one in enumerate(inputs.inputs) if not one.is_fixed]
    points, ranges = [], []
    for number, table, typed, values in zip(
        numbers, tables, inputs.tables(rows), grids, strict=True
    ):
        finish = partial(_with_input, base, number)
        for start in range(0, len(table.names), step):
            some = dict(
                zip(range(start, min(start + step, len(table.names))), positions, strict=False)
            )
            found = sweep_columns(
                context.wrapped.model, base, table, typed.values, some, (values, grid), finish
            )
            for column in some:
                ranges.append(found[column].ranges)
                points += curve_points(table, column, found[column], outputs, MOST_OUTPUTS)
    return points, np.array(ranges)


def _with_input(base: Batch, number: int, moved: np.ndarray, rows: np.ndarray) -> Batch:
    """These rows, with one input's channels moved. Padding stays, and whole numbers stay in
    range."""
    batch = base.take(rows)
    part, moved = batch.parts[number], np.moveaxis(moved, 1, batch.axes[number])
    if part.dtype.kind != "f":
        moved = np.rint(moved).clip(base.parts[number].min(), base.parts[number].max())
    changed = np.where(np.isnan(moved), part, moved).astype(part.dtype)
    return replace(batch, parts=(*batch.parts[:number], changed, *batch.parts[number + 1 :]))
