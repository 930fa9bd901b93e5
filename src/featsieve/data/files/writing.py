"""Copying some columns of a file into a new one, with their values as they were."""

import csv
import gzip
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from featsieve.data.files import numbers, words
from featsieve.data.files.layout import TableFile, cleaned, is_text
from featsieve.data.files.reading import PARQUET_SUFFIXES
from featsieve.data.names import listed
from featsieve.data.output import replacing

ORNAMENT = r"^\+|[^-+\d.,eE]"
SHEET_SHAPE = (1_048_575, 16_384)
LONGEST_SHEET_CELL = 32_767
MOST_SHEET_DIGITS = 15


def copy_columns(source: TableFile, columns: Sequence[int], out: Path) -> int:
    """Write `out` in the format of its ending, and return the number of rows."""
    name = out.name.lower()
    batches = source.batches(columns)
    as_text = name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt"))
    if not (as_text or name.endswith((".xlsx", *PARQUET_SUFFIXES))):
        raise ValueError(
            f"Cannot tell the format of {out}. End it in .csv, .tsv, .parquet or .xlsx."
        )
    if name.endswith(".xlsx") and out.exists():
        _refuse_other_sheets(out)
    if source.typed_by_hand and not as_text:
        cells = pa.concat_tables(batches)
        typed = [_typed_if_nothing_is_lost(column) for column in cells.columns]
        batches = iter([pa.table(typed, cells.column_names)])
    n_rows = 0

    def count(batch: pa.Table) -> pa.Table:
        nonlocal n_rows
        n_rows += len(batch)
        return batch

    counted = map(count, batches)
    with replacing(out) as scratch:
        if as_text:
            own = ";" if source.separator == ";" else ","
            _write_text(counted, scratch, "\t" if ".tsv" in name[-7:] else own)
        elif name.endswith(".xlsx"):
            _write_workbook(pa.concat_tables(counted), scratch)
        else:
            _write_parquet(counted, scratch)
    return n_rows


def _refuse_other_sheets(workbook: Path) -> None:
    import fastexcel

    with suppress(fastexcel.FastExcelError):
        if len(sheets := fastexcel.read_excel(workbook).sheet_names) > 1:
            raise ValueError(
                f"{workbook} has the sheets {listed(sheets)}, which would be lost. "
                "Choose another --out."
            )


def _typed_if_nothing_is_lost(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Plain numbers, dates and truth values get their types. All else stays the text it was."""
    if not (is_text(column) and len(column)):
        return column
    text = cleaned(column)
    with suppress(ValueError):
        numerals = numbers.as_numerals(text, "")
        if numerals is None:
            typed = words.as_truth_values(text.to_pandas())
            typed = words.as_dates(text.to_pandas(), "") if typed is None else typed
            if typed is not None:
                return pa.array(typed)
        else:
            unsafe = f"{ORNAMENT}|," if numerals.marks == ".," else ORNAMENT
            if not pc.any(pc.match_substring_regex(text, unsafe)).as_py():
                return numerals.read(numerals.marks[0])
    return pc.if_else(pc.equal(column, ""), None, column)


def _write_text(batches: Iterable[pa.Table], path: Path, separator: str) -> None:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
        for number, batch in enumerate(batches):
            if not number:
                writer.writerow(batch.column_names)
            writer.writerows(zip(*map(_as_text, batch.columns), strict=True))


def _as_text(column: pa.ChunkedArray) -> list[object]:
    is_plain = (
        pa.types.is_temporal(column.type)
        or pa.types.is_nested(column.type)
        or "binary" in str(column.type)
    )
    return list((column if is_plain else column.cast(pa.string())).to_pylist())


def _write_parquet(batches: Iterator[pa.Table], path: Path) -> None:
    first = next(batches)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for batch in filter(len, chain([first], batches)):
            writer.write_table(batch)


def _write_workbook(table: pa.Table, path: Path) -> None:
    import xlsxwriter

    if any(size > most for size, most in zip(table.shape, SHEET_SHAPE, strict=True)):
        raise ValueError(
            f"A table of shape {table.shape} does not fit a sheet. Write CSV or Parquet."
        )
    book = xlsxwriter.Workbook(
        path, {"default_date_format": "yyyy-mm-dd hh:mm:ss", "in_memory": True}
    )
    sheet = book.add_worksheet()
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    for column, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        for row, cell in enumerate([name, *cells.to_pylist()]):
            if cell is None or cell != cell:
                continue
            if _fits_a_cell(cell):
                at_midnight = hasattr(cell, "year") and cell.timetuple()[3:6] == (0, 0, 0)
                sheet.write(row, column, cell, day if at_midnight else None)
            elif len(str(cell)) > LONGEST_SHEET_CELL:
                raise ValueError(f"`{name}` has text too long for a sheet. Write CSV or Parquet.")
            else:  # Never as a formula or a link.
                sheet.write_string(row, column, str(cell))
    sheet.freeze_panes(1, 0)
    sheet.autofit()
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from error


def _fits_a_cell(cell: object) -> bool:
    """Whether a sheet has a type that holds this value exactly."""
    if isinstance(cell, int):
        return abs(cell) < 10**MOST_SHEET_DIGITS
    if isinstance(cell, float):
        return abs(cell) != float("inf")
    return getattr(cell, "year", 0) >= 1900 and getattr(cell, "tzinfo", None) is None
