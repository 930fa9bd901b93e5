"""Facts about a study's columns that any selection reports, whatever chose its features."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from featsieve.data.folds import thinned
from featsieve.data.study import Study
from featsieve.importance.correlation import (
    correlated_features,
    label_association,
    rank_basis,
    stand_ins,
)
from featsieve.results.parts import CorrelationGroup
from featsieve.results.selection import SelectedFeature

MOST_ROWS = 5000
MOST_CELLS = 1_000_000


class Description:
    """Arrays are indexed by the columns of `study.table`."""

    def __init__(self, study: Study) -> None:
        self._study = study
        most = np.clip(MOST_CELLS // len(study.table.names), 1000, MOST_ROWS)
        rows = thinned(len(study.table), most)
        weights = study.rows.weights
        self._n_rows = weights[rows].sum() ** 2 / np.square(weights[rows]).sum()
        self.basis = rank_basis(study.table.take(rows), weights[rows], study.target.take(rows))
        self.label_correlation, self.label_p_value = label_association(
            study.table, study.target, weights
        )

    @cached_property
    def groups(self) -> tuple[CorrelationGroup, ...]:
        return numbered_groups(self._study, self._study.table.names, self.basis)

    @cached_property
    def group_of(self) -> dict[str, int]:
        return {name: group.group for group in self.groups for name in group.members}

    def stand_ins(self, is_kept: np.ndarray) -> dict[str, tuple[tuple[str, ...], float]]:
        """For each dropped column, the kept ones that predict it, and how well."""
        names = self._study.table.names
        dropped = np.flatnonzero(~is_kept)
        found = stand_ins(self.basis, dropped, np.flatnonzero(is_kept), self._n_rows)
        return {
            names[column]: (tuple(names[c] for c in best.columns), best.explained)
            for column, best in zip(dropped, found, strict=True)
        }


def numbered_groups(
    study: Study, names: Sequence[str], basis: np.ndarray
) -> tuple[CorrelationGroup, ...]:
    """The correlation groups of the named columns, numbered from 1 and listed in input order."""
    place = {name: position for position, name in enumerate(study.names)}
    found = correlated_features(basis, np.array([place[name] for name in names]))
    return tuple(
        CorrelationGroup(number, tuple(study.names[column] for column in group))
        for number, group in enumerate(found, start=1)
    )


def column_ranks(study: Study, ranked_features: Sequence[str]) -> dict[str, int]:
    """Each column's rank, from 1. Features that are not listed come last."""
    ordered = dict.fromkeys([*ranked_features, *sorted(study.members)])
    columns = [study.names[c] for feature in ordered for c in study.members[feature]]
    return {name: rank for rank, name in enumerate(columns, start=1)}


def set_aside_row(study: Study, name: str, rank: int, kept: bool) -> SelectedFeature:
    why = study.set_aside[name]
    if kept:
        return SelectedFeature(
            name,
            True,
            "forced",
            f"Kept by name, by group or to make up the number. {why.reason}",
            rank,
        )
    return SelectedFeature(name, False, why.verdict, why.reason, rank)
