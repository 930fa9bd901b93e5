"""A file that is too large to hold, as a source of rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from featsieve.io.column_types import typed_frame
from featsieve.io.footer import numbered
from featsieve.io.table_file import TableFile


class LargeTable:
    """Some columns of the file, which is read again whenever rows are wanted."""

    def __init__(self, file: TableFile, positions: Sequence[int], n_rows: int = 0) -> None:
        self._file, self._positions = file, positions
        self.columns = [file.names[position] for position in positions]
        self.shape = (n_rows, len(positions))
        self.attrs = {"notes": file.notes, "types": file.options.types}

    def read(self, rows: np.ndarray | None, columns: Sequence[int] | None) -> pd.DataFrame:
        """`rows` are in ascending order."""
        positions = self._positions if columns is None else [self._positions[c] for c in columns]
        parts = []
        for start, batch in numbered(self._file.batches(positions)):
            end = start + len(batch)
            wanted = None if rows is None else rows[slice(*np.searchsorted(rows, (start, end)))]
            parts.append(batch if wanted is None else batch.take(wanted - start))
            if rows is not None and end > rows[-1]:
                break
        frame = typed_frame(pa.concat_tables(parts), self._file)
        return frame.reindex(columns=parts[0].column_names)

    def parts(self) -> Iterator[pd.DataFrame]:
        batches = filter(len, self._file.batches(self._positions))
        return (typed_frame(batch, self._file) for batch in batches)
