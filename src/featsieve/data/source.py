"""All the user's rows, from which a method takes a dataset of as many as it needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import chain
from numbers import Integral, Real
from typing import Any, Protocol, runtime_checkable

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.axes import RowIndex
from featsieve.data.conversion import (
    as_block,
    as_narwhals,
    feature_axis_of,
    order_warning,
    type_column,
)
from featsieve.data.dataset import Dataset, make_dataset
from featsieve.data.loaders import gather, is_loader
from featsieve.data.names import FeatureGroups, counted, find_columns, given_names, require_choice
from featsieve.data.order import hash64, rank_hash
from featsieve.data.padding import Padding
from featsieve.data.rows import Gap, RowMetadata, Rows, UserSplits, as_seed, codes
from featsieve.data.schema import GROUP_LABEL, Schema, infer_schema, lag_columns, with_window_order
from featsieve.data.table import BLOCK_CELLS, Table, as_table, default_names
from featsieve.data.target import (
    Target,
    TargetOptions,
    as_target,
    is_known,
    lost_rows_warning,
    target_columns,
)
from featsieve.data.user_columns import UserColumns

MIN_ROWS = 10
N_FOLDS = 5
MOST_CELLS = 10_000_000
FEWEST_SAMPLED = 10_000
WIDEST_DENSE = 1000
ROWS_OF_A_RARE_CLASS = 500
KEY_COLUMNS = 4
HEAD_CELLS, HEAD_ROWS = 2_000_000, 20_000


@runtime_checkable
class LazyTable(Protocol):
    """A table that is read only when, and as far as, it is asked for."""

    columns: list[str]
    shape: tuple[int, int]
    attrs: dict[str, Any]

    def read(self, rows: np.ndarray | None, columns: Sequence[int] | None) -> pd.DataFrame: ...

    def parts(self, columns: Sequence[int] | None = None) -> Iterator[pd.DataFrame]: ...


@dataclass(frozen=True, eq=False)
class DataSource:
    X: Any
    y: Any
    metadata: RowMetadata = field(default_factory=RowMetadata)
    _: KW_ONLY
    options: TargetOptions = field(default_factory=TargetOptions)
    feature_axis: int | None = None
    feature_names: Sequence[str] | None = None
    feature_groups: FeatureGroups | None = None
    padding: Any = "auto"
    cv: Any = None
    gap: Any = 0
    random_state: Any = 0
    always_keep: Any = ()
    not_identifiers: Sequence[str] = ()
    may_reweight: bool = True  # Whether a sample may hold more than its share of a rare class.

    @classmethod
    def of(cls, X: Any, y: Any, metadata: RowMetadata, **options: Any) -> DataSource:
        """X may also be a DataLoader."""
        if is_loader(X):
            found = gather(X, y, metadata, as_seed(options.get("random_state", 0)))
            X, y, metadata = found.inputs, found.y, found.metadata
        return cls(X, y, metadata, **options)

    def __len__(self) -> int:
        return int(self._data.shape[0]) if self._data.shape else 0

    @cached_property
    def names(self) -> tuple[str, ...]:
        width = self._data.shape[feature_axis_of(self._data.shape, self.feature_axis)]
        if self.feature_names is not None:
            return given_names(self.feature_names, width)
        return tuple(map(str, getattr(self._data, "columns", default_names(width))))

    def rows_that_fit(
        self, n_cells: int = MOST_CELLS, *, width: int = 0, most: float = np.inf
    ) -> int:
        """How many rows make about this many cells. Where nearly all do, all are taken."""
        counts_rows = isinstance(self.cv, Iterable)  # Splits that are given name their rows.
        width = width or min(self.cells_per_row, WIDEST_DENSE)
        count = int(np.clip(n_cells // max(width, 1), FEWEST_SAMPLED, most))
        return len(self) if counts_rows or len(self) <= 1.2 * count else count

    @property
    def cells_per_row(self) -> int:
        return int(np.prod(self._data.shape[1:]))

    @property
    def n_usable(self) -> int:
        return len(self._rows)

    def dataset(
        self,
        n_rows: int | None = None,
        features: dict[str, list[str]] | None = None,
        n_repeats: int = 1,
    ) -> Dataset:
        """Of so many rows, or as many as fit; and of all columns, or those of these features.

        Only our own shuffled folds are repeated.
        """
        require_choice("padding", self.padding, ("auto", None))
        columns, feature_groups = None, self.feature_groups
        if features is not None:
            columns = sorted(self._columns_named(chain(*features.values())))
            feature_groups = features
        n_rows = self.rows_that_fit() if n_rows is None else n_rows
        if n_rows >= self.n_usable:
            table = self.table(None, columns)
            rows = self._rows
            table = table if len(rows) == len(table) else table.take(rows.source_rows)
        else:
            rows = self.sample(n_rows)
            used = f"Used a sample of {len(rows):,} of the {counted(len(self), 'row')}."
            largest = rows.weights.max()
            rows = replace(
                rows,
                weights=rows.weights / largest,
                weight_unit=rows.weight_unit * largest,
                notes=(*rows.notes, used),
            )
            table = self.table(rows.source_rows, columns)
        if self.padding is not None and not table.is_flat:
            table = replace(table, padding=Padding.find(table.values, 1))
        return make_dataset(
            table,
            self.target.take(np.searchsorted(self._rows.source_rows, rows.source_rows)),
            rows,
            self._schema(table, rows),
            dated_index=self._dated_index(rows.source_rows),
            feature_groups=feature_groups,
            cv=self._splits,
            n_repeats=int(n_repeats) if self.cv is None and rows.time is None else 1,
            gap=self._gap,
            seed=self._seed,
        )

    def table(self, rows: RowIndex | None, columns: Sequence[int] | None = None) -> Table:
        """These rows and columns, typed. None takes all."""
        table = as_table(self._part(rows, columns), self.feature_axis)
        return table.renamed(self.names if columns is None else [self.names[c] for c in columns])

    def batches(self, like: Table) -> Iterator[tuple[Table, np.ndarray, np.ndarray]]:
        """One pass over the usable rows: the columns of `like`, in its codes; y; and weights."""
        columns = self._columns_named(like.names)
        usable, start = self._rows, 0
        for part in self._parts(columns):
            table = as_table(part, self.feature_axis).renamed(like.names).coded_like(like)
            at = np.arange(*np.searchsorted(usable.source_rows, (start, start + len(table))))
            rows, start = usable.source_rows[at] - start, start + len(table)
            if len(rows):
                table = table if len(rows) == len(table) else table.take(rows)
                yield table, self.target.take(at).encoded(), usable.weights[at]

    def user_columns(self, dataset: Dataset) -> UserColumns:
        """What turns the dataset's cells back into X's own kind of container and types."""
        order = np.argsort(dataset.rows.source_rows)
        columns = self._columns_named(dataset.table.names)
        return UserColumns(
            self.names,
            head=self._part(np.arange(min(len(self), 100)), None),
            part=self._part(dataset.rows.source_rows[order], sorted(columns)),
            typed=dataset.table.take(order, np.argsort(columns)),
            feature_axis=self.feature_axis,
        )

    def _columns_named(self, names: Iterable[str]) -> list[int]:
        place = {name: column for column, name in enumerate(self.names)}
        return [place[name] for name in names]

    def _parts(self, columns: list[int]) -> Iterator[Any]:
        if isinstance(self._data, LazyTable):
            yield from self._data.parts(columns)
            return
        step = len(self) if sparse.issparse(self.X) else max(BLOCK_CELLS // len(columns), 1000)
        for start in range(0, len(self), step):
            yield self._part(slice(start, start + step), columns)

    def _schema(self, table: Table, rows: Rows) -> Schema:
        kept = find_columns(self.always_keep, self.names, "a column to keep")
        typed = getattr(self.X, "attrs", {}).get("types", {})
        wanted = {self.names[c] for c in kept} | {n for n in typed if typed[n] != "category"}
        schema = infer_schema(
            table,
            [*wanted, *self.not_identifiers],
            None if len(table) == len(self) else self._all_rows,
        )
        name = getattr(self.metadata.groups, "name", None)
        if rows.groups is not None and table.is_flat and name in set(table.names) - wanted:
            levels = codes(table.column(table.names.index(name)))
            if np.array_equal(pd.factorize(levels)[0], pd.factorize(rows.groups)[0]):
                return replace(schema, set_aside=schema.set_aside | {name: GROUP_LABEL})
        return schema

    def _all_rows(self, names: list[str]) -> Iterator[Table]:
        columns = sorted(self._columns_named(names))
        step = len(self.names) if sparse.issparse(self.X) else max(1, MOST_CELLS // len(self))
        for start in range(0, len(columns), step):
            yield self.table(None, columns[start : start + step])

    def _dated_index(self, rows: np.ndarray) -> np.ndarray | None:
        index = self.X.index if isinstance(self.X, pd.DataFrame) else None
        if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex):
            return None
        return type_column(pd.Series(index[rows]), "the index").values

    def _part(self, rows: Any, columns: Sequence[int] | None) -> Any:
        data = self._data
        if isinstance(data, LazyTable):
            return data.read(rows, columns)
        cut = data.iloc if isinstance(data, pd.DataFrame) else data
        if columns is None:
            return nw.to_native(data if rows is None else cut[rows], pass_through=True)
        axis = feature_axis_of(data.shape, self.feature_axis)
        cuts = [(*[slice(None)] * axis, list(columns)), *([] if rows is None else [rows])]
        # The cut that leaves less is made first, so that a long table is never copied whole.
        for at in (
            cuts if len(columns) <= KEY_COLUMNS and not isinstance(rows, slice) else cuts[::-1]
        ):
            data = data.iloc[at] if isinstance(data, pd.DataFrame) else data[at]
        return nw.to_native(data, pass_through=True)

    @cached_property
    def _splits(self) -> int | UserSplits:
        """A splitter sees all usable rows, so that its gaps and sizes count the user's rows."""
        if self._n_folds is not None:
            return self._n_folds
        given = self.cv.split() if hasattr(self.cv, "test_fold") else self.cv  # PredefinedSplit.
        if isinstance(given, Iterable) and not isinstance(given, str):
            everyone = np.arange(len(self))
            return [(everyone[train], everyone[test]) for train, test in given]
        if isinstance(self.cv, str) or not hasattr(self.cv, "split"):
            raise ValueError(
                f"cv is {self.cv!r}, but must be a number of folds, a splitter or a list of splits."
            )
        used = self._rows.source_rows
        groups = None if self.metadata.groups is None else np.asarray(self.metadata.groups)[used]
        y = self.target.kinds if self.target.is_survival else self.target.as_given()
        return [
            (used[train], used[test]) for train, test in self.cv.split(used[:, None], y, groups)
        ]

    @cached_property
    def _gap(self) -> Gap | None:
        if self.gap is None or (isinstance(self.gap, Real) and not self.gap):
            return None
        if self._n_folds is None:
            raise ValueError("gap is for our own folds. Give it to your splitter, or leave cv out.")
        return Gap.of(self.gap, self.metadata.time, self._rows)

    def sample(self, n_rows: int) -> Rows:
        """Rows from all groups and times. A rare class gets more than its share, at less weight.

        A larger sample holds every smaller one.
        """
        rows, target = self._rows, self.target
        if len(rows) <= n_rows:
            return rows
        strata = np.zeros(len(rows), int) if target.kinds is None else codes(target.kinds)
        sizes = np.bincount(strata)
        fair = sizes * n_rows // sizes.sum()
        quota = np.maximum(fair, sizes.clip(max=min(ROWS_OF_A_RARE_CLASS, n_rows // len(sizes))))
        if not self.may_reweight:  # Then only more rows of every class can show a rare one.
            needed = len(rows) * ROWS_OF_A_RARE_CLASS // int(sizes.min())
            n_rows = min(max(n_rows, min(needed, self.rows_that_fit())), len(rows))
            quota = fair = np.maximum(sizes * n_rows // sizes.sum(), 1)
        order = self._shuffled[np.argsort(strata[self._shuffled], kind="stable")]
        place = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
        chosen = np.sort(order[place < np.repeat(quota, sizes)])
        sample = rows.take(chosen)
        if (quota == fair).all():
            return sample
        return replace(sample, weights=sample.weights * (sizes / quota)[strata[chosen]])

    @property
    def _n_folds(self) -> int | None:
        """None where the user makes the splits."""
        if self.cv is None:
            return N_FOLDS
        return int(self.cv) if isinstance(self.cv, Integral) else None

    @cached_property
    def _seed(self) -> int:
        return as_seed(self.random_state)

    @cached_property
    def _data(self) -> Any:
        if isinstance(self.X, LazyTable | pd.DataFrame):
            return self.X
        if (frame := as_narwhals(self.X)) is not None:
            return frame
        if sparse.issparse(self.X):
            return self.X.tocsr()
        if isinstance(self.X, dict) or (isinstance(self.X, tuple) and len(self.X) < MIN_ROWS):
            raise ValueError(
                "Training takes one input, but X holds several. Join them into one table or array, "
                "or explain a trained model with perturbation_importance(X, model=...)."
            )
        return as_block(self.X)

    @cached_property
    def _labels(self) -> list[pd.Series]:
        if self.y is None:
            raise ValueError("Training requires y to be passed, but the target y is None.")
        return target_columns(self.y, len(self))

    @cached_property
    def _rows(self) -> Rows:
        each_known = np.array([is_known(column) for column in self._labels])
        metadata, known = self.metadata, np.logical_and.reduce(each_known)
        splits_freely = (
            metadata.groups is None and metadata.time is None and self._n_folds is not None
        )
        if splits_freely and known.any() and (windows := self._windows()) is not None:
            metadata = with_window_order(
                metadata, windows, type_column(self._labels[0], "y").values
            )
        emptiest = self._labels[each_known.sum(axis=1).argmin()]
        words = getattr(self.y, "attrs", {}).get("gaps", {}).get(emptiest.name)
        warnings = lost_rows_warning(emptiest, known, words) + order_warning(
            self.X, self.y, vars(self.metadata)
        )
        rows = replace(metadata.usable(known), warnings=warnings)
        if len(rows) < MIN_ROWS:
            raise ValueError(
                f"Too few rows: {counted(len(rows), 'sample')} with a target, where at "
                f"least {MIN_ROWS} are needed to hold some out. Add rows."
            )
        return rows

    def _windows(self) -> np.ndarray | None:
        """(rows, steps, channels): the sequences, or columns that are lags of each other."""
        data = self._data
        if len(data.shape) == 3:
            return np.moveaxis(data, feature_axis_of(data.shape, self.feature_axis), 2)
        if len(data.shape) != 2 or sparse.issparse(data) or not data.shape[1]:
            return None
        head = np.arange(min(len(self), HEAD_ROWS, max(HEAD_CELLS // data.shape[1], 200)))
        lags = lag_columns(self.table(head, range(min(data.shape[1], WIDEST_DENSE))))
        return self.table(None, lags).values[..., None] if lags else None

    @cached_property
    def target(self) -> Target:
        options = self.options.checked(self.y, self.metadata.exposure is not None)
        used = self._rows.source_rows
        columns = [column.iloc[used] for column in self._labels]
        is_constant = len(columns) == 1 and columns[0].nunique() == 1
        if is_constant and (n_empty := int((~is_known(self._labels[0])).sum())):
            raise ValueError(
                f"The target is constant: it is {columns[0].iloc[0]} in {counted(len(used), 'row')}"
                f", and empty, or a mark such as NA, in {n_empty:,}. If that is a class, name it."
            )
        return as_target(
            columns, options, self._rows.weights, self.metadata.exposure_of(used, len(self))
        )

    @cached_property
    def _shuffled(self) -> np.ndarray:
        """The usable rows in an order made from the ranks of the target and a few columns."""
        key = rank_hash(self.target.values[:, None].astype(float))[:, 0] + np.uint64(self._seed)
        if pd.Series(key).nunique() < len(key) / 2:
            columns = sorted(np.argsort(self.names)[:KEY_COLUMNS].tolist())
            for chunk in self.table(self._rows.source_rows, columns).column_chunks():
                key = key + rank_hash(chunk.values).sum(axis=1)
        repeat = pd.Series(key).groupby(key).cumcount().to_numpy().astype(np.uint64)
        return np.argsort(hash64(hash64(key) + repeat))
