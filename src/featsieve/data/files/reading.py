"""A file as a typed frame."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featsieve.data.files import layout, numbers, words
from featsieve.data.files.missing import Marks
from featsieve.data.files.parquet import ParquetFile
from featsieve.data.files.text import TextFile
from featsieve.data.names import find_columns, require_distinct
from featsieve.data.output import PathLike

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")
logger = logging.getLogger("featsieve")


def read_table(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    ignore: Sequence[str] = (),
    missing: Sequence[Any] = (),
) -> pd.DataFrame:
    """Read a table as people really save them.

    Parameters
    ----------
    path : path
        CSV, TSV or other delimited text (also gzipped), Parquet (also a folder), or xlsx.
    sheet : name or position, optional
        Needed only if several sheets of a workbook hold a table.
    ignore : names
        Columns that are left unread.
    missing : words or numbers
        Further marks of a missing value, such as "tbc" or -9999; "count=-1" is for one column.

    Returns
    -------
    pandas.DataFrame
        Numbers, dates and truth values are typed. What was repaired on the way is logged, and
        listed in `attrs["notes"]`. An ambiguous file raises a `ValueError` that names the cause.

    Examples
    --------
    >>> import featsieve as fs
    >>> _ = (folder / "prices.csv").write_text("Prices\\n\\nitem;price\\ntea;1.234,50\\njam;?\\n")
    >>> fs.read_table(folder / "prices.csv").price.tolist()
    [1234.5, nan]
    """
    file = open_table(path, sheet, missing=missing)
    ignored = find_columns(ignore, file.names, "a column to ignore")
    frame, notes = read_columns(file, [c for c in range(len(file.names)) if c not in ignored])
    for note in notes:
        logger.warning("%s: %s", path, note)
    frame.attrs["notes"] = notes
    return frame


def open_table(
    path: PathLike,
    sheet: str | int | None = None,
    needed: Sequence[str] = (),
    missing: Sequence[Any] = (),
) -> layout.TableFile:
    """`needed` names columns that tell a workbook's sheets apart."""
    path = Path(path)
    if not path.exists():
        raise ValueError(f"There is no file {path}. Check the path.")
    if path.is_file() and not path.stat().st_size:
        raise layout.empty_file(path)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".zip", ".pkl", ".pickle", ".json", ".jsonl"):
        raise ValueError(f"{path} is a {suffix} file. Save it as CSV, TSV, Parquet or xlsx.")
    file: layout.TableFile
    if suffix in WORKBOOK_SUFFIXES:
        from featsieve.data.files.workbook import Workbook

        file = Workbook(path, sheet, needed)
    elif sheet is not None:
        raise ValueError(f"A sheet was named, but {path} is not a workbook. Leave the sheet out.")
    else:
        file = ParquetFile(path) if path.is_dir() or suffix in PARQUET_SUFFIXES else TextFile(path)
    require_distinct(file.names)
    file.missing = [str(mark) for mark in np.atleast_1d(np.array(missing, dtype=object))]
    return file


def read_columns(file: layout.TableFile, columns: Sequence[int]) -> tuple[pd.DataFrame, list[str]]:
    return typed_frame(pa.concat_tables(file.batches(columns)), file)


def typed_frame(cells: pa.Table, file: layout.TableFile) -> tuple[pd.DataFrame, list[str]]:
    """The cells as a frame, and notes on what was repaired."""
    if not len(cells):
        raise ValueError(f"{file.path} has a header but no rows of data.")
    marks = Marks(file.missing)
    columns = {name: marks.without_words(name, cells[name]) for name in cells.column_names}
    if file.typed_by_hand:
        typed, notes = _typed_columns(columns, file)
    else:
        typed, notes = {name: _series(column) for name, column in columns.items()}, []
    typed = {name: marks.without_numbers(name, column) for name, column in typed.items()}
    return pd.DataFrame(typed), notes + marks.notes


def _typed_columns(
    columns: dict[str, pa.ChunkedArray], file: layout.TableFile
) -> tuple[dict[str, pd.Series], list[str]]:
    text = {
        name: layout.cleaned(column) for name, column in columns.items() if layout.is_text(column)
    }
    numerals = {n: found for n, c in text.items() if (found := numbers.as_numerals(c, n))}
    seen = {column.marks for column in numerals.values() if len(column.marks) == 1}
    typed = {}
    notes = list(file.notes)
    for name, column in (columns | text).items():
        if name.startswith(layout.UNNAMED) and column.null_count == len(column):
            continue
        if name in numerals:
            mark = numbers.decimal_mark(name, numerals[name], seen, file.separator)
            column = numerals[name].read(mark)
        series = _series(column)
        if name in text and name not in numerals:
            series, note = _typed_words(name, series, columns[name])
            notes += note
        typed[name] = series
    return typed, notes


def _typed_words(
    name: str, text: pd.Series, as_saved: pa.ChunkedArray
) -> tuple[pd.Series, list[str]]:
    if (typed := words.as_truth_values(text)) is not None:
        return typed, []
    if (typed := words.as_dates(text, name)) is not None:
        return typed, []
    respelled = words.respellings(text)
    labels = text.where(~text.isin(list(respelled)), text.map(respelled)) if respelled else text
    spellings = as_saved.filter(text.notna().to_numpy()).unique().to_pandas()
    if len(spellings) == labels.nunique():
        return labels, []
    merged = [repr(label) for label in spellings[~spellings.isin(labels)]]
    return labels, [
        f"In `{name}`, merged labels that were spelled in several ways: {', '.join(merged[:5])}."
    ]


def _series(column: pa.ChunkedArray) -> pd.Series:
    """Whole numbers with gaps stay whole, as a float would change long ones."""
    exact = {pa.int64(): pd.Int64Dtype()} if column.null_count else {}
    return column.to_pandas(date_as_object=False, types_mapper=exact.get)
