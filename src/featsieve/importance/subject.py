"""A user's trained model with its data: the usable rows, in an order made from their content."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.folds import resampling_blocks, thinned
from featsieve.data.inputs import Inputs
from featsieve.data.names import counted
from featsieve.data.order import scramble
from featsieve.data.rows import RowFacts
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
        return thinned(self.rows, most)

    def predictions(self) -> np.ndarray:
        """For every row; those that are left out copy a usable one."""
        used = self.borrowed.model.predict_all(self.inputs.batch, self.rows)
        place = np.zeros(len(self.inputs), dtype=int)
        place[self.rows] = np.arange(len(self.rows))
        return used[place]


@contextmanager
def examine(model: Any, inputs: Inputs, y: Any, facts: RowFacts, seed: int) -> Iterator[Subject]:
    n_rows = len(inputs)
    rng = np.random.default_rng(seed)
    with borrow(model, inputs) as borrowed:
        borrowed.model.inner.predict(inputs.batch.take(np.arange(min(n_rows, 3))))  # Its layout.
        targets = {} if y is None else targets_by_head(y, borrowed, n_rows)
        known = np.ones(n_rows, dtype=bool)
        for truth in targets.values():
            known &= (np.isfinite(truth) if truth.dtype.kind == "f" else pd.notna(truth)).all(
                axis=1
            )
        usable = facts.usable(known)
        if len(usable.positions) < 2:
            raise ValueError(
                f"Too few rows: {counted(len(usable.positions), 'usable row')}, where 2 are needed."
            )
        stand_in = np.where(known, np.arange(n_rows), usable.positions[0])
        targets = {head: truth[stand_in] for head, truth in targets.items()}
        usable = usable.take(usable.order(_content_keys(inputs, targets, usable.positions)))
        units = np.arange(len(usable.positions)) if usable.groups is None else usable.groups
        weights = np.zeros(n_rows)
        weights[usable.positions] = usable.weights
        blocks = np.zeros(n_rows, dtype=int)
        blocks[usable.positions] = resampling_blocks(units, usable.time, rng)
        yield Subject(
            inputs=inputs,
            borrowed=borrowed,
            targets=targets,
            rows=usable.positions,
            weights=weights,
            blocks=blocks,
            rng=rng,
            notes=usable.notes,
            resampled=_what_is_resampled(facts),
        )


def _content_keys(inputs: Inputs, targets: dict[Any, np.ndarray], rows: np.ndarray) -> np.ndarray:
    keys = inputs.row_hashes()[rows]
    for truth in targets.values():
        keys = scramble(keys + pd.factorize(truth[rows, 0], sort=True)[0].astype(np.uint64))
    return keys


def _what_is_resampled(facts: RowFacts) -> str:
    if facts.time is not None:
        return "blocks of time"
    return "rows" if facts.groups is None else "groups"
