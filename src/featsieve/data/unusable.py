"""Columns that are set aside before training: constants and identifiers."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from featsieve.data.table import Table

FEWEST_ROWS_TO_TELL = 20
NEARLY_ALL = 0.95  # A few rows may be entered twice.
THINGS = "user|customer|client|patient|order|row|record|member|subject|account|case|sample|employee"
ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|uid|ref|no|nr|serial|seq)\.?$|^(id[\W_]|unnamed|row$|#?$)"
    rf"|({THINGS})[\W_]?(id|no|num|number)$)|[a-z]I[dD]$"
)


@dataclass(frozen=True)
class SetAside:
    verdict: Literal["constant", "identifier"]
    reason: str


def unusable_columns(table: Table, sampled_share: float) -> dict[str, SetAside]:
    if not table.is_flat:
        channels = zip(table.names, np.moveaxis(table.values, 1, 0), strict=True)
        same = SetAside("constant", "The same values in every row.")
        return {name: same for name, cells in channels if _rows_agree(cells)}
    found = {}
    thin, crowded = table.thin_and_crowded()
    if len(thin):
        empty = thin[np.diff(table.values.indptr)[thin] == 0]
        found = {
            table.names[column]: SetAside("constant", "Zero in every row.") for column in empty
        }
        table = table.take(columns=crowded)
    for slab in table.slabs():
        ordered = np.sort(slab.values, axis=0)
        n_present = (~np.isnan(ordered)).sum(axis=0)
        n_distinct = (np.diff(ordered, axis=0) > 0).sum(axis=0) + (n_present > 0)
        for column in np.flatnonzero(n_distinct + (n_present < len(table)) == 1):
            reason = "The same value in every row." if n_present[column] else "Empty in every row."
            found[slab.names[column]] = SetAside("constant", reason)
        all_distinct = (n_distinct >= NEARLY_ALL * n_present) & (2 * n_present > len(table))
        for column in np.flatnonzero(all_distinct & (n_present >= FEWEST_ROWS_TO_TELL)):
            name = slab.names[column]
            if why := _why_identifier(table, name, slab.values[:, column], sampled_share):
                found[name] = SetAside("identifier", why)
    return found


def _rows_agree(cells: np.ndarray) -> bool:
    return np.array_equal(cells[1:], cells[:-1], equal_nan=True)


def _why_identifier(table: Table, name: str, column: np.ndarray, share: float) -> str | None:
    """`share` is the part of the user's rows that `column` holds."""
    if name in table.levels:
        return "Text that differs from row to row, as in a name or a code."
    values = column[~np.isnan(column)]
    if name in table.dates or (values % 1).any():
        return None
    steps = np.diff(np.unique(values))
    # A measure this tightly packed would repeat itself; a row number with some rows gone does not.
    is_packed = steps.mean() * share <= 1.7 or np.mean(steps == 1) > 0.9
    in_order = max(np.mean(np.diff(values) > 0), np.mean(np.diff(values) < 0)) > 0.9
    is_regular = np.mean(steps == np.median(steps)) > 0.9 or len(values) >= 50 * np.median(steps)
    if is_packed or (in_order and is_regular):
        return "Whole numbers that count up, as in a row number."
    if ID_NAME.search(name.strip()):
        return "Whole numbers that differ from row to row, under the name of an id."
    return None
