"""Totals and remarks in and below a table, which are not rows of it."""

import re
from collections.abc import Iterator
from itertools import islice
from math import isclose

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.files import numbers
from featsieve.data.files.layout import cleaned, is_text

MOST_ROWS = 10
FEWEST_ABOVE = 10
MOST_COLUMNS = 200
MOST_COLUMNS_ADDED = 6
TOTAL = re.compile(r"(?i)((grand|sub|overall)[ -]?)?(totals?|sum|summe|gesamt|average|mean)\s*:?")
MOST_LABEL_COLUMNS = 8
SUBTOTAL = r"(?i)(^|\s)(sub-?)?total:?\s*$|^\s*(sub-?)?total\s"
MEAN = re.compile(r"(?i)average|mean")
REMARKS = (r"\pL{3}", r"\pL{2}: ", r"\pL\s+\S+\s+\S+\s+\pL")
ROUNDED, EXACT = 1e-4, 1e-12


def without_footer(batches: Iterator[pa.Table], skipped: list[str]) -> Iterator[pa.Table]:
    """The batches, less subtotals and a footer. `skipped` gets how each such row begins."""
    batches = (_without_subtotals(batch, skipped) for batch in batches)
    last = next(batches)
    is_whole = True
    for batch in filter(len, batches):
        yield last
        is_whole &= not len(last)
        last = batch
    for _ in range(min(MOST_ROWS, len(last) - FEWEST_ABOVE)):
        if (first_cell := _footer_cell(last.columns[:MOST_COLUMNS], is_whole)) is None:
            break
        skipped.insert(0, first_cell)
        last = last[:-1]
    yield last


def _without_subtotals(table: pa.Table, skipped: list[str]) -> pa.Table:
    """Several rows such as "North Total", which all leave out a cell that no other row does."""
    columns = table.columns[:MOST_COLUMNS]
    for labels in filter(is_text, columns[:MOST_LABEL_COLUMNS]):
        is_total = pc.match_substring_regex(labels, SUBTOTAL).fill_null(False).to_numpy()
        if not 1 < is_total.sum() < len(table) / 2:
            continue
        gaps = ((cleaned(c) if is_text(c) else c).is_null().to_numpy() for c in columns)
        # Remarks at the very end have gaps too.
        if any(gap[is_total].all() and not (gap & ~is_total)[:-MOST_ROWS].any() for gap in gaps):
            skipped += labels.filter(is_total).to_pylist()
            return table.filter(~is_total)
    return table


def _footer_cell(columns: list[pa.ChunkedArray], is_whole: bool) -> str | None:
    """How the last row begins, if it is a remark or sums up the others."""
    columns = [cleaned(column) if is_text(column) else column for column in columns]
    if not (filled := [column for column in columns if column[-1].is_valid]):
        return None
    first = str(filled[0][-1].as_py())
    if len(filled) == 1 and len(columns) > 2 and _is_a_remark(filled[0]):
        return first
    n_gaps = sum(map(_is_the_only_gap, columns))
    is_labelled = bool(TOTAL.fullmatch(first)) and _is_new(filled[0])
    amounts = list(islice(_amounts(filled), MOST_COLUMNS_ADDED))
    if is_labelled:
        # A firm may be called Total, but its row is much like the others.
        adds_up = _is_sum if is_whole else _passes_the_sum
        test = _is_mean if MEAN.search(first) else adds_up
        is_footer = any(map(test, amounts)) or n_gaps >= max(2, (len(columns) - 1) / 2)
    elif n_gaps:
        is_footer = 2 * sum(map(_is_sum, amounts)) > len(amounts)
    else:
        is_footer = len(amounts) > 2 and all(_is_sum(values, EXACT) for values in amounts)
    return first if is_footer else None


def _amounts(columns: list[pa.ChunkedArray]) -> Iterator[np.ndarray]:
    """Of the columns of numbers that vary."""
    for column in columns:
        try:
            if is_text(column) and (numerals := numbers.as_numerals(column, "")):
                column = numerals.read(numerals.marks[0])
        except ValueError:
            continue
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = column.drop_null().to_numpy().astype(float)
            if np.count_nonzero(values) > FEWEST_ABOVE // 2 and np.ptp(values):
                yield values


def _passes_the_sum(values: np.ndarray) -> bool:
    """Of a long file, these are only the last rows."""
    return bool(abs(values[-1]) > np.abs(values[:-1]).sum())


def _is_sum(values: np.ndarray, tolerance: float = ROUNDED) -> bool:
    return bool(values[-1]) and isclose(values[-1], values[:-1].sum(), rel_tol=tolerance)


def _is_mean(values: np.ndarray) -> bool:
    """Of the rows above, or of those less a total."""
    return any(isclose(values[-1], values[:end].mean(), rel_tol=ROUNDED) for end in (-1, -2))


def _is_new(column: pa.ChunkedArray) -> bool:
    return not pc.any(pc.equal(column[:-1], column[-1])).as_py()


def _is_a_remark(column: pa.ChunkedArray) -> bool:
    """A sentence or a word, in a column whose other cells are not."""
    if not (is_text(column) and _is_new(column)):
        return False
    matches = (pc.match_substring_regex(column, p).fill_null(False).to_numpy() for p in REMARKS)
    return any(found[-1] and not found[:-MOST_ROWS].any() for found in matches)


def _is_the_only_gap(column: pa.ChunkedArray) -> bool:
    return not column[-1].is_valid and not column[:-MOST_ROWS].null_count
