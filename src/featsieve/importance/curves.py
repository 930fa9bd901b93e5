"""How a model's prediction moves as each feature sweeps its range."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from featsieve.data.inputs import as_inputs
from featsieve.importance.subject import examine
from featsieve.importance.sweeps import N_POINTS, curve_points, quantile_grid, sweep
from featsieve.models.borrowing.adapters import is_network
from featsieve.models.scoring.uncertainty import block_mean, block_sums
from featsieve.results.importance import Curves, FeatureImportance

CELLS_FOR_GRID = 5_000_000
CELLS_AT_ONCE = 10_000_000
MOST_OUTPUTS = 10


def response_curves(
    X: Any,
    *,
    model: Any,
    feature_axis: Any = None,
    feature_names: Sequence[str] | None = None,
    n_points: int = N_POINTS,
    n_rows: int = 200,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Curves:
    """Sweep each feature over its own range, in many real rows, and record the prediction.

    A feature only takes values that it has in X: quantiles, or the commonest levels. A channel of
    a sequence or an image is set to one value throughout.

    Parameters
    ----------
    X, model, feature_axis, feature_names, groups, time, sample_weight, random_state
        As in `perturbation_importance`.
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
    inputs = as_inputs(X, feature_axis, feature_names, numeric=is_network(model))
    with examine(
        model,
        inputs,
        groups=groups,
        time=time,
        sample_weight=sample_weight,
        random_state=random_state,
    ) as subject:
        chances = subject.weights[subject.rows] / subject.weights.sum()
        size = min(n_rows, len(chances))
        is_weighted = bool(np.ptp(chances))
        rows = subject.rng.choice(subject.rows, size, replace=is_weighted, p=chances)
        sample = subject.sample(
            max(
                200,
                CELLS_FOR_GRID // int(np.sum([np.prod(p.shape[1:]) for p in inputs.batch.parts])),
            )
        )
        tables = inputs.tables(sample)
        grids = [quantile_grid(table, n_points) for table in tables]
        grid = inputs.grid_batch(sample, grids)
        outputs = subject.borrowed.output_names()
        columns = [
            (t, c, g[:, c]) for t, g in zip(tables, grids, strict=True) for c in range(g.shape[1])
        ]
        positions = inputs.positions
        base = inputs.batch.take(rows)
        points = []
        ranges = []
        step = max(1, CELLS_AT_ONCE // (n_points * size * len(outputs)))
        for start in range(0, len(positions), step):
            swept = sweep(subject.borrowed.model, base, grid, positions[start : start + step])
            ranges.append(np.ptp(swept, axis=1).max(axis=-1))
            for column, curve in zip(columns[start : start + step], swept, strict=True):
                points += curve_points(*column, curve, outputs, MOST_OUTPUTS)
    blocks = subject.blocks[rows]
    n_blocks = subject.blocks.max() + 1
    swing = block_mean(
        block_sums(np.vstack(ranges), n_blocks, blocks), np.bincount(blocks, None, n_blocks)
    )
    numbers = zip(
        inputs.names, swing.value.tolist(), swing.low.tolist(), swing.high.tolist(), strict=True
    )
    features = tuple(FeatureImportance(*row) for row in numbers)
    return Curves(features=features, points=tuple(points), n_rows=size, notes=subject.notes)
