"""A user's trained model with its data: the usable rows, in an order made from their content."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featsieve.adapters.losses import targets_by_head
from featsieve.adapters.wrapping import (
    WrappedModel,
    input_names,
    is_keras,
    is_network,
    require_training_order,
    unwrapped,
    wrap_model,
)
from featsieve.data.axes import RowIndex
from featsieve.data.conversion import as_pandas, type_column
from featsieve.data.inputs import Inputs, as_inputs
from featsieve.data.loaders import gather, is_loader
from featsieve.data.names import counted
from featsieve.data.order import hash64
from featsieve.data.rows import RowMetadata, Rows, subsample
from featsieve.data.schema import lag_columns, with_window_order
from featsieve.data.table import Table, default_names
from featsieve.data.target import Target, TargetOptions, as_target, target_columns
from featsieve.results.record import GIVEN_ROWS, Score, Setting
from featsieve.stats.scoring import HeldOutScorer, Loss, usual_metric

MOST_SCORED_CELLS = 200_000
LAG_ROWS, LAG_COLUMNS = 5000, 1000
OVERLAPPING = "The rows are overlapping windows, so neighbours were resampled together."


class ModelScore(NamedTuple):
    setting: Setting
    score: Score
    beats_baseline: bool | None  # Where it was asked for.


@dataclass(frozen=True, eq=False)
class ModelContext:
    """`targets`, `weights` and `blocks` have an entry for every row of `inputs`, usable or not."""

    inputs: Inputs
    wrapped: WrappedModel
    targets: dict[Any, np.ndarray]
    usable: Rows
    rng: np.random.Generator
    target: Target | None = None  # Where the user named a loss.

    @property
    def rows(self) -> RowIndex:
        return self.usable.source_rows

    @cached_property
    def weights(self) -> np.ndarray:
        return self._for_every_row(self.usable.weights)

    @cached_property
    def blocks(self) -> np.ndarray:
        return self._for_every_row(self.usable.blocks)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.usable.notes + self.inputs.notes + self.wrapped.notes

    @property
    def resampled(self) -> str:
        if self.usable.time is not None:
            return "blocks of time"
        return "rows" if self.usable.groups is None else "groups"

    def _for_every_row(self, values: np.ndarray) -> np.ndarray:
        every = np.zeros(len(self.inputs), values.dtype)
        every[self.rows] = values
        return every

    def sample(self, most: int) -> np.ndarray:
        return subsample(self.rows, most)

    def predictions(self) -> np.ndarray:
        """For every row; those that are left out copy a usable one."""
        used = self.wrapped.model.predict_all(self.inputs.batch, self.rows)
        return used[self._for_every_row(np.arange(len(used)))]

    def model_score(self, loss: Loss, with_test: bool = False) -> ModelScore | None:
        """How well the model does on these rows, where a usual metric fits its outputs."""
        if loss.scorable is None:
            return None
        objective, y_encoded, scores = loss.scorable[:3]
        rows = self.sample(max(MOST_SCORED_CELLS // y_encoded.shape[1], 1000))
        scorer = HeldOutScorer(
            usual_metric(objective),
            objective,
            y_encoded[rows],
            self.weights[rows],
            self.blocks[rows],
            np.arange(len(rows)),
            self.blocks[rows],
        )
        setting = Setting(
            "y", objective.task, len(self.rows), GIVEN_ROWS, scorer.metric.name, scorer.guessing
        )
        is_believable = scorer.beats_baseline(scores[rows]) if with_test else None
        return ModelScore(setting, scorer.score(scores[rows]), is_believable)


@dataclass(frozen=True, eq=False)
class ModelCall:
    """A user's model, the data for it, and what they said about both."""

    model: Any
    X: Any
    y: Any
    metadata: RowMetadata
    seed: int
    naming: dict[str, Any]  # Arguments of `as_inputs`.
    output: Any = None
    whole_targets: bool = False  # Otherwise a row whose target has gaps is usable.
    options: TargetOptions | None = None  # With these y is typed, and not matched to the outputs.

    def gathered(self) -> ModelCall:
        """With a loader's rows in its place."""
        if not is_loader(self.X):
            return self
        takes = input_names(unwrapped(self.model))
        found = gather(
            self.X, self.y, self.metadata, self.seed, max(sum((takes or {}).values()), 1)
        )
        is_named = takes and not takes.keys().isdisjoint(found.fields)
        withheld = [
            *found.others,
            *(key for key in found.fields if is_named and key not in (takes or ())),
        ]
        if takes and not isinstance(found.whole, dict) and found.others:
            # What follows the target and has no place in the call, such as an id.
            spare = [key for key in found.fields if key not in found.others][len(takes) :]
            withheld += [key for key in spare if key > min(found.others) > 0]
        X: Any = {key: x for key, x in found.fields.items() if not isinstance(x, np.ndarray)}
        given = [x for key, x in X.items() if key not in withheld]
        if list(takes or ()) == ["input"] and len(given) == 1:  # PyTorch's own modules.
            return replace(self, X=given[0], y=found.y, metadata=found.metadata)
        naming = self.naming | {"withheld": withheld}
        X = X if isinstance(found.whole, dict) else tuple(X.get(key) for key in found.fields)
        return replace(self, X=X, y=found.y, metadata=found.metadata, naming=naming)

    def inputs(self) -> Inputs:
        """A frame whose columns are a network's named inputs is passed column by column."""
        X, model = self.X, unwrapped(self.model)
        require_training_order(model, X)
        takes = input_names(model) if is_network(model) or is_keras(model) else None
        if takes and (frame := as_pandas(X)) is not None and set(frame.columns) <= set(takes):
            ranks = {one.name: len(one.shape) for one in model.inputs} if is_keras(model) else {}
            X = {
                n: c.to_numpy() if ranks.get(n) == 1 else c.to_numpy()[:, None]
                for n, c in frame.items()
            }
        return as_inputs(X, numeric=is_network(model), **self.naming)


def _shape_of(y: Any, n_rows: int) -> Any:
    """For one row; "parts" if y is given head by head."""
    if isinstance(y, Mapping) or (isinstance(y, tuple) and len(y) != n_rows):
        return "parts"
    if (frame := as_pandas(y)) is not None and frame.shape[1] > 1:
        return "parts"
    return None if y is None else tuple(y.shape if hasattr(y, "shape") else np.shape(y))[1:]


def _with_windows(metadata: RowMetadata, inputs: Inputs) -> RowMetadata:
    """Overlapping windows are worth fewer rows, so intervals resample stretches of them."""
    first = next(one for one in inputs.inputs if not one.is_fixed)
    values = first.pairs.split(first.values) if first.pairs else first.values
    is_numeric = isinstance(values, np.ndarray) and values.dtype.kind in "iuf"
    if metadata.groups is not None or metadata.time is not None or not is_numeric:
        return metadata
    layouts = [values, values.swapaxes(1, 2)] if values.ndim == 3 else []
    if values.ndim == 2 and (lags := lag_columns(_head_of(values, first.names))):
        layouts = [values[:, lags, None]]
    for sequences in layouts:
        found = with_window_order(metadata, sequences, np.zeros(len(values)))
        if found is not metadata:
            return replace(found, notes=(*metadata.notes, OVERLAPPING))
    return metadata


def _head_of(values: np.ndarray, names: Sequence[str] | None) -> Table:
    width = min(values.shape[1], LAG_COLUMNS)
    return Table(tuple(names or default_names(width))[:width], values[:LAG_ROWS, :width])


@contextmanager
def model_context(
    call: ModelCall, finds_windows: bool = True, uses_y: bool = True
) -> Iterator[ModelContext]:
    """A `y` that is not used still helps to tell which output is the prediction."""
    call = call.gathered()
    inputs, y, options, whole_targets = call.inputs(), call.y, call.options, call.whole_targets
    n_rows, metadata = (
        len(inputs),
        _with_windows(call.metadata, inputs) if finds_windows else call.metadata,
    )
    rng = np.random.default_rng(call.seed)
    y_shape = None if options else _shape_of(y, n_rows)
    with wrap_model(unwrapped(call.model), inputs, call.output, y_shape) as wrapped:
        columns = [] if options is None else target_columns(y, n_rows)
        if columns:
            targets = {0: np.column_stack([type_column(one, "y").values for one in columns])}
        else:
            targets = targets_by_head(y, wrapped, n_rows) if uses_y and y is not None else {}
        known = np.ones(n_rows, dtype=bool)
        for head, y_encoded in targets.items():
            cells = np.isfinite(y_encoded) if y_encoded.dtype.kind == "f" else pd.notna(y_encoded)
            known &= cells.all(axis=1) if whole_targets or columns else cells.any(axis=1)
            targets[head] = y_encoded if cells.all() else np.where(cells, y_encoded, np.nan)
        usable = metadata.usable(known)
        if len(usable) < 2:
            raise ValueError(
                f"Too few rows: {counted(len(usable), 'usable row')}, where 2 are needed."
            )
        stand_in = np.where(known, np.arange(n_rows), usable.source_rows[0])
        targets = {head: y_encoded[stand_in] for head, y_encoded in targets.items()}
        target = None
        if options is not None:
            used = usable.source_rows
            target = as_target(
                [one.iloc[used] for one in columns],
                options,
                usable.weights,
                metadata.exposure_of(used, n_rows),
            )
            target = target.take(np.searchsorted(used, np.arange(n_rows)).clip(max=len(used) - 1))
        usable = usable.take(usable.order(_content_keys(inputs, targets, usable.source_rows)))
        units = np.arange(len(usable)) if usable.groups is None else usable.groups
        yield ModelContext(inputs, wrapped, targets, usable.with_units(units, rng), rng, target)


def _content_keys(inputs: Inputs, targets: dict[Any, np.ndarray], rows: np.ndarray) -> np.ndarray:
    keys = inputs.row_hashes()[rows]
    for y_encoded in targets.values():
        keys = hash64(keys + pd.factorize(y_encoded[rows, 0], sort=True)[0].astype(np.uint64))
    return keys
