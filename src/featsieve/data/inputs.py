"""The inputs of a user's own model, kept in the form that the model expects."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from featsieve.data.batches import Batch
from featsieve.data.conversion import (
    as_block,
    as_narwhals,
    feature_axis_of,
    is_ragged,
    is_uniform_pandas,
)
from featsieve.data.encoding import cells_of
from featsieve.data.names import (
    FeatureGroups,
    find_column,
    given_names,
    group_columns,
    listed,
    require_choice,
)
from featsieve.data.order import hash64, hash_rows
from featsieve.data.padding import Padding
from featsieve.data.pairs import Pairs
from featsieve.data.table import Table, as_table, default_names


@dataclass(frozen=True, eq=False)
class Input:
    """`restore` turns rows of `values` back into the user's kind of container."""

    values: Any
    axis: int
    names: Sequence[str] | None
    restore: Callable[[Any], Any]
    is_vector: bool = False
    padding: Padding | None = None
    is_fixed: bool = False  # The lengths or the mask of another input, and so no feature.
    is_withheld: bool = False  # Passed only to a model that takes a whole batch, as its target is.
    pairs: Pairs | None = None  # Where two axes were merged into the feature axis.

    @property
    def width(self) -> int:
        return int(self.values.shape[self.axis])


@dataclass(frozen=True, eq=False)
class Inputs:
    inputs: tuple[Input, ...]
    keys: tuple[Any, ...]  # Of all arguments, in order: names, or else places.
    constants: dict[Any, Any]  # The arguments that have no rows, such as None. The rest are inputs.
    names: tuple[str, ...]  # One per position, input by input.
    features: dict[str, list[int]]
    first_tensor: Any  # If the user gave tensors.
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def by_keyword(self) -> bool:
        return isinstance(self.keys[0], str)

    @cached_property
    def batch(self) -> Batch:
        numbered = list(enumerate(self.inputs))
        return Batch(
            parts=tuple(one.values for one in self.inputs),
            axes=tuple(one.axis for one in self.inputs),
            paddings={number: one.padding for number, one in numbered if one.padding},
            fixed=frozenset(number for number, one in numbered if one.is_fixed),
        )

    @property
    def positions(self) -> list[np.ndarray]:
        return [np.array(members) for members in self.features.values()]

    def call(self, function: Callable[..., Any], parts: Sequence[Any], packed: bool = False) -> Any:
        """Pass one part per input: as arguments or keywords or, if `packed`, in one container."""
        given = dict(self.constants)
        keys = (key for key in self.keys if key not in self.constants)
        for key, one, part in zip(keys, self.inputs, parts, strict=True):
            if packed or not one.is_withheld:
                given[key] = (
                    one.pairs.split(part) if one.pairs else part[:, 0] if one.is_vector else part
                )
        ordered = {key: given[key] for key in self.keys if key in given}
        if self.by_keyword:
            return function(ordered) if packed else function(**ordered)
        return (
            function([*ordered.values()])
            if packed and len(ordered) > 1
            else function(*ordered.values())
        )

    def tables(self, rows: np.ndarray) -> list[Table]:
        """These rows of each input that holds features, typed, with NaN for padding."""
        tables, start = [], 0
        for one in (one for one in self.inputs if not one.is_fixed):
            table = as_table(nw.to_native(one.values[rows], pass_through=True), one.axis)
            padding = replace(one.padding, channel_axis=1) if one.padding else None
            table = replace(table, padding=padding).without_padding()
            tables.append(table.renamed(self.names[start : start + one.width]))
            start += one.width
        return tables

    def flat_table(self, rows: np.ndarray) -> Table:
        """These rows with one number per position: a channel's mean stands for it."""
        tables = self.tables(rows)
        values = np.hstack([chunk.values for table in tables for chunk in table.column_chunks()])
        levels = {name: found for table in tables for name, found in table.levels.items()}
        return Table(self.names, values, levels)

    def grid_batch(self, rows: np.ndarray, grids: Sequence[np.ndarray]) -> Batch:
        """Rows that hold each input's typed grid, (points, positions), made of real cells."""
        typed = zip(self.tables(rows), grids, strict=True)
        any_rows = np.resize(rows, len(grids[0]))
        parts = [
            one.values[any_rows] if one.is_fixed else _grid_of(one, rows, *next(typed))
            for one in self.inputs
        ]
        return replace(self.batch, parts=tuple(parts))

    def row_hashes(self) -> np.ndarray:
        """Equal for equal rows, whatever the order of named columns."""
        total = np.zeros(len(self), dtype=np.uint64)
        for one in self.inputs:
            total = hash64(total + _row_hashes(one))
        return total


def as_inputs(
    X: Any,
    feature_axis: Any = None,
    feature_names: Sequence[str] | None = None,
    feature_groups: FeatureGroups | None = None,
    *,
    numeric: bool = False,
    padding: Any = "auto",
    fixed: Any = (),
    withheld: Sequence[Any] = (),
) -> Inputs:
    """With `numeric`, frames and sparse matrices are for a network, and so become numbers.

    `fixed` and `withheld` are keys or places of X's inputs, as `Input` explains them.
    """
    X = tuple(X) if _lists_inputs(X, feature_axis) else X
    several = isinstance(X, tuple | Mapping) and not is_ragged(X)
    given = dict(X) if isinstance(X, Mapping) else dict(enumerate(X if several else [X]))
    keys = tuple(given)
    constants = {
        k: x for k, x in given.items() if x is None or isinstance(x, bool | int | float | str)
    }
    if not (given := {key: x for key, x in given.items() if key not in constants}):
        raise ValueError("X holds no inputs. Pass the data that the model predicts from.")
    fixed = _find_inputs(fixed, keys)
    free = [key for key in given if key not in (*fixed, *withheld)]
    if not free:
        raise ValueError("Every input is fixed, so there is no feature to measure.")
    axes = _axes(feature_axis, keys, free)
    inputs = tuple(
        replace(
            _as_input(x, axes.get(key), several, numeric, feature_names),
            is_fixed=key not in free,
            is_withheld=key in withheld,
        )
        for key, x in given.items()
    )
    lengths = [one.values.shape[0] for one in inputs]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise ValueError(
            f"Each input needs the same number of rows, above 0, but they have {lengths}."
        )
    labels = [key if isinstance(key, str) else f"input{key}" for key in given]
    require_choice("padding", padding, ("auto", None))
    inputs = inputs if padding is None else _with_padding(inputs)
    if any(one.pairs and one.pairs.took_names for one in inputs):
        feature_names = None
    names = _feature_names(
        inputs,
        _position_names(inputs, labels, len(free) > 1 or (several and len(free) == len(keys))),
        feature_names,
    )
    tensor = next((x for x in given.values() if hasattr(x, "detach")), None)
    notes = list(dict.fromkeys(one.padding.note for one in inputs if one.padding))
    if found := [
        label
        for label, key, one in zip(labels, given, inputs, strict=True)
        if one.is_fixed and key in free
    ]:
        notes.append(f"Passed {listed(found)} through, as the lengths or the mask of the padding.")
    return Inputs(
        inputs, keys, constants, names, group_columns(feature_groups, names), tensor, tuple(notes)
    )


def _find_inputs(wanted: Any, keys: tuple[Any, ...]) -> list[Any]:
    several = [wanted] if isinstance(wanted, str | int) else wanted or ()
    return [keys[find_column(one, list(map(str, keys)), "a fixed input")] for one in several]


def _axes(feature_axis: Any, keys: tuple[Any, ...], free: list[Any]) -> dict[Any, Any]:
    """By input. Two axes are a pair if there is only one input to which they could belong."""
    if isinstance(feature_axis, Mapping):
        given = dict(feature_axis)
    elif not isinstance(feature_axis, Sequence):
        given = dict.fromkeys(free, feature_axis)
    elif len(free) == 1 and len(feature_axis) == 2 and None not in feature_axis:
        given = {free[0]: tuple(feature_axis)}
    else:
        given = dict(
            zip(keys if len(feature_axis) == len(keys) else free, feature_axis, strict=False)
        )
    return given | {key: 1 for key in keys if key not in free}


def _with_padding(inputs: Sequence[Input]) -> tuple[Input, ...]:
    arrays = [one.values for one in inputs]
    inputs = [
        one if one.is_fixed else replace(one, padding=Padding.find(one.values, one.axis, arrays))
        for one in inputs
    ]
    padded = [(one.padding, one.values) for one in inputs if one.padding]
    has_sequences = len(arrays) > 1 and any(x.ndim == 3 and not _is_one_value(x) for x in arrays)

    def fixed_if_it_describes_one(one: Input) -> Input:
        describes = any(padding.is_described_by(one.values, values) for padding, values in padded)
        # The mask of sequences that happen to have no padding.
        describes |= has_sequences and one.values.ndim > 1 and _is_one_value(one.values)
        return replace(one, is_fixed=True, padding=None) if describes else one

    return tuple(map(fixed_if_it_describes_one, inputs))


def _is_one_value(values: Any) -> bool:
    return isinstance(values, np.ndarray) and bool((values == values.flat[0]).all())


def _feature_names(
    inputs: Sequence[Input], made_up: tuple[str, ...], given: Sequence[str] | None
) -> tuple[str, ...]:
    """`given` may name the positions of fixed inputs too."""
    is_feature = np.repeat([not one.is_fixed for one in inputs], [one.width for one in inputs])
    names = made_up if given is None else given
    if len(names) == len(made_up):
        names = list(compress(names, is_feature))
    return given_names(names, int(is_feature.sum()))


def _lists_inputs(X: Any, feature_axis: Any) -> bool:
    """Whether X is a list of several inputs, as Keras takes them, and not a list of rows."""
    shapes = [getattr(x, "shape", ()) for x in X] if isinstance(X, list) else []
    if not (shapes and all(shapes)) or is_ragged(X):
        return False
    return len(set(shapes)) > 1 or (len(shapes[0]) > 1 and feature_axis is None)


def _as_input(x: Any, feature_axis: Any, several: bool, numeric: bool, names: Any) -> Input:
    if (frame := as_narwhals(x)) is not None:
        return _frame_input(frame, numeric)
    if sparse.issparse(x):
        return Input(x.tocsr(), 1, None, _same)
    values = as_block(x)
    if several and values.ndim == 1:
        return Input(values[:, None], 1, None, _same, is_vector=True)
    if isinstance(feature_axis, Sequence):
        pairs = Pairs.of(values, feature_axis, names)
        return Input(pairs.merged(values), 1, pairs.names, _same, pairs=pairs)
    axis = feature_axis_of(values.shape, None if several and values.ndim == 2 else feature_axis)
    return Input(values, axis, None, _same)


def _frame_input(frame: nw.DataFrame, numeric: bool) -> Input:
    names = [str(name) for name in frame.columns]
    if is_uniform_pandas(native := frame.to_native()):
        restore = partial(pd.DataFrame, columns=native.columns, copy=False)
        return Input(native.to_numpy(), 1, names, restore)
    if not numeric:
        return Input(nw.maybe_reset_index(frame), 1, names, nw.to_native)
    for name, dtype in frame.schema.items():
        if not (dtype.is_numeric() or dtype == nw.Boolean):
            raise ValueError(
                f"A network takes numbers, but column `{name}` holds {dtype}. Encode it as in "
                "training, or pass a function that does so as the model."
            )
    whole = all(dtype.is_integer() for dtype in frame.schema.values())
    numbers = frame.select(nw.all().cast(nw.Int64 if whole else nw.Float64))
    return Input(numbers.to_numpy(), 1, names, _same)


def _grid_of(one: Input, rows: np.ndarray, table: Table, grid: np.ndarray) -> Any:
    part = one.values[rows]
    if sparse.issparse(part):
        return type(part)(grid.astype(part.dtype))
    typed = cells_of(table.values)
    at = np.array([(typed == point).argmax(axis=0) for point in grid])
    if isinstance(part, nw.DataFrame):
        columns = [nw.maybe_reset_index(part[at[:, i], [i]]) for i in range(one.width)]
        return nw.concat(columns, how="horizontal")
    real = np.take_along_axis(cells_of(np.moveaxis(part, one.axis, 1)), at, axis=0)
    others = tuple(dimension for dimension in range(1, part.ndim) if dimension != one.axis)
    return np.broadcast_to(np.expand_dims(real, others), (len(grid), *part.shape[1:])).copy()


def _same(values: Any) -> Any:
    return values


def _position_names(inputs: Sequence[Input], keys: Sequence[str], several: bool) -> tuple[str, ...]:
    if not several:
        return tuple(name for one in inputs for name in one.names or default_names(one.width))
    uses = Counter(name for one in inputs for name in one.names or ())
    names = []
    for key, one in zip(keys, inputs, strict=True):
        if one.names:
            names += [name if uses[name] == 1 else f"{key}[{name}]" for name in one.names]
        else:
            names += [key] if one.width == 1 else [f"{key}[{place}]" for place in range(one.width)]
    return tuple(names)


def _row_hashes(one: Input) -> np.ndarray:
    values = one.values
    if isinstance(values, nw.DataFrame) or values.dtype.kind not in "biuf":
        values = as_table(nw.to_native(values, pass_through=True)).values
    return hash_rows(values, np.argsort(np.argsort(one.names)) if one.names else None)
