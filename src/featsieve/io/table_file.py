"""What a file must offer, and where the table is in a sheet or a text file."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from featsieve.data.names import counted
from featsieve.data.table import MAX_COLUMNS
from featsieve.io.cells import MISSING, NUMBER, SPACED_QUOTES
from featsieve.io.footer import Footer, Ragged, non_data_rows, numbered

HEAD_ROWS = 100
BYTES_READ_AT_ONCE = 100 * 2**20
MAX_UNPACKED_BYTES = 20 * 2**30
MAX_PACKING_RATIO = 200
ALWAYS_UNPACKED_BYTES = 64 * 2**20
UNNAMED = "Unnamed: "


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file, as in `read_table`."""

    sheet: str | int | None = None
    missing: Sequence[str] = ()
    types: Mapping[str, str] = field(default_factory=dict)
    footer: Footer = "auto"


class TableFile(ABC):
    """A file's cells as they were saved: text, or the types that the format records."""

    names: list[str]
    separator: str | None = None
    n_bytes = 0  # About how much memory its cells take, where they can be read in parts.
    typed_by_hand = True

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options
        self.notes: list[str] = []
        self.ragged: Ragged = {}

    @property
    def is_large(self) -> bool:
        return self.n_bytes > BYTES_READ_AT_ONCE

    @abstractmethod
    def cells(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        """These columns of all that is below the header, in one batch or more."""

    def batches(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        """The same, without empty rows, totals and remarks."""
        skipped = self._skipped
        for start, batch in numbered(self.cells(columns)):
            is_data = ~np.isin(np.arange(start, start + len(batch)), skipped)
            yield batch if is_data.all() else batch.filter(is_data)

    @cached_property
    def _skipped(self) -> np.ndarray:
        if not self.typed_by_hand and self.options.footer == "auto":
            return np.empty(0, dtype=int)
        rows, notes = non_data_rows(self.cells, len(self.names), self.options.footer, self.ragged)
        self.notes += notes
        return rows

    def name_columns(self, head: Sequence[Sequence[str]], header: int, width: int) -> None:
        if width > MAX_COLUMNS:
            raise ValueError(
                f"{self.path} has {width:,} columns; at most {MAX_COLUMNS:,} are supported."
            )
        self.names = [
            re.sub(SPACED_QUOTES, r"\1", cell).strip() or f"{UNNAMED}{position}"
            for position, cell in enumerate([*head[header], *[""] * width][:width])
        ]
        if titles := [text for row in head[:header] if (text := " ".join(row).strip())]:
            lines = counted(len(titles), "line")
            self.notes.append(f"Skipped {lines} above the header: {titles[0][:40]!r}.")


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that names most of the columns in use, below any title."""
    filled = [{i for i, cell in enumerate(row) if cell.strip() not in MISSING} for row in rows]
    written = [number for number, row in enumerate(rows) if "".join(row).strip()]
    used = set().union(*(filled[number] for number in written[len(written) // 2 :]))
    candidates = [number for number in written if 2 * len(filled[number] & used) > len(used)]
    if not candidates:
        return written[0]
    first = candidates[0]
    numbers = {n: {i for i in filled[n] if NUMBER.fullmatch(rows[n][i].strip())} for n in written}
    numeric = used.intersection(*(numbers[n] for n in candidates[-2:]))
    for later in candidates[1:3]:
        # A row of data would have a number where the rows below it do.
        has_words_over_numbers = not numbers[later] and filled[later] & numeric
        # An index has no name, so a header may leave the first column empty.
        names_more = (filled[later] - filled[first]) & used - {min(used)}
        if has_words_over_numbers and (names_more or later - 1 not in written):
            return later
    return first


def empty_file(path: Path) -> ValueError:
    return ValueError(f"{path} is empty. It needs a header row and rows of data.")


def check_unpacked_size(path: Path, unpacked: int, most: int = MAX_UNPACKED_BYTES) -> None:
    limit = min(most, max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * path.stat().st_size))
    if unpacked > limit:
        raise ValueError(
            f"{path} unpacks to more than {limit / 2**20:,.0f} MB, the limit for a file of its "
            "kind and size. If it really is a table, save it as plain CSV or Parquet."
        )
