"""Facts about a study's columns that any selection reports, whatever chose its features."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.folds import subsample
from featsieve.results.parts import CorrelationGroup
from featsieve.results.selection import SelectedFeature
from featsieve.stats.correlation import (
    correlated_features,
    label_association,
    rank_basis,
    stand_ins,
)

MOST_ROWS = 5000
MOST_CELLS = 1_000_000


class Description:
    """Arrays are indexed by the columns of `dataset.table`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        most = np.clip(MOST_CELLS // len(dataset.table.names), 1000, MOST_ROWS)
        rows = subsample(len(dataset.table), most)
        weights = dataset.rows.weights
        self._n_rows = weights[rows].sum() ** 2 / np.square(weights[rows]).sum()
        self.basis = rank_basis(dataset.table.take(rows), weights[rows], dataset.target.take(rows))
        self.label_correlation, self.label_p_value = label_association(
            dataset.table, dataset.target, weights
        )

    @cached_property
    def groups(self) -> tuple[CorrelationGroup, ...]:
        return numbered_groups(self._dataset, self._dataset.table.names, self.basis)

    @cached_property
    def group_of(self) -> dict[str, int]:
        return {name: group.group for group in self.groups for name in group.members}

    def stand_ins(self, is_kept: np.ndarray) -> dict[str, tuple[tuple[str, ...], float]]:
        """For each dropped column, the kept ones that predict it, and how well."""
        names = self._dataset.table.names
        dropped = np.flatnonzero(~is_kept)
        found = stand_ins(self.basis, dropped, np.flatnonzero(is_kept), self._n_rows)
        return {
            names[column]: (tuple(names[c] for c in best.columns), best.explained)
            for column, best in zip(dropped, found, strict=True)
        }


def numbered_groups(
    dataset: Dataset, names: Sequence[str], basis: np.ndarray
) -> tuple[CorrelationGroup, ...]:
    """The correlation groups of the named columns, numbered from 1 and listed in input order."""
    place = {name: position for position, name in enumerate(dataset.names)}
    found = correlated_features(basis, np.array([place[name] for name in names]))
    return tuple(
        CorrelationGroup(number, tuple(dataset.names[column] for column in group))
        for number, group in enumerate(found, start=1)
    )


def column_ranks(dataset: Dataset, ranked_features: Sequence[str]) -> dict[str, int]:
    """Each column's rank, from 1. Features that are not listed come last."""
    ordered = dict.fromkeys([*ranked_features, *sorted(dataset.members)])
    columns = [dataset.names[c] for feature in ordered for c in dataset.members[feature]]
    return {name: rank for rank, name in enumerate(columns, start=1)}


def set_aside_row(dataset: Dataset, name: str, rank: int, kept: bool) -> SelectedFeature:
    why = dataset.set_aside[name]
    row = SelectedFeature(
        name, kept, why.verdict, why.reason, rank, type=dataset.schema.types[name]
    )
    reason = f"Kept by name, by group or to make up the number. {why.reason}"
    return replace(row, verdict="forced", reason=reason) if kept else row
