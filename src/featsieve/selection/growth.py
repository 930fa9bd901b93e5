"""Long tables: select on a sample, and grow it while the tolerance asks for more rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from featsieve.data.batches import Batch
from featsieve.data.encoding import Encoder
from featsieve.data.names import counted
from featsieve.data.order import ranks
from featsieve.data.population import MOST_CELLS, Population
from featsieve.data.study import Study
from featsieve.models.trees import Trees
from featsieve.models.uncertainty import discoveries
from featsieve.results.selection import Selection

FIRST_CELLS, MOST_FIRST_ROWS = 2_000_000, 50_000
GROWTH = 64
MOST_ROWS = 2_000_000
EVIDENCE = 50  # Squared standard errors: what an effect needs to stand out among many columns.
MOST_NEWCOMERS = 10
N_BINS = 6

Select = Callable[[Study], tuple[Selection, float]]
"""Gives the selection, and the share of the loss of guessing that its best judge explains."""


def select_growing(population: Population, select: Select, tolerance: float) -> Selection:
    """Later rounds have more rows but fewer columns: those kept, and those that the further rows
    tie to what the kept ones leave unexplained."""
    n_rows = population.rows_that_fit(FIRST_CELLS)
    n_rows = (
        n_rows
        if n_rows <= 1.2 * MOST_FIRST_ROWS or population.rows_that_fit(0) == len(population)
        else MOST_FIRST_ROWS
    )
    study = population.study(n_rows)
    first, explained = select(study)
    result, members, most = first, study.members, min(len(population), MOST_ROWS)
    is_flat, names = study.table.is_flat and bool(study.features), study.source.names
    usable = [column for column, name in enumerate(names) if name not in study.set_aside]
    del study
    while is_flat and n_rows < most and n_rows * tolerance * explained < EVIDENCE * (1 - explained):
        wanted = EVIDENCE * (1 - explained) / max(tolerance * explained, 1e-12)
        n_rows = int(min(most, max(2 * n_rows, min(wanted, GROWTH * n_rows))))
        selected = set(result.selected)
        kept = [column for column, name in enumerate(names) if name in selected]
        fresh = _newcomers(
            population,
            n_rows,
            [c for c in kept if c in usable],
            [c for c in usable if c not in kept],
        )
        columns = sorted(
            c for group in members.values() if {*kept, *fresh} & set(group) for c in group
        )
        fitting = min(n_rows, population.rows_that_fit(width=len(columns)))
        if not columns or (not fresh and fitting < 2 * result.setting.n_rows):
            return replace(result, notes=(*result.notes, _checked_note(n_rows)))
        groups = {
            name: [names[c] for c in group]
            for name, group in members.items()
            if len(group) > 1 and group[0] in columns
        }
        later, explained = select(population.study(fitting, columns, groups))
        result = _merged(first, later, n_rows)
    return result


def _newcomers(
    population: Population, n_rows: int, kept: list[int], others: list[int]
) -> list[int]:
    """The columns that say most about the residual, bin by bin, beyond chance."""
    sample = population.sample(n_rows)
    target, weights = population.truth(sample), sample.weights
    residual = target.matrix() - np.average(target.matrix(), axis=0, weights=weights)
    if kept:
        fitting = min(len(weights), population.rows_that_fit(width=len(kept)))
        table, training = (
            population.table(sample.positions, kept),
            np.linspace(0, len(weights) - 1, fitting).astype(int),
        )
        encoded = Encoder(table, training).for_trees(table.dense())
        trees = Trees(
            encoded.values[training],
            encoded.is_category,
            target.matrix()[training],
            target.task,
            weights[training],
            0,
        )
        residual = target.matrix() - trees.predict_all(Batch((encoded.values,)))
    leading = np.linalg.eigh(residual.T @ residual)[1][:, ::-1][:, :3]
    directions = [residual @ axis for axis in leading.T]
    p_values, step = [], max(1, MOST_CELLS // len(weights))
    for start in range(0, len(others), step):
        for slab in population.table(sample.positions, others[start : start + step]).slabs():
            place = ranks(slab.values) / len(slab)
            is_category = [name in slab.levels for name in slab.names]
            binned = np.where(
                is_category, slab.values, np.nan_to_num(np.floor(N_BINS * place), nan=-1)
            )
            tests = [_bin_test(column, one, weights) for column in binned.T for one in directions]
            p_values += np.reshape(tests, (len(slab.names), -1)).min(axis=1).tolist()
    found = np.flatnonzero(discoveries(np.array(p_values) * len(directions), 0.05))
    return [others[i] for i in sorted(found, key=p_values.__getitem__)[:MOST_NEWCOMERS]]


def _bin_test(bins: np.ndarray, residual: np.ndarray, weights: np.ndarray) -> float:
    """The chance of mean residuals this unequal across bins, if the bins say nothing."""
    codes = np.nan_to_num(bins + 1).astype(int)
    weighted = weights * (residual - np.average(residual, weights=weights))
    sums, squares = np.bincount(codes, weighted), np.bincount(codes, np.square(weighted))
    filled = squares > 0
    return float(
        special.chdtrc(max(filled.sum() - 1, 1), (np.square(sums[filled]) / squares[filled]).sum())
    )


def _checked_note(n_rows: int) -> str:
    return f"Checked the dropped columns on {counted(n_rows, 'row')}."


def _merged(first: Selection, later: Selection, n_checked: int) -> Selection:
    """The later round's answer, with the first round's verdicts on the columns that it left out."""
    latest, selected = {row.feature: row for row in later.features}, set(later.selected)
    rest = sorted(
        (row for row in first.features if row.feature not in latest), key=lambda row: row.rank
    )
    for rank, row in enumerate(rest, start=len(latest) + 1):
        if row.kept or not selected.issuperset(row.stand_ins):
            row = replace(
                row,
                kept=False,
                verdict="weak",
                reason="It added too little once more rows were used.",
                stand_ins=(),
            )
        latest[row.feature] = replace(row, rank=rank)
    note = (
        f"The first {first.setting.n_rows:,} rows could not settle it, so "
        f"{counted(len(later.features), 'column')} "
        "were judged again on more; the score with all features is the score with those."
    )
    return replace(
        later,
        features=tuple(replace(latest[row.feature], group=row.group) for row in first.features),
        groups=first.groups,
        notes=(*later.notes, note, _checked_note(n_checked)),
    )
