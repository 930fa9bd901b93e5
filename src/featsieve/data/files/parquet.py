"""A Parquet file, or a folder of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from featsieve.data.files import layout
from featsieve.data.names import require_distinct

CELLS_PER_BATCH = 4_000_000


class ParquetFile(layout.TableFile):
    typed_by_hand = False

    def __init__(self, path: Path) -> None:
        self.path, self.notes = path, []
        try:
            if path.is_file():
                require_distinct(pyarrow.parquet.read_schema(path).names)
            self._dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not Parquet that can be read: {error}") from error
        self.names = [n for n in self._dataset.schema.names if not n.startswith("__index_level_")]
        if not self.names:
            raise ValueError(f"{path} is empty: it holds no Parquet columns.")

    def n_bytes(self) -> int:
        return int(8 * len(self.names) * self._dataset.count_rows())

    def batches(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        names = [self.names[column] for column in columns]
        schema = pa.schema([self._dataset.schema.field(name) for name in names])
        yield schema.empty_table()
        try:
            for batch in self._dataset.to_batches(
                columns=names,
                batch_size=max(1000, CELLS_PER_BATCH // max(len(names), 1)),
                batch_readahead=0,
                fragment_readahead=0,
                fragment_scan_options=pyarrow.dataset.ParquetFragmentScanOptions(pre_buffer=False),
                use_threads=False,
            ):
                yield pa.Table.from_batches([batch]).replace_schema_metadata()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} is damaged, or its files disagree: {error}") from error
