"""Long tables: select on a sample, check the dropped columns on all rows, and select again."""

from collections.abc import Collection

import numpy as np
from scipy import sparse, special

from featsieve.data.axes import Cells, ColumnIndex, FeatureIndex, Outputs
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset
from featsieve.data.names import in_order
from featsieve.data.rows import Fold, subsample
from featsieve.data.source import DataSource
from featsieve.data.table import Table
from featsieve.learners.base import FoldData
from featsieve.learners.trees import Trees
from featsieve.selection.request import Request
from featsieve.selection.trial import Trial
from featsieve.stats.uncertainty import benjamini_hochberg

BIN_EDGES = np.linspace(0, 1, 7)
ROWS_FOR_EDGES = 5000
MOST_DIRECTIONS, MOST_TARGET_DIRECTIONS = 3, 12


def second_sample(source: DataSource, first: Trial, request: Request) -> Dataset | None:
    """More rows but fewer features: those kept, and those that explain what the kept ones leave.

    None if the first sample has settled it.
    """
    sample, kept, tolerance = first.dataset, first.kept, first.tolerance
    settings = first.path.config.settings
    allowed = first.allowance / max(first.best_loss, 1e-12)  # Of the residual.
    n_rows, n_sampled = source.n_usable, len(sample.table)
    gains, chi_squares, p_values = residual_screen(source, sample, kept)
    # A rare class shows in few rows, however many there are.
    kinds = source.target.kinds
    n_telling = np.inf if kinds is None else np.unique(kinds, return_counts=True)[1].min()
    is_rare = n_telling < settings.rare_class * n_rows or bool(sample.target.classes)
    bar = settings.worth_a_trial * min(
        allowed * n_rows, tolerance * n_telling if is_rare else np.inf
    )
    bar = -np.inf if request.fdr else bar  # However faint, it is then wanted.
    passed = np.flatnonzero(benjamini_hochberg(p_values, settings.screen_level) & (gains >= bar))
    passed = passed[np.argsort(-gains[passed], kind="stable")][
        : None if request.fdr else settings.most_candidates
    ]
    candidates = [sample.feature_named[sample.table.names[column]] for column in passed]
    features = in_order(kept, candidates)
    wanted = settings.clear_chi_square / allowed
    if len(passed):
        wanted = max(
            wanted,
            4 * settings.clear_chi_square * n_rows / chi_squares[passed].min(),
            2 * n_sampled,
        )
    width = sum(len(sample.members[name]) for name in features)
    fitting = source.rows_that_fit(width=width, most=min(wanted, settings.most_rows))
    if not features or (not candidates and fitting < min(2 * n_sampled, n_rows)):
        return None
    return source.dataset(fitting, {name: sample.members[name] for name in features})


def residual_screen(source: DataSource, sample: Dataset, kept: Collection[str]) -> np.ndarray:
    """In one pass over all rows: does the residual's mean differ between a column's bins?

    Gives three numbers for each of the sample's columns: how many rows' worth of loss its bins
    explain, their chi-square, and its p-value.
    """
    is_kept = np.isin(sample.features, list(kept))
    kept_columns = sample.columns_of(np.flatnonzero(is_kept))
    dropped = sample.columns_of(np.flatnonzero(~is_kept))
    found = np.tile([[0.0], [0.0], [1.0]], len(sample.table.names))
    if not len(dropped):
        return found
    residual = _Residual(sample, np.flatnonzero(is_kept))
    bins = _Bins(sample.table.take(subsample(len(sample.table), ROWS_FOR_EDGES), dropped))
    totals = np.zeros((3, residual.n_directions, bins.starts[-1]))
    for table, y, weights in source.batches(sample.table):
        errors = residual.of(table.take(columns=kept_columns).dense(), y)
        weighted = np.tile(weights, (len(errors), 1))
        terms = np.vstack([weighted, weights * errors, np.square(weights * errors)])
        totals += bins.sums(table, dropped, terms).reshape(totals.shape)
    weight, sums, squares = totals
    # Any one column's bins hold every row.
    all_weight, all_sums, all_squares = totals[..., : bins.starts[1]].sum(axis=-1, keepdims=True)
    departures = np.square(sums - weight * all_sums / all_weight)
    usual = np.maximum(weight * all_squares / all_weight, 1e-300)
    # A bin's own spread allows for heavy tails, but in a thin bin it can be too small by luck.
    gains, chi_squares = (
        np.add.reduceat(departures / spread, bins.starts[:-1], axis=1).max(axis=0)
        for spread in (usual, np.maximum(usual, squares))
    )
    degrees = np.maximum(np.add.reduceat(weight[0] > 0, bins.starts[:-1], dtype=int) - 1, 1)
    p_values = residual.n_directions * special.chdtrc(degrees, chi_squares)
    found[:, dropped] = gains - degrees, chi_squares, p_values
    return found


class _Residual:
    """What trees on the sample's kept features leave, along its few main directions."""

    def __init__(self, sample: Dataset, kept: FeatureIndex) -> None:
        everything = Fold(np.arange(len(sample.table)), np.arange(0))
        self._baseline, self._trees = sample.baseline(everything), None
        if len(kept):
            self._data = FoldData(sample, everything, kept)
            self._trees = Trees.of_dataset(sample, everything.train, self._data.for_trees(None), 0)
        y, weights, objective = sample.y_encoded, sample.rows.weights, sample.objective
        predictions = self._predict(sample.table.take(columns=sample.columns_of(kept)).dense())
        self._objective = objective.held_at(y, predictions, weights)
        residuals = objective.gradient(y, self._baseline, weights)
        # Several targets count alike, and each has a direction of its own.
        units = residuals.std(axis=0) + 1e-100 if sample.target.parts else np.ones(1)
        axes = np.linalg.eigh((residuals / units).T @ (residuals / units))[1] / units[:, None]
        n_directions = np.clip(len(sample.target.parts), MOST_DIRECTIONS, MOST_TARGET_DIRECTIONS)
        self._directions = axes[:, ::-1][:, :n_directions]
        self.n_directions = self._directions.shape[1]

    def of(self, raw: Cells, y: Outputs) -> np.ndarray:
        """(directions, rows)."""
        return (self._objective.gradient(y, self._predict(raw)) @ self._directions).T

    def _predict(self, raw: Cells) -> Outputs:
        if self._trees is None:
            return self._baseline
        return self._trees.predict_all(Batch((self._data.for_trees(raw).values,)))


class _Bins:
    """Each column's sixths, with bins of their own for gaps, common values and unseen extremes.

    A category has a bin for each level, and a sparse column one for zero and one for the rest.
    """

    def __init__(self, table: Table) -> None:
        self._edges: list[np.ndarray | None] = []
        counts = [2] * len(table.names)
        for column, name in enumerate(() if sparse.issparse(table.values) else table.names):
            values = np.sort(np.nan_to_num(table.values[:, column]))
            edges = values[(BIN_EDGES * (len(values) - 1)).astype(int)]
            just_above = np.nextafter([*edges[1:][np.diff(edges) == 0], edges[-1]], np.inf)
            edges = np.unique([*edges[:-1], *just_above])
            self._edges.append(None if name in table.levels else edges)
            counts[column] = 1 + (
                len(table.levels[name]) if name in table.levels else len(edges) + 1
            )
        self.starts = np.cumsum([0, *counts])

    def sums(self, table: Table, columns: ColumnIndex, terms: np.ndarray) -> np.ndarray:
        """(terms, bins) from (terms, rows)."""
        if sparse.issparse(table.values):
            stored = terms @ (table.values[:, columns] != 0)
            both = np.stack([terms.sum(axis=1, keepdims=True) - stored, stored], axis=2)
            return both.reshape(len(terms), -1)
        found = []
        for column, edges, count in zip(columns, self._edges, np.diff(self.starts), strict=True):
            values = np.ascontiguousarray(table.values[:, column])
            if edges is None:
                code = np.nan_to_num(values + 1).astype(np.intp)
            else:
                code = (~np.isnan(values)).view(np.uint8)
                for edge in edges:
                    code += values >= edge
                code = code.astype(np.intp)
            found.append([np.bincount(code, term, count) for term in terms])
        return np.hstack(found)
