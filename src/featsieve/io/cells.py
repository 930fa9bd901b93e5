"""Cells of text, before they have a type."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "?", "NULL", "null", "NaN", "nan", "<NA>")
NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
SPACED_QUOTES = r'^\s+"(.*)"\s*$'  # After a space, a quote is not read as one.


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def matches(text: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(False).to_numpy()


def all_match(text: pa.ChunkedArray, pattern: str) -> bool:
    """Of the cells that are not null."""
    return pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py() is True


def trimmed(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if (text[0].as_py() or "").startswith(' "'):
        text = pc.replace_substring_regex(text, SPACED_QUOTES, r"\1")
    return pc.utf8_trim_whitespace(text)


def without(text: pa.ChunkedArray, marks: tuple[str, ...], fold: bool = False) -> pa.ChunkedArray:
    """With null for these marks; with `fold`, in any letter case."""
    is_mark = pc.is_in(pc.utf8_lower(text) if fold else text, pa.array(marks, text.type))
    return pc.if_else(is_mark, None, text)


def empty_rows(table: pa.Table) -> np.ndarray:
    is_empty = np.ones(len(table), dtype=bool)
    for column in table.columns:
        is_empty &= ~matches(column, r"\S") if is_text(column) else column.is_null().to_numpy()
        if not is_empty.any():
            break
    return is_empty
