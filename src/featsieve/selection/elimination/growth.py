"""Long tables: select on a sample, and grow it while the tolerance asks for more rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from featsieve.data.batches import Batch
from featsieve.data.encoding import Encoder
from featsieve.data.names import counted
from featsieve.data.order import ranks
from featsieve.data.population import MOST_CELLS, Population
from featsieve.data.rows import Rows
from featsieve.data.study import Study
from featsieve.data.table import Table
from featsieve.data.target import Target
from featsieve.importance.correlation import label_association
from featsieve.models.scoring.uncertainty import discoveries
from featsieve.models.trees import Trees
from featsieve.results.selection import Selection

FIRST_CELLS, MOST_FIRST_ROWS = 2_000_000, 50_000
GROWTH = 64
MOST_ROWS = 2_000_000
EVIDENCE = 50  # Squared standard errors: what an effect needs to stand out among many columns.
MOST_NEWCOMERS = 40
TRAINING_ROWS = 200_000
N_BINS = 6
CERTAIN = 1e-9

Select = Callable[[Study], tuple[Selection, float]]
"""Gives the selection, and the share of the loss of guessing that its best judge explains."""


def select_growing(
    population: Population, select: Select, tolerance: float, is_size_free: bool
) -> Selection:
    """Later rounds have more rows but fewer columns: those kept, and those that the further rows
    tie to what the kept ones leave unexplained."""
    n_rows = population.rows_that_fit(FIRST_CELLS, most=MOST_FIRST_ROWS)
    study = population.study(n_rows)
    first, explained = select(study)
    most = min(len(population), MOST_ROWS) if study.table.is_flat else 0
    result, members, names = first, study.members, study.source.names
    del study
    while n_rows < most and (wanted := _rows_to_settle(explained, tolerance)) > n_rows:
        n_rows = int(min(most, np.clip(wanted, 2 * n_rows, GROWTH * n_rows)))
        usable = [(c, row) for c, row in enumerate(result.features) if row.verdict != "identifier"]
        kept, dropped = ([c for c, row in usable if row.kept == side] for side in (True, False))
        fresh = _newcomers(population, n_rows, kept, dropped)
        groups = {name: group for name, group in members.items() if {*kept, *fresh} & set(group)}
        columns = sorted(column for group in groups.values() for column in group)
        fitting = min(n_rows, population.rows_that_fit(width=len(columns)))
        if not columns or (not fresh and fitting < 2 * result.setting.n_rows):
            return replace(result, notes=(*result.notes, _checked_note(n_rows)))
        named = {name: [names[column] for column in group] for name, group in groups.items()}
        later, explained = select(population.study(fitting, columns, named))
        if is_size_free:
            # An effect this faint can be lost in the judges' own noise, and yet be certain.
            allowed = tolerance * explained / max(1 - explained, 1e-12)
            shares = {names[c]: _residual_share(p, n_rows) for c, p in fresh.items() if p < CERTAIN}
            later = _with_faint(
                later, {n: s for n, s in shares.items() if s > allowed and n in members}, n_rows
            )
        result = _merged(first, later, n_rows)
    return result


def _rows_to_settle(explained: float, tolerance: float) -> float:
    """Enough to see an effect that is as large as the tolerance."""
    return EVIDENCE * (1 - explained) / max(tolerance * explained, 1e-12)


def _newcomers(
    population: Population, n_rows: int, kept: list[int], dropped: list[int]
) -> dict[int, float]:
    """The dropped columns that say most about the residual, with their p-values."""
    sample = population.sample(n_rows)
    residual = _residual(population, sample, kept)
    leading = np.linalg.eigh(residual.T @ residual)[1][:, ::-1][:, :3]
    directions, p_values = (residual @ leading).T, []
    step = len(dropped) if sparse.issparse(population.X) else MOST_CELLS // len(residual)
    for start in range(0, len(dropped), max(step, 1)):
        table = population.table(sample.positions, dropped[start : start + max(step, 1)])
        p_values += list(len(directions) * _p_values(table, directions, sample.weights).min(axis=1))
    found = np.flatnonzero(discoveries(np.array(p_values), 0.05))
    best = sorted(found, key=p_values.__getitem__)[:MOST_NEWCOMERS]
    return {dropped[i]: p_values[i] for i in best}


def _residual(population: Population, sample: Rows, kept: list[int]) -> np.ndarray:
    """What trees on the kept columns leave, or on as many of them as fit in memory."""
    target = population.truth(sample)
    weights = sample.weights
    truth = target.matrix()
    if not kept:
        return truth - np.average(truth, axis=0, weights=weights)
    table = population.table(sample.positions, kept[: 3 * MOST_CELLS // len(truth)])
    rows = np.arange(len(truth))[:: -(-len(truth) // TRAINING_ROWS)]
    encoded = Encoder(table, rows).for_trees(table.dense())
    trees = Trees(
        encoded.values[rows], encoded.is_category, truth[rows], target.task, weights[rows], 0
    )
    return truth - trees.predict_all(Batch((encoded.values,)))


def _p_values(table: Table, directions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(columns, directions). Dense columns are tested bin by bin, which also finds a U shape."""
    if sparse.issparse(table.values):
        targets = [Target("residual", "regression", direction) for direction in directions]
        return np.column_stack([label_association(table, one, weights)[1] for one in targets])
    found = []
    for slab in table.slabs():
        bins = np.floor(N_BINS * ranks(slab.values) / len(slab))
        bins = np.where([name in slab.levels for name in slab.names], slab.values, bins)
        found += [[_bin_test(column, one, weights) for one in directions] for column in bins.T]
    return np.array(found)


def _bin_test(bins: np.ndarray, residual: np.ndarray, weights: np.ndarray) -> float:
    """The chance of mean residuals this unequal across bins, if the bins say nothing."""
    codes = np.nan_to_num(bins + 1).astype(int)
    weighted = weights * (residual - np.average(residual, weights=weights))
    sums = np.bincount(codes, weighted)
    squares = np.bincount(codes, np.square(weighted))
    filled = squares > 0
    return float(
        special.chdtrc(max(filled.sum() - 1, 1), (np.square(sums[filled]) / squares[filled]).sum())
    )


def _residual_share(p_value: float, n_rows: int) -> float:
    """About how much of the residual a column with this p-value explains."""
    return float((special.chdtri(N_BINS - 1, max(p_value, 1e-300)) - (N_BINS - 1)) / n_rows)


def _with_faint(result: Selection, shares: dict[str, float], n_rows: int) -> Selection:
    """Also keeps those of these columns that no kept one stands in for."""
    rows = {row.feature: row for row in result.features}
    for name, share in shares.items():
        if name in rows and rows[name].verdict in ("weak", "irrelevant"):
            reason = (
                f"Faint but certain: on {n_rows:,} rows it explains {share:.3%} of the residual."
            )
            rows[name] = replace(rows[name], kept=True, verdict="needed", reason=reason)
    ranked = sorted(rows.values(), key=lambda row: (not row.kept, row.rank))
    rows |= {row.feature: replace(row, rank=rank) for rank, row in enumerate(ranked, start=1)}
    selected = tuple(name for name, row in rows.items() if row.kept)
    return replace(result, features=tuple(rows.values()), selected=selected)


def _checked_note(n_rows: int) -> str:
    return f"Checked the dropped columns on {counted(n_rows, 'row')}."


def _merged(first: Selection, later: Selection, n_checked: int) -> Selection:
    """The later round's answer, with the first round's verdicts on the columns that it left out."""
    latest = {row.feature: row for row in later.features}
    selected = set(later.selected)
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
