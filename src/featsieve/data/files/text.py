"""Delimited text, plain or gzipped."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from featsieve.data.files import layout
from featsieve.data.files.footer import without_footer

SEPARATORS = "\t;|,"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Strictest first: most bytes are valid in the last.
SAMPLE_BYTES = 32 * 2**20
BLOCK_BYTES = 16 * 2**20


class TextFile(layout.TableFile):
    def __init__(self, path: Path) -> None:
        self.path, self.notes = path, []
        self._is_packed = path.suffix.lower() == ".gz"
        self._n_bytes = path.stat().st_size
        sample = self._sample()
        readings = charset_normalizer.from_bytes(
            sample, cp_isolation=ENCODINGS, threshold=100, enable_fallback=False
        )
        match = min(readings, key=lambda reading: ENCODINGS.index(reading.encoding), default=None)
        if match is None or "\0" in str(match):
            raise ValueError(
                f"{path} is not text in UTF-8, UTF-16 or Windows-1252. "
                "Save it as CSV (UTF-8), Parquet or xlsx."
            )
        self._encoding = match.encoding
        lines = list(islice(io.StringIO(str(match), newline=None), 20 * layout.HEAD_ROWS))
        heads = {separator: _head(lines, separator) for separator in SEPARATORS}
        self.separator = max(heads, key=lambda separator: _regularity(heads[separator][0]))
        rows, ends = heads[self.separator]
        if not any(cell.strip() for row in rows for cell in row):
            if any(line.strip(SEPARATORS + " \n") for line in lines):
                raise _too_long(path)
            raise layout.empty_file(path)
        header = layout.header_row(rows)
        self._skipped_lines = ends[header]
        widths = Counter(len(row) for row in rows[header:] if len(row) > 1)
        n_named = len(rows[header])
        width = widths.most_common(1)[0][0] if widths else 1
        beyond = [cell for row in rows[header:][:2] for cell in row[min(width, n_named) :]]
        if any(cell.strip() for cell in beyond):
            raise ValueError(
                f"{path}: the header on line {ends[header]} has {n_named} cells, but the "
                "rows below it do not. Give every column one name, and quote cells that hold "
                f"{self.separator!r}."
            )
        self.names = layout.column_names(rows[header], width, path)
        self._has_rows = any(line.strip() for line in lines[ends[header] :])

    def n_bytes(self) -> int:
        return self._n_bytes

    def _sample(self) -> bytes:
        """The start of the file, cut at a line's end. Also checks a packed file's size."""
        try:
            with gzip.open(self.path) if self._is_packed else self.path.open("rb") as stream:
                sample = stream.read(SAMPLE_BYTES)
                while self._is_packed and stream.read(BLOCK_BYTES):
                    self._n_bytes = stream.tell()
                    layout.check_unpacked_size(self.path, self._n_bytes)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"{self.path} is not a whole gzip file: {error}.") from error
        if len(sample) < SAMPLE_BYTES:
            return sample
        if (end := max(sample.rfind(b"\n"), sample.rfind(b"\r"))) < BLOCK_BYTES:
            raise _too_long(self.path)
        return sample[: end + (end % 2)]

    def batches(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        names = [self.names[column] for column in columns]
        skipped: list[str] = []
        for batch in without_footer(self._written_rows(skipped), skipped):
            table = batch.select(columns).rename_columns(names)
            for name, column in zip(names, table.columns, strict=True):
                if (pc.max(pc.binary_length(column)).as_py() or 0) > layout.MAX_CELL_LENGTH:
                    raise _too_long(f"Column `{name}` of {self.path}")
            yield table
        self.notes = layout.skipped_note(skipped)

    def _written_rows(self, remarks: list[str]) -> Iterator[pa.Table]:
        """`remarks` gets the lines that hold one piece of text, and so are no rows."""
        keys = [str(position) for position in range(len(self.names))]
        schema = pa.schema(dict.fromkeys(keys, pa.string()))
        faults = []

        def on_odd_row(row: Any) -> str:
            cells = [cell for cell in row.text.split(self.separator) if cell.strip()]
            if len(cells) > 1 or (cells and layout.NUMBER.fullmatch(cells[0])):
                faults.append(row)
                return "error"
            remarks.extend(cells)
            return "skip"

        yield schema.empty_table()
        try:
            for batch in self._open(schema, on_odd_row) if self._has_rows else ():
                self._check_quotes(batch.columns[-1])
                yield layout.written_rows(pa.Table.from_batches([batch]))
        except (pa.ArrowInvalid, UnicodeError) as error:
            if not faults:
                raise ValueError(f"Cannot read {self.path} as a table: {error}") from error
            raise ValueError(
                f"{self.path}: row {faults[0].number} has {faults[0].actual_columns} cells, where "
                f"the header has {len(keys)}: {faults[0].text[:60]!r}. Complete the row, or quote "
                f"cells that hold {self.separator!r}."
            ) from error

    def _check_quotes(self, last_cells: pa.Array) -> None:
        """A quote that opens in a row's last cell, and never closes, takes in the rows below."""
        broken = last_cells.filter(pc.match_substring(last_cells, "\n")).to_pylist()
        for first, *lines in (cell.strip().split("\n") for cell in broken):
            is_row = [line.count(str(self.separator)) == len(self.names) - 1 > 0 for line in lines]
            if sum(is_row) >= max(2, 0.9 * len(lines)):
                raise ValueError(
                    f"{self.path}: the quote before {first[:40]!r} is not closed, so the "
                    f"{len(lines):,} lines after it were read as one cell. Close it or remove it."
                )

    def _open(self, schema: pa.Schema, on_odd_row: Any) -> Iterator[pa.RecordBatch]:
        return pyarrow.csv.open_csv(
            pa.input_stream(self.path, compression="gzip" if self._is_packed else None),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=BLOCK_BYTES,
                skip_rows=self._skipped_lines,
                column_names=schema.names,
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator, newlines_in_values=True, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=schema),
        )


def _head(lines: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line that each ends on."""
    reader = csv.reader(lines, delimiter=separator)
    rows = []
    ends = []
    try:
        for row in islice(reader, layout.HEAD_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # With the wrong separator, a wide row is one cell that is too long.
        pass
    return rows, ends


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share one width above 1, and failing that how many rows there are."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(widths.values(), default=0), len(rows)


def _too_long(where: object) -> ValueError:
    return ValueError(
        f"{where} has a cell longer than the limit of {layout.MAX_CELL_LENGTH:,} bytes. "
        "Look for a quote that is never closed, or leave that column out."
    )
