"""Excel workbooks."""

import io
import logging
import re
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.names import find_column, fold_name, listed
from featsieve.io import table_file
from featsieve.io.cells import is_text, matches

MAX_WORKBOOK_BYTES = 2**30
FEWEST_ROWS_OF_A_TABLE = 10
ERROR_CELL = re.compile(rb'<((?:\w+:)?c)\b([^>]*) t="e"[^>/]*>.*?</\1>', re.DOTALL)

# It reports each empty column, which would otherwise go straight to standard error.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


class Workbook(table_file.TableFile):
    """With no sheet named, the one that holds a table, or that has the `needed` columns."""

    def __init__(self, path: Path, options: table_file.ReadOptions, needed: Sequence[str]) -> None:
        super().__init__(path, options)
        try:
            self._book = fastexcel.read_excel(self._without_error_cells())
            sheets = wanted = self._book.sheet_names
            if options.sheet is not None:
                wanted = [sheets[find_column(options.sheet, sheets, "the sheet")]]
            heads = {name: rows for name in wanted if (rows := self._head(name))}
        except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
            raise ValueError(f"Cannot read {path}: {error}. Save it again as xlsx.") from error
        if not heads:
            raise table_file.empty_file(path)
        self._sheet = _choose_sheet(heads, needed, path)
        self.notes += [f"Read sheet `{self._sheet}`."] if len(sheets) > 1 else []
        self._header = table_file.header_row(rows := heads[self._sheet])
        self.name_columns(rows, self._header, len(rows[0]))

    def cells(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        return iter([self._whole.select(columns)])

    def _without_error_cells(self) -> bytes:
        """fastexcel refuses a sheet for most errors, such as #NAME? or #SPILL!."""
        with zipfile.ZipFile(self.path) as book, zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
            unpacked = sum(member.file_size for member in book.infolist())
            table_file.check_unpacked_size(self.path, unpacked, MAX_WORKBOOK_BYTES)
            for name in book.namelist():
                xml = book.read(name)
                new.writestr(name, ERROR_CELL.sub(rb"<\1\2/>", xml) if b' t="e"' in xml else xml)
        return copy.getvalue()

    def _head(self, sheet: str) -> list[list[str]]:
        cells = self._load(sheet, 0, "string", table_file.HEAD_ROWS).to_pylist()
        rows = [[cell or "" for cell in row.values()] for row in cells]
        return rows if any(cell.strip() for row in rows for cell in row) else []

    @cached_property
    def _whole(self) -> pa.Table:
        load = cache(partial(self._load, self._sheet, self._header + 1))
        columns = []
        for place, column in enumerate(load(None).columns):
            # In a column that also holds text, fastexcel rounds numbers to nine decimals.
            if is_text(column) and (is_rounded := matches(column, r"^-?(\d+\.\d+|0)$")).any():
                exact, shown = load("float")[place], pc.if_else(is_rounded, column, None)
                differs = pc.not_equal(shown.cast(pa.float64()), exact).fill_null(False)
                column = pc.if_else(differs, exact.cast(column.type), column)
            columns.append(_whole_if_possible(column))
        table = pa.table(columns, self.names)
        named = [name for name in self.names if not name.startswith(table_file.UNNAMED)]
        if empty := [name for name in named if table[name].null_count == len(table)]:
            self.notes.append(f"No values in {listed(empty)}. Formulas need saving in Excel.")
        return table

    def _load(
        self, sheet: str, skip: int, dtype: fastexcel.DType | None, n_rows: int | None = None
    ) -> pa.Table:
        load = partial(self._book.load_sheet, header_row=None, schema_sample_rows=None)
        return pa.table(load(sheet, skip_rows=skip, n_rows=n_rows, dtypes=dtype).to_arrow())


def _choose_sheet(heads: dict[str, list[list[str]]], needed: Sequence[str], path: Path) -> str:
    def fitness(rows: list[list[str]]) -> tuple[bool, bool]:
        names = {fold_name(cell) for cell in rows[table_file.header_row(rows)] if cell.strip()}
        is_table = len(names) > 1 and len(rows) > FEWEST_ROWS_OF_A_TABLE
        return names >= set(map(fold_name, needed)), is_table

    best = max(map(fitness, heads.values()))
    fitting = [name for name, rows in heads.items() if fitness(rows) == best]
    if len(fitting) > 1:
        raise ValueError(
            f"{path} has several sheets that could be the table: {listed(fitting)}. "
            "Choose one with --sheet (in Python, sheet=)."
        )
    return fitting[0]


def _whole_if_possible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A workbook stores whole numbers as floats, and days as moments."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        return column.cast(pa.int64()) if pc.max(pc.abs(column)).as_py() < 2**53 else column
    if pa.types.is_timestamp(column.type):
        at_midnight = pc.all(pc.equal(pc.floor_temporal(column, unit="day"), column)).as_py()
        return column.cast(pa.date32()) if at_midnight else column
    return column
