"""A file split into features, target, and the columns that describe its rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from featsieve.data.files.reading import open_table, typed_frame
from featsieve.data.names import find_column, find_columns
from featsieve.data.output import PathLike

ROLES = {
    "y": "the target",
    "groups": "the group",
    "time": "the time",
    "sample_weight": "the weight",
}


@dataclass(frozen=True, eq=False)
class Job:
    X: pd.DataFrame
    arguments: dict[str, pd.Series]  # By the names that `fit` takes.
    notes: tuple[str, ...]


def read_job(
    path: PathLike, roles: dict[str, str | None], ignore: Sequence[str], sheet: str | None
) -> Job:
    """`roles` maps keys of ROLES to column names. A column with a role is not a feature."""
    given = {role: name for role, name in roles.items() if name is not None}
    file = open_table(path, sheet, list(given.values()))
    named = {role: find_column(name, file.names, ROLES[role]) for role, name in given.items()}
    if list(named.values()).count(named["y"]) > 1:
        raise ValueError(f"`{file.names[named['y']]}` is the target, so it can have no other role.")
    ignored = set(find_columns(ignore, file.names, "a column to ignore")) - set(named.values())
    wanted = [column for column in range(len(file.names)) if column not in ignored]
    frame, notes = typed_frame(pa.concat_tables(file.batches(wanted)), file)
    X = frame.drop(columns=[file.names[column] for column in named.values()])
    if X.columns.empty:
        raise ValueError(f"{path} has no columns left to use as features.")
    return Job(X, {role: frame[file.names[column]] for role, column in named.items()}, tuple(notes))
