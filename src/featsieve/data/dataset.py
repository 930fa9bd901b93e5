"""A table and its target, checked, cleaned, put in order and split into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from featsieve.data import folds as folding
from featsieve.data.copies import independent_units
from featsieve.data.folds import Fold
from featsieve.data.names import FeatureGroups, counted, group_columns, listed
from featsieve.data.order import fingerprints, hash64, rank_hash
from featsieve.data.rows import Rows
from featsieve.data.schema import Schema, SetAside
from featsieve.data.table import Table
from featsieve.data.target import Objective, Target

N_STRATA = 10

Splits = Sequence[tuple[np.ndarray, np.ndarray]]
"""Training and test rows, as positions in the user's data."""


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
    features: tuple[str, ...]
    feature_of_column: np.ndarray
    folds: tuple[Fold, ...]
    units: np.ndarray  # Rows that share a code are never split.
    blocks: np.ndarray
    seed: int
    schema: Schema
    members: dict[str, list[int]]  # Every feature's positions in `names`.
    row_labels: Table  # Numbers that were set aside as identifiers, and an index of dates.
    validation: str
    notes: tuple[str, ...]
    n_repeats: int = 1

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of all columns, in input order."""
        return tuple(self.schema.types)

    @property
    def set_aside(self) -> dict[str, SetAside]:
        return self.schema.set_aside

    @property
    def objective(self) -> Objective:
        return self.target.objective

    def columns_of(self, features: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(self.feature_of_column, features))

    def unrepeated(self) -> "Dataset":
        """With one round of the folds."""
        if self.n_repeats == 1:
            return self
        return replace(self, folds=self.folds[: len(self.folds) // self.n_repeats], n_repeats=1)

    def narrowed(self, features: np.ndarray) -> "Dataset":
        """With only these features, numbered afresh in the same order."""
        columns = self.columns_of(features)
        return replace(
            self,
            table=self.table.take(columns=columns),
            features=tuple(self.features[feature] for feature in features),
            feature_of_column=np.searchsorted(features, self.feature_of_column[columns]),
        )

    def without_table(self) -> "Dataset":
        """Light enough to send to another machine."""
        empty = Table((), np.empty((len(self.table), 0)), padding=self.table.padding)
        return replace(self, table=empty, schema=Schema({}, {}, ()), members={}, row_labels=empty)

    def block_sums(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(..., rows) of these rows, summed into (..., blocks)."""
        blocks, n_blocks = self.blocks[rows], self.blocks.max() + 1
        return np.apply_along_axis(lambda one: np.bincount(blocks, one, n_blocks), -1, values)

    def rng(self, stream: Stream, *fold: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *fold])

    @cached_property
    def y_encoded(self) -> np.ndarray:
        return self.target.encoded()

    @cached_property
    def held_out(self) -> np.ndarray:
        """Every fold's test rows, one fold after another."""
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def fold_of_held_out(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])

    @cached_property
    def held_out_y(self) -> np.ndarray:
        return np.concatenate([self.winsorized_y(fold)[fold.test] for fold in self.folds])

    @cached_property
    def baselines(self) -> np.ndarray:
        """(folds, outputs)."""
        return np.array([self.baseline(fold) for fold in self.folds])

    @cached_property
    def baseline_loss(self) -> float:
        errors = self.objective.loss(self.held_out_y, self.baselines[self.fold_of_held_out])
        return max(float(np.average(errors, weights=self.rows.weights[self.held_out])), 1e-300)

    @property
    def single_split(self) -> str:
        """How a method that uses only the last fold was tested."""
        return f"{len(self.folds[-1].test):,} held out as one of {self.validation}"

    def winsorized_y(self, fold: Fold) -> np.ndarray:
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
    cv: int | Splits,
    n_repeats: int,
    seed: int,
) -> Dataset:
    """`source` and `target` hold just the usable `rows`."""
    table = source
    set_aside = schema.set_aside
    if set_aside:
        table = table.take(columns=[i for i, n in enumerate(table.names) if n not in set_aside])
    row_order, column_order, row_hash = _content_order(table, target, rows)
    table = table.take(row_order, column_order)
    target = target.take(row_order)
    rows = rows.take(row_order)

    members = group_columns(feature_groups, source.names)
    feature_by_name = {source.names[c]: name for name, group in members.items() for c in group}
    features = tuple(dict.fromkeys(feature_by_name[name] for name in table.names))
    number = {name: position for position, name in enumerate(features)}

    rng = np.random.default_rng(seed)
    units = independent_units(table, row_hash[row_order], target.values, rows.groups)
    if isinstance(cv, int):
        folds, validation = _default_folds(units, target, rows, cv, rng)
        for _ in range(n_repeats - 1):
            folds += _default_folds(units, target, rows, cv, rng)[0]
        validation += f", repeated {n_repeats} times" if n_repeats > 1 else ""
    else:
        folds = _user_folds(cv, rows)
        validation = f"{counted(len(folds), 'fold')} from the given splitter"
    return Dataset(
        table=table,
        target=target,
        rows=rows,
        features=features,
        feature_of_column=np.array([number[feature_by_name[n]] for n in table.names], dtype=int),
        folds=tuple(folds),
        units=units,
        blocks=folding.resampling_blocks(units, rows.time, rng),
        seed=seed,
        schema=schema,
        members=members,
        row_labels=_row_labels(source, schema, dated_index).take(row_order),
        validation=validation,
        n_repeats=n_repeats,
        notes=(
            *rows.notes,
            *schema.notes,
            *_class_notes(target, folds),
            *([table.padding.note] if table.padding else []),
        ),
    )


def _row_labels(source: Table, schema: Schema, dated_index: np.ndarray | None) -> Table:
    columns = {
        name: source.column(source.names.index(name))
        for name, why in schema.set_aside.items()
        if why.verdict == "identifier" and schema.types[name] == "number"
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


def _default_folds(
    units: np.ndarray, target: Target, rows: Rows, n_folds: int, rng: np.random.Generator
) -> tuple[list[Fold], str]:
    if n_folds < 2:
        raise ValueError(f"cv is {n_folds}, but at least 2 folds are needed.")
    if rows.groups is not None and units.max() < 2:
        raise ValueError(
            f"groups has {counted(units.max() + 1, 'distinct value')}, where at least 3 are "
            "needed to test on unseen groups. Use a finer grouping, or none."
        )
    if rows.time is not None:
        folds = folding.forward_folds(rows.time, rows.groups, n_folds, rng)
        if len(folds) < 2:
            raise ValueError(
                "time has too few distinct values to train on the past and test on the future "
                "twice. Use a finer time column, or none."
            )
        unseen = "" if rows.groups is None else ", on unseen groups"
        return folds, f"{len(folds)} folds forward in time{unseen}"
    folds = folding.shuffled_folds(units, target.strata(N_STRATA), n_folds, rng)
    if rows.groups is not None:
        return folds, f"{len(folds)} folds by group"
    repeats = ", copies together" if units.max() + 1 < len(units) else ""
    return folds, f"{len(folds)} stratified folds{repeats}"


def _user_folds(splits: Splits, rows: Rows) -> list[Fold]:
    def places(positions: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(rows.positions, positions))

    folds = [Fold(places(train), places(test)) for train, test in splits]
    if not folds or any(len(fold.train) < 2 or len(fold.test) == 0 for fold in folds):
        raise ValueError("cv must give splits that each have rows to train on and to test on.")
    return folds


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
