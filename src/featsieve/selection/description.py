"""Facts about a study's columns that any selection reports, whatever chose its features."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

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


class Description:
    """Arrays are indexed by the columns of `study.table`."""

    def __init__(self, study: Study) -> None:
        self._study = study
        rows = np.arange(len(study.table))[:: 1 + len(study.table) // MOST_ROWS]
        weights = study.rows.weights
        self.basis = rank_basis(study.table.take(rows), weights[rows], study.target.take(rows))
        self.label_correlation, self.label_p_value = label_association(
            study.table, study.target, weights
        )

    @cached_property
    def groups(self) -> tuple[CorrelationGroup, ...]:
        """Numbered from 1, and listed, in input order."""
        names = self._study.table.names
        place = {name: position for position, name in enumerate(self._study.source.names)}
        found = [
            sorted(place[names[c]] for c in group)
            for group in correlated_features(self.basis, np.arange(len(names)))
        ]
        return tuple(
            CorrelationGroup(number, tuple(self._study.source.names[c] for c in group))
            for number, group in enumerate(sorted(found), start=1)
        )

    @cached_property
    def group_of(self) -> dict[str, int]:
        return {name: group.group for group in self.groups for name in group.members}

    def stand_ins(self, is_kept: np.ndarray) -> dict[str, tuple[tuple[str, ...], float]]:
        """For each dropped column, the kept ones that predict it, and how well."""
        names, dropped = self._study.table.names, np.flatnonzero(~is_kept)
        found = stand_ins(self.basis, dropped, np.flatnonzero(is_kept))
        return {
            names[column]: (tuple(names[c] for c in best.columns), best.explained)
            for column, best in zip(dropped, found, strict=True)
        }


def column_ranks(study: Study, ranked_features: Sequence[str]) -> dict[str, int]:
    """Each column's rank, from 1. Features that are not listed come last."""
    ordered = dict.fromkeys([*ranked_features, *sorted(study.members)])
    columns = [study.source.names[c] for feature in ordered for c in study.members[feature]]
    return {name: rank for rank, name in enumerate(columns, start=1)}


def set_aside_row(study: Study, name: str, rank: int, kept: bool) -> SelectedFeature:
    why = study.set_aside[name]
    if kept:
        return SelectedFeature(name, True, "forced", f"Kept as you asked. {why.reason}", rank)
    return SelectedFeature(name, False, why.verdict, why.reason, rank)
