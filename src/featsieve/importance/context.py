"""A user's trained model with its data: the usable rows, in an order made from their content."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from featsieve.adapters.losses import targets_by_head
from featsieve.adapters.wrapping import WrappedModel, wrap_model
from featsieve.data.axes import RowIndex
from featsieve.data.conversion import type_column
from featsieve.data.inputs import Inputs
from featsieve.data.names import counted
from featsieve.data.order import hash64
from featsieve.data.rows import RowMetadata, Rows, subsample
from featsieve.data.target import Target, TargetOptions, as_target, target_columns
from featsieve.results.record import GIVEN_ROWS, Score, Setting
from featsieve.stats.scoring import HeldOutScorer, Loss, usual_metric

MOST_SCORED_CELLS = 200_000


class ModelScore(NamedTuple):
    setting: Setting
    score: Score
    beats_baseline: bool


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
        return self.usable.notes + self.inputs.notes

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

    def model_score(self, loss: Loss) -> ModelScore | None:
        """How well the model does on these rows, where a usual metric fits its outputs."""
        if loss.scorable is None:
            return None
        objective, y_encoded, scores = loss.scorable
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
        return ModelScore(setting, scorer.score(scores[rows]), scorer.beats_baseline(scores[rows]))


@contextmanager
def model_context(
    model: Any,
    inputs: Inputs,
    y: Any,
    metadata: RowMetadata,
    seed: int,
    *,
    whole_targets: bool = False,
    options: TargetOptions | None = None,
) -> Iterator[ModelContext]:
    """A row whose target has gaps is usable, unless `whole_targets` are needed.

    With `options`, y is typed by them, and not matched to the model's outputs.
    """
    n_rows = len(inputs)
    rng = np.random.default_rng(seed)
    with wrap_model(model, inputs) as wrapped:
        columns = [] if options is None else target_columns(y, n_rows)
        if columns:
            targets = {0: np.column_stack([type_column(one, "y").values for one in columns])}
        else:
            targets = {} if y is None else targets_by_head(y, wrapped, n_rows)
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
