"""Response curves from the models that one fold has trained."""

from collections.abc import Collection, Sequence

import numpy as np

from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.importance.sweeps import N_POINTS, curve_points, quantile_grid, spread_over, sweep
from featsieve.learners.built_in import FoldData, FoldFit
from featsieve.results.parts import CurvePoint

MOST_CURVES = 50
CURVE_ROWS = 48


def fold_curves(
    dataset: Dataset,
    k: int,
    data: FoldData,
    learners: Sequence[FoldFit],
    names: Collection[str],
    n_rows: int = CURVE_ROWS,
) -> dict[str, list[CurvePoint]]:
    """The judges' mean response in fold k, for those of the named columns that they hold."""
    held = np.unique(learners[0].columns).tolist()
    if not (columns := [column for column in held if data.table.names[column] in names]):
        return {}
    grid = np.zeros((N_POINTS, len(data.columns)))
    grid[:, columns] = quantile_grid(data.table.without_padding().take(columns=columns))
    filled = spread_over(grid, data.table.values.shape[2:])
    rows = dataset.rng(3, k).permutation(len(data.fold.test))[:n_rows]
    by_learner = []
    for fitted in learners:
        positions = [np.flatnonzero(fitted.columns == column) for column in columns]
        donors = Batch((fitted.encode(filled),))
        by_learner.append(sweep(fitted.model, fitted.held_out.take(rows), donors, positions))
    outputs = dataset.target.outputs
    return {
        data.table.names[column]: curve_points(data.table, column, grid[:, column], swept, outputs)
        for column, swept in zip(columns, np.mean(by_learner, axis=0), strict=True)
    }
