"""Response curves of a selection's features, from the models that the path has trained."""

from collections.abc import Sequence

import numpy as np

from featsieve.data.batches import Batch
from featsieve.data.study import Study
from featsieve.importance.sweeps import N_POINTS, curve_points, quantile_grid, spread_over, sweep
from featsieve.results.parts import CurvePoint
from featsieve.results.selection import SelectedFeature
from featsieve.selection.elimination.procedure import Outcome

MOST_CURVES = 50
ROWS_IF_KEPT = 48
ROWS_IF_DROPPED = 12

Curves = dict[str, list[CurvePoint]]


def selection_curves(
    study: Study, outcome: Outcome, rows: Sequence[SelectedFeature]
) -> tuple[CurvePoint, ...]:
    """A kept column's is from the chosen models; a dropped one's, from those with all features."""
    with_signal = [row for row in rows if row.kept or row.verdict in ("redundant", "weak")]
    wanted = sorted(with_signal, key=lambda row: row.rank)[:MOST_CURVES]
    curves: Curves = {}
    for is_kept, step, n_rows in (
        (True, outcome.chosen, ROWS_IF_KEPT),
        (False, 0, ROWS_IF_DROPPED),
    ):
        names = {row.feature for row in wanted if row.kept == is_kept}
        for k in range(len(outcome.folds)):
            curves |= _in_fold(study, outcome, k, step, names - curves.keys(), n_rows)
    return tuple(point for row in wanted for point in curves.get(row.feature, ()))


def _in_fold(
    study: Study, outcome: Outcome, k: int, step: int, names: set[str], n_rows: int
) -> Curves:
    """For those of the named columns that this fold's model holds."""
    data, at = outcome.folds[k], outcome.steps[step]
    held = np.flatnonzero(np.isin(data.feature_of_column, at.ranked[k]))
    if not (columns := [int(column) for column in held if data.table.names[column] in names]):
        return {}
    grid = np.zeros((N_POINTS, len(data.columns)))
    grid[:, columns] = quantile_grid(data.table.take(columns=columns))
    filled = spread_over(grid, data.table.values.shape[2:])
    rows = study.rng(3, k).permutation(len(data.fold.test))[:n_rows]
    by_judge = []
    for fitted in (at.fitted[judge][k] for judge in outcome.judges):
        positions = [np.flatnonzero(fitted.columns == column) for column in columns]
        donors = Batch((fitted.encode(filled),))
        by_judge.append(sweep(fitted.model, fitted.held_out.take(rows), donors, positions))
    outputs = study.target.outputs
    return {
        data.table.names[column]: curve_points(data.table, column, grid[:, column], swept, outputs)
        for column, swept in zip(columns, np.mean(by_judge, axis=0), strict=True)
    }
