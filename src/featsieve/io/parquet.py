"""A Parquet file, or a folder of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet

from featsieve.data.names import require_distinct
from featsieve.io.cells import all_match
from featsieve.io.table_file import ReadOptions, TableFile

CELLS_PER_BATCH = 4_000_000


class ParquetFile(TableFile):
    typed_by_hand = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__(path, options)
        try:
            if path.is_file():
                require_distinct(pyarrow.parquet.read_schema(path).names)
            self._dataset = _folder(path) if path.is_dir() else ds.dataset(path)
            self.n_bytes = 8 * len(self._dataset.schema) * self._dataset.count_rows()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} is not Parquet that can be read: {error}") from error
        self.names = [n for n in self._dataset.schema.names if not n.startswith("__index_level_")]
        if not self.names:
            raise ValueError(f"{path} is empty: it holds no Parquet columns.")

    def cells(self, columns: Sequence[int]) -> Iterator[pa.Table]:
        names = [self.names[column] for column in columns]
        yield pa.schema([self._dataset.schema.field(name) for name in names]).empty_table()
        try:
            for batch in self._dataset.to_batches(
                columns=names,
                batch_size=max(1000, CELLS_PER_BATCH // max(len(names), 1)),
                batch_readahead=0,
                fragment_readahead=0,
                fragment_scan_options=ds.ParquetFragmentScanOptions(pre_buffer=False),
                use_threads=False,
            ):
                yield pa.Table.from_batches([batch]).replace_schema_metadata()
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} is damaged, or its files disagree: {error}") from error


def _folder(path: Path) -> ds.Dataset:
    """With the columns of all its files. A key is text, unless all are plain whole numbers."""
    files = ds.dataset(path)
    schemas = [file.physical_schema for file in files.get_fragments()]
    columns = pa.unify_schemas(schemas or [files.schema], promote_options="permissive")
    folders = [part for file in files.files for part in Path(file).relative_to(path).parent.parts]
    pairs = [folder.split("=", 1) for folder in folders if "=" in folder]
    keys = []
    for key in dict.fromkeys(key for key, _ in pairs if key not in columns.names):
        values = pa.chunked_array([[value for name, value in pairs if name == key]])
        is_whole = all_match(values, r"^(0|-?[1-9]\d{0,14}|__HIVE_DEFAULT_PARTITION__)$")
        keys.append(pa.field(key, pa.int64() if is_whole else pa.string()))
    partitioning = ds.partitioning(pa.schema(keys), flavor="hive")
    return ds.dataset(path, pa.schema([*columns, *keys]), partitioning=partitioning)
