"""A user's trained model with its data: the usable rows, in an order made from their content."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.folds import codes, resampling_blocks
from featsieve.data.inputs import Inputs
from featsieve.data.names import counted
from featsieve.data.order import scramble
from featsieve.data.rows import as_seed, usable_rows
from featsieve.models.borrowing.adapters import Borrowed, borrow
from featsieve.models.borrowing.matching import targets_by_head


@dataclass(frozen=True, eq=False)
class Subject:
    """`rows` lists the usable rows. Other arrays have an entry for every row of the user's."""

    inputs: Inputs
    borrowed: Borrowed
    targets: dict[Any, np.ndarray]
    rows: np.ndarray
    weights: np.ndarray
    blocks: np.ndarray
    rng: np.random.Generator
    notes: tuple[str, ...]
    resampled: str

    def sample(self, most: int) -> np.ndarray:
        return self.rows[:: -(-len(self.rows) // most)]

    def predictions(self) -> np.ndarray:
        """For every row; those that are left out copy a usable one."""
        used = self.borrowed.model.predict_all(self.inputs.batch, self.rows)
        place = np.zeros(len(self.inputs), dtype=int)
        place[self.rows] = np.arange(len(self.rows))
        return used[place]


@contextmanager
def examine(
    model: Any,
    inputs: Inputs,
    y: Any = None,
    *,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    random_state: Any = 0,
) -> Iterator[Subject]:
    n_rows = len(inputs)
    rng = np.random.default_rng(as_seed(random_state))
    with borrow(model, inputs) as borrowed:
        borrowed.model.inner.predict(inputs.batch.take(np.arange(min(n_rows, 3))))  # Its layout.
        targets = {} if y is None else targets_by_head(y, borrowed, n_rows)
        known = np.ones(n_rows, dtype=bool)
        key = inputs.row_hashes()
        for truth in targets.values():
            known &= ~(~np.isfinite(truth) if truth.dtype.kind == "f" else pd.isna(truth)).any(
                axis=1
            )
        usable = usable_rows(known, groups, time, sample_weight)
        if len(usable.positions) < 2:
            raise ValueError(
                f"Too few rows: {counted(len(usable.positions), 'usable row')}, where 2 are needed."
            )
        key = key[usable.positions]
        for truth in targets.values():
            key = scramble(
                key + pd.factorize(truth[usable.positions, 0], sort=True)[0].astype(np.uint64)
            )
            stand_in = np.where(known, np.arange(n_rows), usable.positions[0])
            targets = {head: values[stand_in] for head, values in targets.items()}
        keys = [usable.groups, usable.weights, key, usable.time]
        usable = usable.take(np.lexsort([one for one in keys if one is not None]))
        units = np.arange(len(usable.positions)) if usable.groups is None else codes(usable.groups)
        weights = np.zeros(n_rows)
        blocks = np.zeros(n_rows, dtype=int)
        weights[usable.positions] = usable.weights
        blocks[usable.positions] = resampling_blocks(units, usable.time, rng)
        resampled = "blocks of time" if time is not None else "rows" if groups is None else "groups"
        yield Subject(
            inputs,
            borrowed,
            targets,
            usable.positions,
            weights,
            blocks,
            rng,
            usable.notes,
            resampled,
        )
