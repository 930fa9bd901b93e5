"""Excel workbooks."""

import logging
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import fastexcel
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.files import layout
from featsieve.data.files.footer import without_footer
from featsieve.data.names import find_column, fold_name, listed

MAX_WORKBOOK_BYTES = 2**30
FEWEST_ROWS_OF_A_TABLE = 10

# It reports each empty column, which would otherwise go straight to standard error.
logging.getLogger("fastexcel").addHandler(logging.NullHandler())


class Workbook(layout.TableFile):
    """With no `sheet`, the one sheet that holds a table, or that has the `needed` columns."""

    def __init__(self, path: Path, sheet: str | int | None, needed: Sequence[str]) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            layout.check_unpacked_size(path, unpacked, MAX_WORKBOOK_BYTES)
            self._book = fastexcel.read_excel(path)
            sheets = self._book.sheet_names
            wanted = sheets if sheet is None else [sheets[find_column(sheet, sheets, "the sheet")]]
            heads = {name: rows for name in wanted if (rows := self._head(name))}
        except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
            raise ValueError(
                f"{path} is not a workbook that can be read: {error}. Save it again as xlsx."
            ) from error
        if not heads:
            raise layout.empty_file(path)
        self._sheet = _choose_sheet(heads, needed, path)
        self._header = layout.header_row(rows := heads[self._sheet])
        self.names = layout.column_names(rows[self._header], len(rows[0]), path)
        self._sheet_note = [f"Read sheet `{self._sheet}`."] if len(sheets) > 1 else []
        self.notes = self._sheet_note

    def _head(self, sheet: str) -> list[list[str]]:
        cells = self._book.load_sheet(
            sheet, header_row=None, skip_rows=0, n_rows=layout.HEAD_ROWS, dtypes="string"
        ).to_arrow()
        rows = [
            [cell or "" for cell in row] for row in zip(*cells.to_pydict().values(), strict=True)
        ]
        return rows if any(cell.strip() for row in rows for cell in row) else []

    def batches(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        table = self._cells(None)
        mixed = [i for i in columns if layout.is_text(table[i]) and _has_fractions(table[i])]
        numbers = self._cells("float") if mixed else table
        restored = [
            _full_digits(c, numbers[i]) if i in mixed else c for i, c in enumerate(table.columns)
        ]
        skipped: list[str] = []
        rows = layout.written_rows(pa.table(restored, names=self.names))
        (body,) = without_footer(iter([rows]), skipped)
        body = body.select(columns)
        self.notes = [*self._sheet_note, *layout.skipped_note(skipped), *_empty_note(body)]
        yield pa.table(list(map(_whole_if_possible, body.columns)), body.column_names)

    def _cells(self, dtype: "fastexcel.DType | None") -> pa.Table:
        sheet = self._book.load_sheet(
            self._sheet,
            header_row=None,
            skip_rows=self._header + 1,
            schema_sample_rows=None,
            dtypes=dtype,
        )
        return pa.Table.from_batches([sheet.to_arrow()])


def _choose_sheet(heads: dict[str, list[list[str]]], needed: Sequence[str], path: Path) -> str:
    def fitness(rows: list[list[str]]) -> tuple[bool, bool]:
        names = {fold_name(cell) for cell in rows[layout.header_row(rows)] if cell.strip()}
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


def _empty_note(table: pa.Table) -> list[str]:
    empty = [name for name in table.column_names if table[name].null_count == len(table)]
    if not (empty := [name for name in empty if not name.startswith(layout.UNNAMED)]):
        return []
    return [
        f"No values in {listed(empty)}. Formulas have none until the workbook is opened and "
        "saved in a spreadsheet program."
    ]


def _has_fractions(text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, r"^-?(\d+\.\d+|0)$")).as_py())


def _full_digits(text: pa.ChunkedArray, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """In a column that also holds text, fastexcel rounds numbers to nine decimals."""
    rounded = pd.to_numeric(text.to_pandas(), errors="coerce").to_numpy(float, na_value=np.nan)
    lost_digits = np.abs(rounded - numbers.to_numpy()) > 0
    return pc.if_else(lost_digits, numbers.cast(text.type), text)


def _whole_if_possible(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A workbook stores whole numbers as floats, and days as moments."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        return column.cast(pa.int64()) if pc.max(pc.abs(column)).as_py() < 2**53 else column
    if pa.types.is_timestamp(column.type):
        at_midnight = pc.all(pc.equal(pc.floor_temporal(column, unit="day"), column)).as_py()
        return column.cast(pa.date32()) if at_midnight else column
    return column
