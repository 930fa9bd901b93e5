"""Delimited text, plain or gzipped."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featsieve.io import table_file
from featsieve.io.footer import MOST_REMARKS

SEPARATORS = "\t;|,"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Strictest first: most bytes are valid in the last.
BLOCK_BYTES = 16 * 2**20
MAX_CELL_LENGTH = 100_000


class TextFile(table_file.TableFile):
    separator: str

    def __init__(self, path: Path, options: table_file.ReadOptions) -> None:
        super().__init__(path, options)
        self._is_packed = path.suffix.lower() == ".gz"
        self._whole: pa.Table | None = None
        start, telling = self._scan()
        readings = charset_normalizer.from_bytes(
            telling, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False
        )
        match = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
        if match is None or "\0" in str(match):
            raise ValueError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
                "Save it as CSV (UTF-8), Parquet or xlsx."
            )
        self._encoding = match.encoding
        text = start.decode(match.encoding, "ignore").removeprefix("\ufeff")
        lines = list(islice(io.StringIO(text, newline=None), 20 * table_file.HEAD_ROWS))
        heads = {separator: _head(lines, separator) for separator in SEPARATORS}
        self.separator = max(heads, key=lambda separator: _regularity(heads[separator][0]))
        rows, ends = heads[self.separator]
        if not any(cell.strip() for row in rows for cell in row):
            raise (
                _too_long(path) if text.strip(SEPARATORS + " \r\n") else table_file.empty_file(path)
            )
        header = table_file.header_row(rows)
        self._skipped_lines = ends[header]
        widths = Counter(len(row) for row in rows[header:] if len(row) > 1)
        n_named = len(rows[header])
        width = widths.most_common(1)[0][0] if widths else 1
        if any(cell.strip() for row in rows[header:][:2] for cell in row[min(width, n_named) :]):
            raise ValueError(
                f"{path}: the header on line {ends[header]} has {n_named} cells, but the "
                "rows below it do not. Give every column one name, and quote cells that hold "
                f"{self.separator!r}."
            )
        self.name_columns(rows, header, width)
        self._has_rows = any(line.strip() for line in lines[ends[header] :])

    def _scan(self) -> tuple[bytes, bytes]:
        """The first block, and the first that is not ASCII. Also measures the file."""
        start = telling = b""
        try:
            with gzip.open(self.path) if self._is_packed else self.path.open("rb") as stream:
                while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
                    start = start or block
                    self.n_bytes += len(block)
                    if not (telling or block.isascii()):
                        # In UTF-16, a line ends with two bytes.
                        telling = block[:-1] if block[-1] == ord("\n") and len(block) % 2 else block
                    if self._is_packed:
                        table_file.check_unpacked_size(self.path, self.n_bytes)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file: {error}.") from error
        if len(start) == 2 * BLOCK_BYTES and b"\r" not in start[BLOCK_BYTES:]:
            raise _too_long(self.path)
        return start, telling or start

    def cells(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        if self.is_large:
            return self._parse(columns)
        if self._whole is None:
            self._whole = pa.concat_tables(self._parse(range(len(self.names))))
        return iter([self._whole.select(columns)])

    def batches(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        for batch in super().batches(columns):
            for name, column in zip(batch.column_names, batch.columns, strict=True):
                if (pc.max(pc.binary_length(column)).as_py() or 0) > MAX_CELL_LENGTH:
                    raise _too_long(f"Column `{name}` of {self.path}")
            yield batch

    def _parse(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        schema = pa.schema({self.names[column]: pa.string() for column in columns})
        most_ragged = MOST_REMARKS if self.options.footer == "auto" else self.options.footer
        not_rows = count(self._skipped_lines + 1)
        self.ragged.clear()

        def on_ragged_line(line: Any) -> str:
            row = line.number - next(not_rows) - 1 / (2 + len(self.ragged))
            if cells := [cell for cell in line.text.split(self.separator) if cell.strip()]:
                fault = (
                    f"{self.path}: row {line.number} has {line.actual_columns} cells, where the "
                    f"header has {len(self.names)}: {line.text[:60]!r}. Complete the row, quote "
                    f"cells that hold {self.separator!r}, or skip last lines with --footer."
                )
                self.ragged[row] = (cells, fault)
            return "error" if len(self.ragged) > most_ragged else "skip"

        yield schema.empty_table()
        try:
            for batch in self._open(schema, on_ragged_line) if self._has_rows else ():
                self._check_quotes(batch.columns[-1])
                yield pa.Table.from_batches([batch])
        except (pa.ArrowInvalid, UnicodeError) as error:
            faults = (fault for _, fault in self.ragged.values())
            raise ValueError(next(faults, f"Cannot read {self.path}: {error}")) from error

    def _check_quotes(self, last_cells: pa.Array) -> None:
        """A quote that opens in a row's last cell, and never closes, takes in the rows below."""
        broken = last_cells.filter(pc.match_substring(last_cells, "\n")).to_pylist()
        for first, *lines in (cell.strip().split("\n") for cell in broken):
            is_row = [line.count(self.separator) == len(self.names) - 1 > 0 for line in lines]
            if sum(is_row) >= max(2, 0.9 * len(lines)):
                raise ValueError(
                    f"{self.path}: the quote before {first[:40]!r} is not closed, so the "
                    f"{len(lines):,} lines after it were read as one cell. Close it or remove it."
                )

    def _open(self, schema: pa.Schema, on_ragged_line: Any) -> Iterator[pa.RecordBatch]:
        return pyarrow.csv.open_csv(
            pa.input_stream(self.path, compression="gzip" if self._is_packed else None),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=self._skipped_lines,
                column_names=self.names,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_line,
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, include_columns=schema.names),
        )


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line that each ends on."""
    reader = csv.reader(lines, delimiter=separator)
    rows, ends = [], []
    with suppress(csv.Error):  # With the wrong separator, a wide row is one cell that is too long.
        for row in islice(reader, table_file.HEAD_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share one width above 1, and failing that how many rows there are."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0), len(rows)


def _too_long(where: object) -> ValueError:
    return ValueError(
        f"{where} has a cell longer than the limit of {MAX_CELL_LENGTH:,} bytes. "
        "Look for a quote that is never closed, or leave that column out."
    )
