"""A file that is too large to hold, as a source of rows."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from featsieve.data.rows import subsample
from featsieve.io.column_types import typed_frame
from featsieve.io.footer import numbered
from featsieve.io.table_file import TableFile


class LargeTable:
    """Some columns of the file, which is read again whenever rows are wanted."""

    def __init__(self, file: TableFile, file_columns: Sequence[int], n_rows: int = 0) -> None:
        self._file, self._file_columns = file, file_columns
        self.columns = [file.names[column] for column in file_columns]
        self.shape = (n_rows, len(file_columns))
        self.attrs = {"notes": file.notes, "types": file.options.types}

    def read(self, rows: np.ndarray | None, columns: Sequence[int] | None) -> pd.DataFrame:
        """`rows` are in ascending order."""
        parts = []
        for start, batch in numbered(self._batches(columns)):
            end = start + len(batch)
            wanted = None if rows is None else rows[slice(*np.searchsorted(rows, (start, end)))]
            parts.append(batch if wanted is None else batch.take(wanted - start))
            if rows is not None and end > rows[-1]:
                break
        return self._typed(pa.concat_tables(parts))

    def parts(self, columns: Sequence[int] | None = None) -> Iterator[pd.DataFrame]:
        return map(self._typed, filter(len, self._batches(columns)))

    def _batches(self, columns: Sequence[int] | None) -> Iterator[pa.Table]:
        wanted = self._file_columns if columns is None else [self._file_columns[c] for c in columns]
        return self._file.batches(wanted)

    def _typed(self, cells: pa.Table) -> pd.DataFrame:
        """Where a few rows leave a reading in doubt, rows from all over the file may settle it."""
        try:
            frame = typed_frame(cells, self._file)
        except ValueError:
            both = pa.concat_tables([cells, self._spread.select(cells.column_names)])
            frame = typed_frame(both, self._file)[: len(cells)]
        return frame.reindex(columns=cells.column_names)

    @cached_property
    def _spread(self) -> pa.Table:
        return pa.concat_tables(b.take(subsample(len(b), 100)) for b in self._batches(None))
