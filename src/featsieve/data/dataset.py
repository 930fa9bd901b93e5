"""A table and its target, checked, cleaned, put in order and split into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from featsieve.data.axes import ColumnIndex, FeatureIndex, Outputs
from featsieve.data.names import FeatureGroups, group_columns, listed
from featsieve.data.objectives import Objective
from featsieve.data.order import fingerprints, hash64, rank_hash
from featsieve.data.rows import Fold, Gap, Rows, Splits, UserSplits, default_splits, user_splits
from featsieve.data.schema import GROUP_LABEL, Schema, independent_units
from featsieve.data.table import Table
from featsieve.data.target import Target

N_STRATA = 10


class Stream(IntEnum):
    """Each purpose has its own random numbers, so that the order of work cannot matter."""

    NETWORK = 1
    PERMUTATION = 2
    CURVE_ROWS = 3
    ESTIMATOR = 4
    INNER_FOLDS = 5
    FEATUREX_GRID = 6
    RECONSTRUCTION = 7
    DIAGNOSTICS = 8
    GATE_SPLIT = 9
    CONDITIONAL_VALUES = 10


@dataclass(frozen=True, eq=False)
class Dataset:
    """`table` holds the usable rows and columns. A feature is a named set of its columns."""

    table: Table
    target: Target
    rows: Rows
    splits: Splits
    schema: Schema  # Of all the user's columns,
    members: dict[str, list[str]]  # and each feature's columns, also those that are set aside.
    row_labels: Table  # Numbers that were set aside as identifiers, and an index of dates.
    seed: int

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of all the user's columns, in input order."""
        return tuple(self.schema.types)

    @property
    def objective(self) -> Objective:
        return self.target.objective

    @property
    def folds(self) -> tuple[Fold, ...]:
        return self.splits.folds

    @cached_property
    def feature_named(self) -> dict[str, str]:
        """From a column's name to its feature's."""
        return {name: feature for feature, names in self.members.items() for name in names}

    @cached_property
    def features(self) -> tuple[str, ...]:
        """Those that have a column in `table`."""
        return tuple(dict.fromkeys(self.feature_named[name] for name in self.table.names))

    @cached_property
    def feature_of_column(self) -> FeatureIndex:
        number = {feature: position for position, feature in enumerate(self.features)}
        return np.array([number[self.feature_named[name]] for name in self.table.names], dtype=int)

    def columns_of(self, features: FeatureIndex) -> ColumnIndex:
        return np.flatnonzero(np.isin(self.feature_of_column, features))

    def with_features(self, features: FeatureIndex) -> Dataset:
        """With only these features, numbered afresh in the same order."""
        return replace(self, table=self.table.take(columns=self.columns_of(features)))

    def unrepeated(self) -> Dataset:
        """With one round of the folds."""
        if (n_repeats := self.splits.n_repeats) == 1:
            return self
        folds = self.folds[: len(self.folds) // n_repeats]
        return replace(self, splits=Splits(folds, self.splits.description))

    def without_table(self) -> Dataset:
        """Light enough to send to another machine."""
        empty = Table((), np.empty((len(self.table), 0)), padding=self.table.padding)
        return replace(self, table=empty, schema=Schema({}, {}, ()), members={}, row_labels=empty)

    def rng(self, stream: Stream, *fold: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *fold])

    @property
    def notes(self) -> tuple[str, ...]:
        padding = [self.table.padding.note] if self.table.padding else []
        classes = _class_notes(self.target, self.folds)
        return (*self.rows.notes, *self.schema.notes, *classes, *padding)

    @cached_property
    def y_encoded(self) -> Outputs:
        return self.target.encoded()

    @cached_property
    def held_out_y(self) -> Outputs:
        return np.concatenate([self.winsorized_y(fold)[fold.test] for fold in self.folds])

    @cached_property
    def baselines(self) -> np.ndarray:
        """(folds, outputs)."""
        return np.array([self.baseline(fold) for fold in self.folds])

    @cached_property
    def baseline_loss(self) -> float:
        loss = self.objective.mean_loss(
            self.held_out_y, self.held_out_baseline, self.held_out_weights
        )
        return max(loss, 1e-300)

    @property
    def held_out_baseline(self) -> Outputs:
        return self.baselines[self.splits.fold_of_held_out]

    @cached_property
    def held_out_weights(self) -> np.ndarray:
        return self.rows.weights[self.splits.held_out]

    def held_out_loss(self, predictions: Outputs) -> np.ndarray:
        """(..., blocks): the weighted sums of the loss, in units of the baseline's."""
        weights = self.held_out_weights
        losses = self.objective.loss(self.held_out_y, predictions, weights)
        return self.rows.block_sums(losses * weights / self.baseline_loss, self.splits.held_out)

    @property
    def by_target(self) -> tuple[Dataset, ...]:
        """For each target on its own, in the same folds."""
        return self._parts or (self,)

    @cached_property
    def _parts(self) -> tuple[Dataset, ...]:
        return tuple(replace(self, target=part) for part in self.target.parts)

    def winsorized_y(self, fold: Fold) -> Outputs:
        """`y_encoded`, with outliers clipped where this fold's learners clip them."""
        return self.y_encoded.clip(*self.objective.limits(self.y_encoded[fold.train]))

    def baseline(self, fold: Fold) -> np.ndarray:
        y, weights = self.winsorized_y(fold), self.rows.weights
        return self.objective.baseline(y[fold.train], weights[fold.train])


def make_dataset(
    source: Table,
    target: Target,
    rows: Rows,
    schema: Schema,
    *,
    dated_index: np.ndarray | None,
    feature_groups: FeatureGroups | None,
    cv: int | UserSplits,
    n_repeats: int,
    gap: Gap | None,
    seed: int,
) -> Dataset:
    """`source` and `target` hold just the usable `rows`."""
    table = source
    if set_aside := schema.set_aside:
        table = table.select([name for name in table.names if name not in set_aside])
    row_order, column_order, row_hash = _content_order(table, target, rows)
    table, target, rows = (
        table.take(row_order, column_order),
        target.take(row_order),
        rows.take(row_order),
    )

    rng = np.random.default_rng(seed)
    units = independent_units(table, row_hash[row_order], target.values, rows.groups)
    if isinstance(cv, int):
        splits = default_splits(rows, units, target.strata(N_STRATA), cv, n_repeats, rng, gap)
    else:
        splits = user_splits(rows, cv)
    groups = group_columns(feature_groups, source.names)
    return Dataset(
        table=table,
        target=target,
        rows=rows.with_units(units, rng),
        splits=splits,
        schema=schema,
        members={name: [source.names[c] for c in columns] for name, columns in groups.items()},
        row_labels=_row_labels(source, schema, dated_index).take(row_order),
        seed=seed,
    )


def _row_labels(source: Table, schema: Schema, dated_index: np.ndarray | None) -> Table:
    columns = {
        name: source.column(source.names.index(name))
        for name, why in schema.set_aside.items()
        if why.verdict == "identifier" and why != GROUP_LABEL and schema.types[name] == "number"
    }
    columns |= {} if dated_index is None else {"the index": dated_index}
    return Table(tuple(columns), np.reshape(list(columns.values()), (len(columns), len(source))).T)


def _content_order(
    table: Table, target: Target, rows: Rows
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    salt = rank_hash(target.values[:, None].astype(float))[:, 0]
    if not table.names:
        return np.argsort(salt), np.arange(0), np.arange(len(table))
    prints = fingerprints(table, salt)
    return rows.order(hash64(prints.rows + salt)), prints.column_order, prints.rows


def _class_notes(target: Target, folds: Sequence[Fold]) -> list[str]:
    if not target.classes:
        return []
    classes = np.array(target.classes)
    is_rare = np.bincount(target.values) < min(len(folds), 5)
    is_new = np.zeros(len(classes), dtype=bool)
    for fold in folds:
        is_new[np.setdiff1d(target.values[fold.test], target.values[fold.train])] = True
    faults = {
        "has fewer rows than there are folds, so it is barely tested": is_rare,
        "is tested in a fold that has none of it to train on": is_new & ~is_rare,
    }
    return [f"Class {listed(classes[at])} {fault}." for fault, at in faults.items() if at.any()]
