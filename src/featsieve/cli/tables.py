"""From the files and columns that are named on the command line to the arguments of a method."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pandas as pd
import pyarrow as pa

from featsieve.cli.options import Reading, Roles, pairs
from featsieve.data.names import counted, find_column, find_columns, fold_name
from featsieve.data.transform import date_part_columns
from featsieve.io import reading
from featsieve.io.column_types import typed_frame
from featsieve.io.footer import numbered
from featsieve.io.large import LargeTable
from featsieve.io.table_file import ReadOptions, TableFile

type FileTable = pd.DataFrame | LargeTable


def read_options(given: Reading, sheet: str | None) -> ReadOptions:
    types = dict(pairs(given.type, "--type"))
    return ReadOptions(sheet, given.missing or (), types, given.footer)


def read_by_role(path: Path, roles: Roles) -> tuple[FileTable, dict[str, pd.Series], list[str]]:
    """X, the other arguments of `fit`, and notes, which grow as a large X is read.

    Of the columns with a role, only the time is also a feature.
    """
    targets = [(name, "the target") for name in roles.target]
    targets += [] if roles.event is None else [(roles.event, "the event")]
    named = {
        "groups": (roles.group, "the group"),
        "time": (roles.time, "the time"),
        "sample_weight": (roles.weight, "the weight"),
        "exposure": (roles.exposure, "the exposure"),
    }
    given = {argument: (name, role) for argument, (name, role) in named.items() if name is not None}
    options = read_options(roles.reading, roles.sheet)
    file = reading.open_table(path, options, [name for name, _ in (*targets, *given.values())])
    ys = [find_column(name, file.names, role) for name, role in targets]
    at = {argument: find_column(name, file.names, role) for argument, (name, role) in given.items()}
    for column in ys:
        if [*ys, *at.values()].count(column) > 1:
            raise ValueError(f"`{file.names[column]}` is the target, so it can have no other role.")
    y_names = [file.names[column] for column in ys]
    taken = y_names + [file.names[column] for argument, column in at.items() if argument != "time"]
    features = reading.columns_except(file, [*(roles.ignore or ()), *taken])
    frame = reading.read_columns(
        file, sorted({*ys, *at.values(), *([] if file.is_large else features)})
    )
    X = frame.filter([file.names[column] for column in features])
    if file.is_large:
        X = LargeTable(file, features, len(frame))
    if not X.shape[1]:
        raise ValueError(f"{path} has no columns left to use as features.")
    arguments = {argument: frame[file.names[column]] for argument, column in at.items()}
    return X, {"y": frame[y_names if len(ys) > 1 else y_names[0]], **arguments}, file.notes


def feature_groups(given: list[str], names: Sequence[str]) -> dict[str, list[str]]:
    """From NAME=COLUMN,COLUMN. A name may be repeated, for columns that have a comma in theirs."""
    groups: dict[str, list[str]] = {}
    for text in given:
        name, has_name, columns = text.partition("=")
        if not (has_name and name and columns):
            raise ValueError(f"--feature-group takes NAME=COLUMN,COLUMN, but was given {text!r}.")
        groups.setdefault(name, []).extend([columns] if columns in names else columns.split(","))
    return groups


def read_costs(path: Path, roles: Roles) -> dict[str, float]:
    """The header is optional. A price for a column that is no feature here is left out."""
    file = reading.open_table(path, ReadOptions(footer=0))
    if len(file.names) != 2:
        raise ValueError(
            f"{path} has {counted(len(file.names), 'column')}, but needs two: a name and a price."
        )
    cells = pa.concat_tables(file.batches([0, 1])).cast(
        pa.schema(dict.fromkeys(file.names, pa.string()))
    )
    if re.fullmatch(r"\W*\d[\d.,' ]*\D*", file.names[1]):  # The first line is a price too.
        cells = pa.concat_tables([pa.table({name: [name] for name in file.names}), cells])
    prices: dict[str, float] = {}
    for name, text, price in zip(
        *cells.to_pydict().values(), typed_frame(cells, file).iloc[:, 1], strict=True
    ):
        if pd.isna(price := pd.to_numeric(price, errors="coerce")):
            raise ValueError(f"In {path}, the price of `{name}` is {text!r}, but must be a number.")
        if prices.setdefault(name.strip(), price) != price:
            raise ValueError(f"{path} gives `{name}` two prices. Keep one.")
    others = [
        *roles.target,
        *(roles.ignore or ()),
        roles.event,
        roles.group,
        roles.weight,
        roles.exposure,
    ]
    unused = {fold_name(name) for name in others if name}
    return {name: price for name, price in prices.items() if fold_name(name) not in unused}


def read_pair(paths: Sequence[Path], given: Reading, sheets: Sequence[str]) -> list[FileTable]:
    """`sheets` are those of the workbooks, and a type is for each file that has the column."""
    workbooks = [path for path in paths if path.suffix.lower() in reading.WORKBOOK_SUFFIXES]
    if len(sheets) > len(workbooks):
        books = counted(len(workbooks), "workbook")
        raise ValueError(f"--sheet names {counted(len(sheets), 'sheet')} for {books}.")
    options, next_sheets = read_options(given, None), cycle(sheets)
    tables = []
    for path in paths:
        sheet = next(next_sheets, None) if path in workbooks else None
        file = reading.open_table(path, replace(options, sheet=sheet), strict=False)
        read = LargeTable if file.is_large else reading.read_columns
        tables.append(read(file, range(len(file.names))))
    names = list(dict.fromkeys(name for table in tables for name in table.columns))
    find_columns(options.types, names, "a column to type")
    return tables


def with_date_parts(
    batches: Iterator[pa.Table], file: TableFile, wanted: dict[int, tuple[str, ...]]
) -> Iterator[pa.Table]:
    """The batches, with these parts of some of the file's dates as further columns."""
    dates = reading.read_columns(file, list(wanted))
    added = date_part_columns(dates, {file.names[c]: wanted[c] for c in wanted}, file.names)
    for start, batch in numbered(batches):
        for name, values in added.items():
            part = pa.array(values[start : start + len(batch)], from_pandas=True)
            batch = batch.append_column(name, part)
        yield batch
