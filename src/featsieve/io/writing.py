"""Writing cells to a new file, with their values as they were."""

import gzip
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from operator import methodcaller
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
from pandas.tseries.api import guess_datetime_format

from featsieve.data.dates import as_dates
from featsieve.data.names import listed
from featsieve.data.output import replacing
from featsieve.io.cells import MISSING, is_text, without
from featsieve.io.reading import PARQUET_SUFFIXES
from featsieve.io.table_file import TableFile

SHEET_SHAPE = (1_048_575, 16_384)
LONGEST_SHEET_CELL = 32_767


def write_table(batches: Iterator[pa.Table], source: TableFile, out: Path) -> int:
    """Write `out` in the format of its ending, and return the number of rows."""
    ending = Path(out.name.lower().removesuffix(".gz")).suffix
    is_plain = ending in (".csv", ".tsv", ".txt")
    if not (is_plain or out.suffix.lower() in (".xlsx", *PARQUET_SUFFIXES)):
        raise ValueError(f"Cannot tell the format of {out}: use .csv, .tsv, .parquet or .xlsx.")
    if source.typed_by_hand and not is_plain:
        cells = pa.concat_tables(batches)
        for place, name in enumerate(cells.column_names):
            if is_text(cells[name]) and source.options.types.get(name) != "category":
                cells = cells.set_column(place, name, _typed(cells[name], source))
        batches = iter([cells])
    with replacing(out) as scratch:
        if is_plain:
            separator = "\t" if ending == ".tsv" else ";" if source.separator == ";" else ","
            return _write_text(batches, scratch, separator)
        if ending == ".xlsx":
            return _write_workbook(pa.concat_tables(batches), scratch, out)
        first = next(batches)
        with pyarrow.parquet.ParquetWriter(scratch, first.schema) as writer:
            for batch in filter(len, chain([first], batches)):
                writer.write_table(batch)
        return int(pyarrow.parquet.read_metadata(scratch).num_rows)


def _typed(column: pa.ChunkedArray, source: TableFile) -> pa.ChunkedArray:
    """Numbers, truth values or dates, if one format writes every cell back as it was."""
    cells = without(column, MISSING).combine_chunks().dictionary_encode()
    words = cells.dictionary.to_pylist()
    for read, write in _formats(words, source.separator) if words else ():
        with suppress(ValueError, OverflowError):
            if all(write(read(word)) == word for word in words):
                return pa.array(map(read, words)).take(cells.indices)
    return without(column, ("",))


def _formats(words: list[str], separator: str | None) -> Iterator[tuple[Callable, Callable]]:
    yield int, str
    for write in (str, lambda flag: str(flag).lower(), lambda flag: str(flag).upper()):
        yield (lambda word: word.lower() == "true"), write
    mark = "," if separator == ";" and any("," in word for word in words) else "."
    fixed = f"{{:.{len(words[0].partition(mark)[2])}f}}".format
    # Between semicolons, 1,234 and 1.234 may hold thousands.
    if separator != ";" or not all(re.fullmatch(r"-?[1-9]\d{0,2}([.,]\d{3})?|0", w) for w in words):
        for write in (repr, lambda x: repr(x).removesuffix(".0"), fixed):
            yield lambda w: float(w.replace(mark, ".")), lambda x, f=write: f(x).replace(".", mark)
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        if (dates := as_dates(pd.Series(words), "")) is not None:
            for form in (guess_datetime_format(words[0], first) or "" for first in (False, True)):
                if "%d" in form and "%Y" in form and dates.min().year > 1900:
                    yield dict(zip(words, dates, strict=True)).get, methodcaller("strftime", form)


def _write_text(batches: Iterator[pa.Table], path: Path, separator: str) -> int:
    def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_nested(column.type) or re.search("time|dur|binary|ext", str(column.type)):
            column = pa.array([v if v is None else str(v) for v in column.to_pylist()])
        text = pc.replace_substring(column.cast(pa.string()).fill_null(""), '"', '""')
        return pc.replace_substring_regex(text, f'(?s)^(.*[{separator}"\r\n].*)$', r'"\1"')

    first, n_rows = next(batches), -1
    header = pa.table({name: [name] for name in first.column_names})
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8", newline="") as stream:
        for batch in chain([header, first], batches):
            lines = pc.binary_join_element_wise(*map(as_text, batch.columns), separator)
            stream.writelines((line or '""') + "\n" for line in lines.to_pylist())
            n_rows += len(batch)
    return n_rows


class _Exact(float):
    """xlsxwriter would write 16 digits, where a float needs up to 17."""

    def __format__(self, _: str) -> str:
        return repr(self)


def _write_workbook(table: pa.Table, path: Path, replaced: Path) -> int:
    import fastexcel
    import xlsxwriter

    with suppress(fastexcel.FastExcelError):
        if len(sheets := fastexcel.read_excel(replaced).sheet_names) > 1:
            raise ValueError(f"{replaced} has the sheets {listed(sheets)}, which would be lost.")
    if any(size > most for size, most in zip(table.shape, SHEET_SHAPE, strict=True)):
        raise ValueError(f"A sheet cannot hold a table of {table.shape}. Write CSV or Parquet.")
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "in_memory": True}
    with path.open("wb") as stream, xlsxwriter.Workbook(stream, options) as book:
        sheet, day = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd"})
        for column, name in enumerate(table.column_names):
            for row, cell in enumerate([name, *table[name].to_pylist()]):
                if cell is None or cell != cell:
                    continue
                if _fits_a_cell(cell):
                    at_midnight = hasattr(cell, "year") and cell.timetuple()[3:6] == (0, 0, 0)
                    exact = _Exact(cell) if isinstance(cell, float) else cell
                    sheet.write(row, column, exact, day if at_midnight else None)
                elif len(text := str(cell)) > LONGEST_SHEET_CELL:
                    raise ValueError(f"`{name}` has text too long for a sheet. Write Parquet.")
                elif text.startswith("<r>"):  # As one piece, xlsxwriter takes it for its own XML.
                    sheet.write_rich_string(row, column, text[0], text[1], text[2:])
                else:  # Never as a formula or a link.
                    sheet.write_string(row, column, text)
        sheet.freeze_panes(1, 0)
        sheet.autofit()
    return len(table)


def _fits_a_cell(cell: object) -> bool:
    """Whether a sheet has a type that holds this value exactly."""
    if isinstance(cell, int | float):
        return abs(cell) < (10**15 if isinstance(cell, int) else float("inf"))
    is_fine = getattr(cell, "microsecond", 0) % 1000 or getattr(cell, "nanosecond", 0)
    return getattr(cell, "year", 0) > 1900 and not (getattr(cell, "tzinfo", None) or is_fine)
