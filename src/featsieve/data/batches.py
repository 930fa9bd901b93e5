"""Rows of a model's inputs, and copies of them with some features swapped for a donor's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from featsieve.data.axes import FeaturePositions
from featsieve.data.padding import Padding


@dataclass(frozen=True, eq=False)
class Batch:
    """One array, tensor, sparse matrix or narwhals frame per input, each with its feature axis.

    Positions are numbered along those axes, input after input. The `fixed` inputs, such as a
    sequence's length, have none.
    """

    parts: tuple[Any, ...]
    axes: tuple[int, ...] = (1,)
    paddings: Mapping[int, Padding] = field(default_factory=dict)  # By input.
    fixed: frozenset[int] = frozenset()

    @classmethod
    def encoded(cls, values: np.ndarray, padding: Padding | None) -> Batch:
        """Of what the encoder made of rows with this padding, which it turns into zeros."""
        if padding is None or values.ndim != 3:
            return cls((values,))
        return cls((values,), paddings={0: replace(padding, value=0.0)})

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> Batch:
        """Of batches that each have one input."""
        paddings = {i: batch.paddings[0] for i, batch in enumerate(batches) if batch.paddings}
        return cls(tuple(batch.parts[0] for batch in batches), (1,) * len(batches), paddings)

    def __len__(self) -> int:
        return int(self.parts[0].shape[0])

    @property
    def widths(self) -> list[int]:
        parts = enumerate(zip(self.parts, self.axes, strict=True))
        return [0 if number in self.fixed else part.shape[axis] for number, (part, axis) in parts]

    @property
    def cells_per_row(self) -> int:
        return sum(
            1 + 2 * part.nnz // max(len(self), 1) if sparse.issparse(part) else prod(part.shape[1:])
            for part in self.parts
        )

    def take(self, rows: np.ndarray | slice) -> Batch:
        return replace(self, parts=tuple(part[rows] for part in self.parts))

    def padded_like(self, base: Batch) -> Batch:
        """These rows as donors for `base`, whose sequences must keep their lengths."""
        parts = list(self.parts)
        for number, padding in base.paddings.items():
            parts[number] = padding.fitted(parts[number], base.parts[number])
        return replace(self, parts=tuple(parts))

    def swaps(self, features: FeaturePositions) -> list[tuple[np.ndarray, np.ndarray]]:
        """Per input: the copy that each swap is made in, and its position in that input."""
        copy = np.repeat(np.arange(len(features)), [len(feature) for feature in features])
        position = np.concatenate(features)
        ends = np.cumsum(self.widths)
        part_of = np.searchsorted(ends, position, side="right")
        return [
            (copy[part_of == part], position[part_of == part] - start)
            for part, start in enumerate(ends - self.widths)
        ]

    def swapped(self, donor: Batch, features: FeaturePositions) -> Batch:
        """One copy of these rows per feature, end to end, with that feature from `donor`."""
        parts = zip(self.parts, donor.parts, self.axes, self.swaps(features), strict=True)
        copies = [swap(base, other, axis, len(features), *at) for base, other, axis, at in parts]
        return replace(self, parts=tuple(copies))


def swap(
    base: Any, donor: Any, axis: int, n_copies: int, copy: np.ndarray, position: np.ndarray
) -> Any:
    if isinstance(base, nw.DataFrame):
        return _swap_frame(base, donor, n_copies, copy, position)
    if sparse.issparse(base):
        masks = [np.isin(np.arange(base.shape[1]), position[copy == i]) for i in range(n_copies)]
        stacked = sparse.vstack([base.multiply(~m) + donor.multiply(m) for m in masks], "csr")
        stacked.eliminate_zeros()
        return stacked
    copies = base[None][[0] * n_copies]  # Arrays and tensors agree on this and what follows.
    copies.swapaxes(1, axis + 1)[copy, position] = donor.swapaxes(0, axis)[position]
    return copies.reshape(n_copies * len(base), *base.shape[1:])


def _swap_frame(
    base: nw.DataFrame, donor: nw.DataFrame, n_copies: int, copy: np.ndarray, position: np.ndarray
) -> nw.DataFrame:
    base_rows = np.tile(np.arange(len(base)), (n_copies, 1))
    columns = []
    for column in np.unique(position).tolist():
        rows = base_rows.copy()
        rows[copy[position == column]] += len(base)
        name = base.columns[column]
        both = nw.concat([base.select(nw.nth(column)), donor.select(nw.nth(column))])
        columns.append(both.get_column(name)[rows.ravel()])
    return nw.maybe_reset_index(base[base_rows.ravel()]).with_columns(*columns)
