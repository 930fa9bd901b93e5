"""Long tables: select on a sample, and grow it while the tolerance asks for more rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.names import counted
from featsieve.data.source import DataSource
from featsieve.results.selection import Selection
from featsieve.selection.choice import Request
from featsieve.selection.elimination.residual import newcomers, residual_share

FIRST_CELLS, MOST_FIRST_ROWS = 2_000_000, 50_000
GROWTH = 64
MOST_ROWS = 2_000_000
EVIDENCE = 50  # Squared standard errors: what an effect needs to stand out among many columns.
CERTAIN = 1e-9

Select = Callable[[Dataset, Request], tuple[Selection, float]]
"""Gives the selection, and the share of the loss of guessing that its best judge explains."""


def select_growing(
    source: DataSource, check_request: Callable[[Dataset], Request], select: Select
) -> Selection:
    """Later rounds have more rows but fewer columns: those kept, and those that the further rows
    tie to what the kept ones leave unexplained."""
    n_rows = source.rows_that_fit(FIRST_CELLS, most=MOST_FIRST_ROWS)
    dataset = source.dataset(n_rows)
    request = check_request(dataset)
    first, explained = select(dataset, request)
    most = min(len(source), MOST_ROWS) if dataset.table.is_flat else 0
    result, members, names = first, dataset.members, dataset.names
    del dataset  # Its table must not stay in memory beside a larger one.
    while n_rows < most and (wanted := _rows_to_settle(explained, request.tolerance)) > n_rows:
        n_rows = int(min(most, np.clip(wanted, 2 * n_rows, GROWTH * n_rows)))
        usable = [(c, row) for c, row in enumerate(result.features) if row.verdict != "identifier"]
        kept = [column for column, row in usable if row.kept]
        dropped = [column for column, row in usable if not row.kept]
        fresh = newcomers(source, n_rows, kept, dropped)
        groups = {name: group for name, group in members.items() if {*kept, *fresh} & set(group)}
        columns = sorted(column for group in groups.values() for column in group)
        fitting = min(n_rows, source.rows_that_fit(width=len(columns)))
        if not columns or (not fresh and fitting < 2 * result.setting.n_rows):
            return replace(result, notes=(*result.notes, _checked_note(n_rows)))
        named = {name: [names[column] for column in group] for name, group in groups.items()}
        later, explained = select(source.dataset(fitting, columns, named), request)
        if request.n_columns is None:
            # An effect this faint can be lost in the judges' own noise, and yet be certain.
            allowed = request.tolerance * explained / max(1 - explained, 1e-12)
            shares = {names[c]: residual_share(p, n_rows) for c, p in fresh.items() if p < CERTAIN}
            faint = {n: share for n, share in shares.items() if share > allowed and n in members}
            later = _with_faint(later, faint, n_rows)
        result = _merged(first, later, n_rows)
    return result


def _rows_to_settle(explained: float, tolerance: float) -> float:
    """Enough to see an effect that is as large as the tolerance."""
    return EVIDENCE * (1 - explained) / max(tolerance * explained, 1e-12)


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
