"""A file as a typed frame."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from featsieve.data.names import find_column, find_columns, fold_name, require_distinct
from featsieve.data.output import PathLike
from featsieve.io.column_types import TYPES, typed_frame
from featsieve.io.footer import Footer
from featsieve.io.parquet import ParquetFile
from featsieve.io.table_file import ReadOptions, TableFile, empty_file
from featsieve.io.text import TextFile

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
PARQUET_SUFFIXES = (".parquet", ".pq")


def read_table(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    ignore: Sequence[str] = (),
    missing: Sequence[Any] = (),
    types: Mapping[str, str] | None = None,
    footer: Footer = "auto",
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
    types : dict of column to type, optional
        "category" (cells as they are written), "number", "decimal-comma", "decimal-point",
        "date", or a date's format such as "%d/%m/%y".
    footer : "auto" or int
        How many lines to skip at the end. "auto" skips totals that add up, and remarks.

    Returns
    -------
    pandas.DataFrame
        Numbers, dates and truth values are typed. Each further step is logged, and listed in
        `attrs["notes"]`. An ambiguous file raises a `ValueError` that names the cause.

    Examples
    --------
    >>> import featsieve as fs
    >>> _ = (folder / "prices.csv").write_text("Prices\\n\\nitem;price\\ntea;1.234,50\\njam;?\\n")
    >>> fs.read_table(folder / "prices.csv").price.tolist()
    [1234.5, nan]
    """
    marks = [str(mark) for mark in np.atleast_1d(np.array(missing, dtype=object))]
    file = open_table(path, ReadOptions(sheet, marks, types or {}, footer))
    frame = read_columns(file, columns_except(file, ignore))
    for note in frame.attrs["notes"]:
        logging.getLogger("featsieve").warning("%s: %s", path, note)
    return frame


def open_table(
    path: PathLike, options: ReadOptions, needed: Sequence[str] = (), strict: bool = True
) -> TableFile:
    """`needed` columns tell a workbook's sheets apart. If `strict`, typed columns must be there."""
    path, footer = Path(path), options.footer
    if footer != "auto" and not (isinstance(footer, int | np.integer) and footer >= 0):
        raise ValueError(f"footer is {footer!r}, but must be 'auto' or a number of lines.")
    if odd := [t for t in options.types.values() if t not in TYPES and "%" not in str(t)]:
        raise ValueError(f"{odd[0]!r} is no type. Use {', '.join(TYPES)}, or as in %d/%m/%y.")
    if not path.exists():
        raise ValueError(f"There is no file {path}. Check the path.")
    if path.is_file() and not path.stat().st_size:
        raise empty_file(path)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".zip", ".pkl", ".pickle", ".json", ".jsonl"):
        raise ValueError(f"{path} is a {suffix} file. Save it as CSV, TSV, Parquet or xlsx.")
    file: TableFile
    if suffix in WORKBOOK_SUFFIXES:
        from featsieve.io.workbook import Workbook

        file = Workbook(path, options, needed)
    elif options.sheet is not None:
        raise ValueError(f"A sheet was named, but {path} is not a workbook. Leave the sheet out.")
    else:
        is_parquet = path.is_dir() or suffix in PARQUET_SUFFIXES
        file = ParquetFile(path, options) if is_parquet else TextFile(path, options)
    require_distinct(file.names)
    present = set(map(fold_name, file.names))
    types = {
        file.names[find_column(name, file.names, "a column to type")]: form
        for name, form in options.types.items()
        if strict or fold_name(name) in present
    }
    file.options = replace(options, types=types)
    return file


def columns_except(file: TableFile, ignore: Sequence[str]) -> list[int]:
    ignored = find_columns(ignore, file.names, "a column to ignore")
    return [column for column in range(len(file.names)) if column not in ignored]


def read_columns(file: TableFile, columns: Sequence[int]) -> pd.DataFrame:
    return typed_frame(pa.concat_tables(file.batches(columns)), file)
