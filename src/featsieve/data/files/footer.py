"""Totals and remarks below a table, which are not rows of it."""

import re
from collections.abc import Iterator
from itertools import islice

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
REMARK = re.compile(r"[^\W\d]{2}: |\w\s+\S+\s+\S+\s+\w")


def without_footer(batches: Iterator[pa.Table], skipped: list[str]) -> Iterator[pa.Table]:
    """The batches, less such rows at the end of the last. `skipped` gets their first cells."""
    last = next(batches)
    for batch in filter(len, batches):
        yield last
        last = batch
    for _ in range(min(MOST_ROWS, len(last) - FEWEST_ABOVE)):
        if (first_cell := _footer_cell(last.columns[:MOST_COLUMNS])) is None:
            break
        skipped.insert(0, first_cell)
        last = last[:-1]
    yield last


def _footer_cell(columns: list[pa.ChunkedArray]) -> str | None:
    """How the last row begins, if it is a remark or sums up the others."""
    filled = [column for column in columns if str(column[-1].as_py() or "").strip()]
    if not filled:
        return None
    first = str(filled[0][-1].as_py()).strip()
    if sum(column[-1].as_py() not in (None, "") for column in columns) == 1 < len(columns) - 1:
        is_remark = bool(REMARK.search(first)) or _is_the_only_word(filled[0])
        if is_remark and _is_new(filled[0]):
            return first
    amounts = list(islice(_amounts(filled), MOST_COLUMNS_ADDED))
    if TOTAL.fullmatch(first) and _is_new(filled[0]):
        # A firm may be called Total, but its row is filled in like the others.
        has_gaps = any(_is_the_only_gap(column) for column in columns)
        is_footer = has_gaps or any(_is_sum(one) or _is_mean(one) for one in amounts)
    else:
        is_footer = 2 * sum(map(_is_sum, amounts)) > len(amounts)
    return first if is_footer else None


def _amounts(columns: list[pa.ChunkedArray]) -> Iterator[np.ndarray]:
    for column in columns:
        try:
            if is_text(column) and (numerals := numbers.as_numerals(cleaned(column), "")):
                column = numerals.read(numerals.marks[0])
        except ValueError:
            continue
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            yield column.drop_null().to_numpy().astype(float)


def _is_sum(values: np.ndarray) -> bool:
    is_largest = np.count_nonzero(values) > FEWEST_ABOVE // 2 and values[-1] > values[:-1].max()
    return bool(is_largest and np.isclose(values[-1], values[:-1].sum(), rtol=1e-4, atol=0))


def _is_mean(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(np.isclose(values[-1], values[:-1].mean(), rtol=1e-4, atol=0))


def _is_new(column: pa.ChunkedArray) -> bool:
    return not pc.any(pc.equal(column[:-1], column[-1])).as_py()


def _is_the_only_word(column: pa.ChunkedArray) -> bool:
    if not is_text(column):
        return False
    has_word = pc.match_substring_regex(cleaned(column), r"\pL{3}").fill_null(False).to_numpy()
    return bool(has_word[-1] and has_word.sum() <= MOST_ROWS < len(has_word) / 2)


def _is_the_only_gap(column: pa.ChunkedArray) -> bool:
    gaps = (cleaned(column) if is_text(column) else column).is_null().to_numpy()
    return bool(gaps[-1] and not gaps[:-MOST_ROWS].any())
