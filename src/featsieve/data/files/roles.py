"""A file split into features, target, and the columns that describe its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from featsieve.data.files.layout import TableFile
from featsieve.data.files.reading import WORKBOOK_SUFFIXES, open_table, read_columns, typed_frame
from featsieve.data.names import counted, find_column, find_columns
from featsieve.data.output import PathLike

ROLES = {
    "y": "the target",
    "groups": "the group",
    "time": "the time",
    "sample_weight": "the weight",
}
BYTES_READ_AT_ONCE = 100 * 2**20


class UnreadColumns:
    """Columns of a large file, read again by batch whenever some of their rows are wanted."""

    def __init__(
        self, file: TableFile, positions: list[int], n_rows: int, notes: list[str]
    ) -> None:
        self._file, self._positions, self._notes = file, positions, notes
        self.columns = [file.names[position] for position in positions]
        self.shape = (n_rows, len(positions))

    def read(self, rows: np.ndarray | None, columns: Sequence[int] | None) -> pd.DataFrame:
        """`rows` are in ascending order."""
        positions = self._positions if columns is None else [self._positions[c] for c in columns]
        parts, start = [], 0
        for batch in self._file.batches(positions):
            end = start + len(batch)
            if rows is not None:
                batch = batch.take(rows[slice(*np.searchsorted(rows, (start, end)))] - start)
            parts.append(batch)
            start = end
        frame, notes = typed_frame(pa.concat_tables(parts), self._file)
        self._notes += [note for note in notes if note not in self._notes]
        return frame.reindex(columns=[self._file.names[position] for position in positions])


@dataclass(frozen=True, eq=False)
class Job:
    X: pd.DataFrame | UnreadColumns
    arguments: dict[str, pd.Series]  # By the names that `fit` takes.
    notes: list[str]  # Grows as X is read.


def read_job(
    path: PathLike,
    roles: dict[str, str | None],
    ignore: Sequence[str],
    sheet: str | None,
    missing: Sequence[str],
) -> Job:
    """`roles` maps keys of ROLES to column names. A column with a role is not a feature."""
    given = {role: name for role, name in roles.items() if name is not None}
    file = open_table(path, sheet, list(given.values()), missing)
    named = {role: find_column(name, file.names, ROLES[role]) for role, name in given.items()}
    if list(named.values()).count(named["y"]) > 1:
        raise ValueError(f"`{file.names[named['y']]}` is the target, so it can have no other role.")
    ignored = {*find_columns(ignore, file.names, "a column to ignore"), *named.values()}
    features = [column for column in range(len(file.names)) if column not in ignored]
    is_large = file.n_bytes() > BYTES_READ_AT_ONCE
    wanted = sorted({*named.values(), *([] if is_large else features)})
    frame, notes = read_columns(file, wanted)
    X = frame.drop(columns=[file.names[column] for column in named.values()])
    if is_large:
        X = UnreadColumns(file, features, len(frame), notes)
    if not X.shape[1]:
        raise ValueError(f"{path} has no columns left to use as features.")
    return Job(X, {role: frame[file.names[column]] for role, column in named.items()}, notes)


def read_pair(
    paths: Sequence[Path], sheets: Sequence[str], missing: Sequence[str]
) -> tuple[list[pd.DataFrame | TableFile], list[str]]:
    """Each file, read unless it is large, and notes on repairs. `sheets` are the workbooks'."""
    workbooks = [i for i, path in enumerate(paths) if path.suffix.lower() in WORKBOOK_SUFFIXES]
    if sheets and not 1 <= len(sheets) <= len(workbooks):
        books = counted(len(workbooks), "workbook")
        raise ValueError(f"--sheet names {counted(len(sheets), 'sheet')} for {books}.")
    sheet_of = dict(zip(workbooks, cycle(sheets)))
    tables, notes = [], []
    for number, path in enumerate(paths):
        file = open_table(path, sheet_of.get(number), missing=missing)
        is_large = file.n_bytes() > BYTES_READ_AT_ONCE
        table, repairs = (file, []) if is_large else read_columns(file, range(len(file.names)))
        tables.append(table)
        notes += [f"{path.name}: {note}" for note in repairs]
    return tables, notes
