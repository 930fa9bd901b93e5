"""Response curves from the models that one fold has trained."""

from collections.abc import Collection

import numpy as np

from featsieve.data.dataset import Dataset, Stream
from featsieve.importance.sweeps import N_POINTS, curve_points, quantile_grid, spread_over, sweep
from featsieve.learners.base import FoldFit
from featsieve.learners.fold_data import FoldData
from featsieve.results.parts import CurvePoint

MOST_CURVES = 50
CURVE_ROWS = 48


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
