"""A feature for each pair of places along two axes, such as each channel at each lag."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from featsieve.data.conversion import feature_axis_of
from featsieve.data.schema import are_windows
from featsieve.data.table import default_names


@dataclass(frozen=True)
class Pairs:
    axes: tuple[int, int]
    labels: tuple[tuple[str, ...], tuple[str, ...]]  # Along each axis.
    steps_first: bool
    took_names: bool  # Whether the user's names were those of one axis.

    @classmethod
    def of(cls, values: np.ndarray, axes: Sequence[int], names: Sequence[str] | None) -> Pairs:
        """One axis holds steps if the names fit only the other, or if the rows overlap along it."""
        found = sorted({feature_axis_of(values.shape, axis) for axis in axes})
        if len(found) != 2 or len(axes) != 2:
            raise ValueError(
                f"feature_axis is {axes!r}, but one input takes one axis, or two different ones."
            )
        sizes = [values.shape[axis] for axis in found]
        named = [side for side in (1, 0) if names is not None and len(names) == sizes[side]]
        channels = named[:1] if len(named) == 1 else []
        if values.ndim == 3 and not channels:
            channels = [
                side for side in (1, 0) if are_windows(np.moveaxis(values, found[side], 2))
            ][:1]
        labels = [default_names(sizes[0]), tuple(f"y{place}" for place in range(sizes[1]))]
        if channels and values.ndim == 3:
            labels[channels[0]] = default_names(sizes[channels[0]])
            labels[1 - channels[0]] = tuple(
                f"lag {lag}" for lag in reversed(range(sizes[1 - channels[0]]))
            )
        if names is not None and named:
            labels[(channels or named)[0]] = tuple(map(str, names))
        return cls(
            (found[0], found[1]), (labels[0], labels[1]), labels[0][-1] == "lag 0", bool(named)
        )

    @property
    def names(self) -> list[str]:
        """In C order, with the channel before the lag."""
        return [" ".join(pair[:: -1 if self.steps_first else 1]) for pair in product(*self.labels)]

    def merged(self, values: np.ndarray) -> np.ndarray:
        together = np.moveaxis(values, self.axes, (1, 2))
        return together.reshape(len(values), -1, *together.shape[3:])

    def split(self, merged: Any) -> Any:
        """Back into the user's shape, for an array or a tensor."""
        apart = merged.reshape(merged.shape[0], *map(len, self.labels), *merged.shape[2:])
        if isinstance(apart, np.ndarray):
            return np.moveaxis(apart, (1, 2), self.axes)
        return apart.movedim((1, 2), self.axes).contiguous()
