"""What a learner gets (one fold's data) and what it gives (a fitted model with importances)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from featsieve.adapters.model import Ensemble, Model
from featsieve.data.axes import (
    Cells,
    ColumnIndex,
    FeatureIndex,
    FeaturePositions,
    Outputs,
    PositionIndex,
    RowIndex,
)
from featsieve.data.batches import Batch
from featsieve.data.dataset import Dataset, Stream
from featsieve.data.encoding import ONE_HOT_LEVELS, Encoded, Encoder, level_codes
from featsieve.data.rows import Fold, assign_folds, codes, periods, subsample
from featsieve.data.table import Table
from featsieve.learners.trees import Trees
from featsieve.nn.hardware import Workers

INNER_FOLDS = 10
MOST_OUTPUTS = 6

Encode = Callable[[Cells | None], Encoded]
"""From a fold's raw columns, or with None from all its own rows, to a model's inputs."""


class FoldData:
    """`table` has the columns that the fold starts with, for all rows.

    For the built-in learners, a category of many levels also gets its levels' mean targets. With
    `as_given`, no cell is changed, since a user's estimator gets them as they were.
    """

    def __init__(
        self, dataset: Dataset, fold: Fold, features: FeatureIndex, as_given: bool = False
    ) -> None:
        self.fold, self._dataset = fold, dataset
        self.columns = dataset.columns_of(features)
        table = dataset.table
        if len(self.columns) < len(table.names):
            table = table.take(columns=self.columns)
        self.table = replace(table, values=table.dense())
        groups = None if as_given else dataset.rows.groups
        if groups is not None and not np.isin(groups[fold.test], groups[fold.train]).any():
            self.table = _without_private_levels(self.table, groups)
        self.feature_of_column = dataset.feature_of_column[self.columns]
        self.encoder = Encoder(self.table, fold.train)

    def unencoded(self, raw: Cells | None) -> Encoded:
        columns = np.arange(len(self.columns))
        return Encoded(self.table.values if raw is None else raw, columns, columns < 0, 0 * columns)

    def for_network(self, raw: Cells | None) -> Encoded:
        return self._with_means(raw, "for_network")

    def for_trees(self, raw: Cells | None) -> Encoded:
        return self._with_means(raw, "for_trees")

    def for_linear(self, raw: Cells | None) -> Encoded:
        return self._with_means(raw, "for_linear")

    def _with_means(self, raw: Cells | None, encoding: str) -> Encoded:
        plain = getattr(self.encoder, encoding)(self.table.values if raw is None else raw)
        if (means := self._level_means) is None:
            return plain
        extra = getattr(means.encoder, encoding)(
            means.values if raw is None else means.look_up(raw)
        )
        return plain.joined(replace(extra, owner=means.owner[extra.owner]))

    @cached_property
    def _level_means(self) -> LevelMeans | None:
        has_many = np.array(
            [
                name in self.table.levels and len(pd.unique(self.table.column(c))) > ONE_HOT_LEVELS
                for c, name in enumerate(self.table.names)
            ]
        )
        if not has_many.any():
            return None
        dataset, rows = self._dataset, self.fold.train
        y = dataset.winsorized_y(self.fold)[rows]
        weights, objective = dataset.rows.weights[rows], dataset.objective
        residuals = -objective.gradient(y, objective.baseline(y, weights), weights)
        outputs = subsample(residuals.shape[1], MOST_OUTPUTS)
        if dataset.target.classes:
            outputs = np.argsort(-y.mean(axis=0), kind="stable")[:MOST_OUTPUTS]
        targets = [residuals[:, outputs]]
        if not has_many.all():
            # A few rows of a level say more about it once the other columns' effects are out.
            encoded = self.encoder.for_trees(self.table.values)
            others = encoded.take(np.flatnonzero(~has_many[encoded.owner]))
            trees: Model = Trees.of_dataset(dataset, rows, others, dataset.seed)
            predictions = trees.predict_all(Batch((others.values,)), rows)
            targets.append(-objective.gradient(y, predictions, weights)[:, outputs])
        if dataset.rows.time is not None:
            inner = periods(dataset.rows.time[rows], INNER_FOLDS)
        else:
            units = codes(dataset.rows.units[rows])
            inner = assign_folds(
                units, np.zeros(len(rows)), INNER_FOLDS, dataset.rng(Stream.INNER_FOLDS)
            )
        return LevelMeans(
            self.table, np.flatnonzero(has_many), rows, np.hstack(targets), weights, inner
        )


def _without_private_levels(table: Table, groups: np.ndarray) -> Table:
    """A level that only one group has can be memorised, but never helps on another group."""
    columns = np.flatnonzero([name in table.levels for name in table.names])
    values = table.values.copy() if len(columns) else table.values
    for column in columns:
        n_groups = pd.Series(groups).groupby(level_codes(values[:, column])).transform("nunique")
        values[n_groups == 1, column] = np.nan
    return replace(table, values=values)


class LevelMeans:
    """Target encoding. A training row gets the means of the other `inner` folds, never its own."""

    def __init__(
        self,
        table: Table,
        columns: ColumnIndex,
        rows: RowIndex,
        targets: np.ndarray,
        weights: np.ndarray,
        inner: np.ndarray,
    ) -> None:
        self.owner = np.repeat(columns, targets.shape[1])
        self._means, crossed = [], []
        for column in columns:
            level = level_codes(table.values[rows, column])
            n_levels = len(table.levels[table.names[column]]) + 1
            for target in targets.T:
                means, cross_fitted = _shrunken_means(level, n_levels, target, weights, inner)
                self._means.append(means)
                crossed.append(cross_fitted)
        self.values = self.look_up(table.values)
        self.values[rows] = np.transpose(crossed)
        self.encoder = Encoder(Table(tuple(map(str, range(len(crossed)))), self.values), rows)

    def look_up(self, raw: Cells) -> np.ndarray:
        pairs = zip(self._means, self.owner, strict=True)
        return np.column_stack([means[level_codes(raw[:, column])] for means, column in pairs])


def _shrunken_means(
    level: np.ndarray, n_levels: int, y: np.ndarray, weights: np.ndarray, inner: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's mean above the overall one, and each row's from the other inner folds.

    Means are shrunk by the ratio of the variance within levels to that between them.
    """
    weights = weights / weights.mean()
    y = y - np.average(y, weights=weights)
    sums, counts = np.bincount(level, weights * y, n_levels), np.bincount(level, weights, n_levels)
    n_pairs = np.square(counts).sum() - np.square(weights).sum()
    between = (np.square(sums).sum() - np.square(weights * y).sum()) / max(n_pairs, 1e-300)
    total = max(np.average(np.square(y), weights=weights), 1e-300)
    prior = 1 / np.clip(between / total, 1e-3, 0.99) - 1
    cell = codes(level * (inner.max() + 1) + inner)
    fold_sums, fold_counts = np.bincount(cell, weights * y)[cell], np.bincount(cell, weights)[cell]
    cross_fitted = (sums[level] - fold_sums) / (counts[level] - fold_counts + prior)
    return sums / (counts + prior), cross_fitted


@dataclass(frozen=True, eq=False)
class FoldFit:
    """A model of one fold. The last four arrays have an entry for each input position."""

    model: Model
    encode: Callable[[Cells], Batch]  # From the fold's raw columns.
    held_out: Batch
    predictions: Outputs
    columns: ColumnIndex  # Of the fold's table.
    features: FeatureIndex
    date_parts: np.ndarray
    importances: np.ndarray  # From the fold's training rows alone.

    @classmethod
    def of(
        cls,
        model: Model,
        importances: np.ndarray,
        data: FoldData,
        encode: Encode,
        held_out: Encoded,
        positions: PositionIndex,
    ) -> FoldFit:
        """The model reads these `positions` of the encoding."""
        inputs = held_out.take(positions)
        for date in np.unique(inputs.owner[inputs.date_part > 0]):
            # Each cycle of a date fits some noise, which must not add up to a signal.
            is_part = inputs.owner == date
            importances = np.where(
                is_part & (importances < importances[is_part].max()), 0, importances
            )
        batch = Batch.encoded(inputs.values, data.table.padding)
        return cls(
            model=model,
            encode=lambda raw: Batch.encoded(encode(raw).values[:, positions], data.table.padding),
            held_out=batch,
            predictions=model.predict_all(batch),
            columns=inputs.owner,
            features=data.feature_of_column[inputs.owner],
            date_parts=inputs.date_part,
            importances=importances,
        )

    @classmethod
    def combined(
        cls, fits: Sequence[FoldFit], weights: np.ndarray, baseline: np.ndarray
    ) -> FoldFit:
        """A weighted mean of the fits. The baseline gets the weight that is left over."""
        used = np.flatnonzero(weights.any(axis=1)) if weights.any() else np.array([0])
        fits = [fits[i] for i in used.tolist()]
        model = Ensemble([fit.model for fit in fits], weights[used], baseline)
        return cls(
            model=model,
            encode=lambda raw: Batch.joined([fit.encode(raw) for fit in fits]),
            held_out=Batch.joined([fit.held_out for fit in fits]),
            predictions=model.combine([fit.predictions for fit in fits]),
            columns=np.concatenate([fit.columns for fit in fits]),
            features=np.concatenate([fit.features for fit in fits]),
            date_parts=np.concatenate([fit.date_parts for fit in fits]),
            importances=np.concatenate([fit.importances for fit in fits]),
        )

    def positions(self, features: FeatureIndex) -> FeaturePositions:
        return [np.flatnonzero(self.features == feature) for feature in features]


class Learner(ABC):
    is_flexible = True  # Whether it can learn any shape.

    @abstractmethod
    def start(
        self, active: Sequence[FeatureIndex], workers: Workers
    ) -> Callable[[], list[FoldFit]]:
        """Begin fitting each fold on its active features. The result waits for them all."""


class FoldByFoldLearner(Learner):
    """A learner that starts afresh in each fold and at each size."""

    def __init__(self, dataset: Dataset, folds: Sequence[FoldData]) -> None:
        self.dataset = dataset.without_table()
        self._folds = folds
        self.encoded = [self.encoding(data)(None) for data in folds]

    @abstractmethod
    def encoding(self, data: FoldData) -> Encode: ...

    @abstractmethod
    def trainer(self, k: int, positions: PositionIndex) -> Callable[[], tuple[Model, np.ndarray]]:
        """Gives fold k's model of these positions, and their importances."""

    def start(
        self, active: Sequence[FeatureIndex], workers: Workers
    ) -> Callable[[], list[FoldFit]]:
        positions = [
            np.flatnonzero(np.isin(data.feature_of_column[encoded.owner], features))
            for data, encoded, features in zip(self._folds, self.encoded, active, strict=True)
        ]
        trained = workers.anywhere([self.trainer(k, at) for k, at in enumerate(positions)])
        return partial(self._finish, trained, positions)

    def _finish(
        self, trained: Callable[[], list[tuple[Model, np.ndarray]]], positions: list[np.ndarray]
    ) -> list[FoldFit]:
        fits = []
        for k, (model, importances) in enumerate(trained()):
            data, encoded = self._folds[k], self.encoded[k]
            held_out = replace(encoded, values=encoded.values[data.fold.test])
            encode = self.encoding(data)
            fits.append(FoldFit.of(model, importances, data, encode, held_out, positions[k]))
        return fits
