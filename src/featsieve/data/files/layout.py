"""Where the table is in a sheet or a text file, and what a file must offer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.names import counted
from featsieve.data.table import MAX_COLUMNS

HEAD_ROWS = 100
MAX_CELL_LENGTH = 100_000
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20
NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")
SPACED_QUOTES = r'^\s+"(.*)"\s*$'  # After a space, a quote is not read as one.
UNNAMED = "Unnamed: "
REMEDIES = (
    "Correct it, name it as a missing value with --missing, or leave the column out with --ignore "
    "(in Python, missing= and ignore=)."
)
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "?", "NULL", "null", "NaN", "nan", "<NA>")


class TableFile(ABC):
    """A file's cells as they were saved: text, or the types that the format records."""

    path: Path
    names: list[str]
    notes: list[str]
    separator: str | None = None
    typed_by_hand = True
    missing: Sequence[str] = ()  # The user's own marks of a missing value.

    def n_bytes(self) -> int:
        """About how much memory its cells take, where they need not all be read at once."""
        return 0

    @abstractmethod
    def batches(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        """These columns, some rows at a time. There is always at least one batch."""


def empty_file(path: Path) -> ValueError:
    return ValueError(f"{path} is empty. It needs a header row and rows of data.")


def skipped_note(texts: Sequence[str]) -> list[str]:
    shown = " and ".join(repr(text[:40]) for text in texts[:2])
    return (
        [f"Skipped {counted(len(texts), 'line')} of totals or remarks: {shown}."] if texts else []
    )


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names most of the columns in use, below any title."""
    filled = [{i for i, cell in enumerate(row) if cell.strip()} for row in rows]
    written = [number for number, cells in enumerate(filled) if cells]
    used = set().union(*(filled[number] for number in written[len(written) // 2 :]))
    candidates = [number for number in written if 2 * len(filled[number] & used) > len(used)]
    if not candidates:
        return written[0]
    first = candidates[0]
    for later in candidates[1:3]:
        all_words = not any(NUMBER.fullmatch(cell.strip()) for cell in rows[later])
        # An index has no name, so a header may leave the first column empty.
        names_more = (filled[later] - filled[first]) & used - {min(used)}
        is_set_apart = not filled[later - 1] and any(
            NUMBER.fullmatch(c.strip()) for c in rows[candidates[-1]]
        )
        if all_words and (names_more or is_set_apart):
            return later
    return first


def column_names(header: Sequence[str], width: int, path: Path) -> list[str]:
    if width > MAX_COLUMNS:
        raise ValueError(f"{path} has {width:,} columns; at most {MAX_COLUMNS:,} are supported.")
    cells = [*header, *[""] * width][:width]
    return [
        re.sub(SPACED_QUOTES, r"\1", cell).strip() or f"{UNNAMED}{position}"
        for position, cell in enumerate(cells)
    ]


def check_unpacked_size(path: Path, unpacked: int, most: int = MAX_UNPACKED_BYTES) -> None:
    limit = min(most, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size))
    if unpacked > limit:
        raise ValueError(
            f"{path} unpacks to more than {limit / 2**20:,.0f} MB, the limit for a file of its "
            "kind and size. If it really is a table, save it as plain CSV or Parquet."
        )


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def cleaned(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Text without stray spaces, and with null for the usual marks of a missing value."""
    if (column[0].as_py() or "").startswith(' "'):
        column = pc.replace_substring_regex(column, SPACED_QUOTES, r"\1")
    trimmed = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(trimmed, pa.array(MISSING)), None, trimmed)


def written_rows(table: pa.Table) -> pa.Table:
    """The table without its empty rows."""
    empty = None
    for column in table.columns:
        blank = pc.equal(pc.utf8_trim_whitespace(column), "") if is_text(column) else None
        blank = column.is_null() if blank is None else blank.fill_null(True)
        empty = blank if empty is None else pc.and_(empty, blank)
        if not pc.any(empty).as_py():
            return table
    return table if empty is None else table.filter(pc.invert(empty))
