"""The user's own marks of a missing value: MARK, or COLUMN=MARK for just one column."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featsieve.data.files.layout import is_text
from featsieve.data.names import counted, fold_name, listed


class Marks:
    """Words match in any case, before a column is typed; numbers in any spelling, after."""

    def __init__(self, given: Sequence[str]) -> None:
        self._given = [mark.rpartition("=")[::2] for mark in given]
        self._counts: dict[str, int] = {}

    def without_words(self, name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not ((marks := self._of(name)) and is_text(column)):
            return column
        is_mark = pc.is_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), pa.array(marks))
        self._count(name, pc.sum(is_mark).as_py())
        return pc.if_else(is_mark, None, column)

    def without_numbers(self, name: str, column: pd.Series) -> pd.Series:
        if not ((marks := self._of(name)) and column.dtype.kind in "iuf"):
            return column
        is_mark = column.isin(pd.to_numeric(pd.Series(marks), errors="coerce").dropna())
        self._count(name, int(is_mark.sum()))
        return column.mask(is_mark)

    @property
    def notes(self) -> list[str]:
        cells = counted(sum(self._counts.values()), "marked cell")
        return [f"Took {cells} for missing, in {listed(self._counts, 12)}."] if self._counts else []

    def _of(self, name: str) -> list[str]:
        columns = ("", fold_name(name))
        return [
            mark.strip().lower() for column, mark in self._given if fold_name(column) in columns
        ]

    def _count(self, name: str, count: int) -> None:
        if count:
            self._counts[name] = self._counts.get(name, 0) + count
