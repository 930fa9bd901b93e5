"""What the user asked for, and the features that answer it."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from featsieve.data.dataset import Dataset
from featsieve.data.names import find_columns


@dataclass(frozen=True)
class Request:
    tolerance: float
    n_columns: int | None
    forced: frozenset[str]  # Feature names.

    @classmethod
    def checked(
        cls, dataset: Dataset, tolerance: Any, n_wanted: Any, always_keep: Any
    ) -> "Request":
        names = dataset.names
        if not (isinstance(tolerance, Real) and 0 <= float(tolerance) < 1):
            raise ValueError(f"tolerance is {tolerance!r}, but must be a share from 0 to below 1.")
        columns = set(
            find_columns(() if always_keep is None else always_keep, names, "a column to keep")
        )
        forced = {
            name for name, members in dataset.members.items() if columns.intersection(members)
        }
        if isinstance(n_wanted, float) and 0 < n_wanted < 1:
            n_wanted = max(1, round(n_wanted * len(names)))
        if n_wanted is None:
            return cls(float(tolerance), None, frozenset(forced))
        if not (isinstance(n_wanted, Integral) and 1 <= int(n_wanted) <= len(names)):
            raise ValueError(
                f"The number of features to select is {n_wanted!r}, but must be from 1 to "
                f"{len(names)}, as there are {len(names)} feature(s)."
            )
        request = cls(float(tolerance), int(n_wanted), frozenset(forced))
        request.fill(dataset, list(dataset.members))  # Fails now, not after training.
        return request

    def fill(self, dataset: Dataset, ranked: Sequence[str]) -> list[str]:
        """The best features that make up exactly `n_columns`, with groups kept whole."""
        assert self.n_columns is not None
        room = self.n_columns - sum(len(dataset.members[name]) for name in self.forced)
        if room < 0:
            raise ValueError(
                f"{self.n_columns - room} columns must always be kept, but only {self.n_columns} "
                "are to be selected. Raise that number, or keep fewer."
            )
        free = [name for name in ranked if name not in self.forced]
        widths = [len(dataset.members[name]) for name in free]
        # Bit n of reachable[i] says that features from i on can fill n columns.
        reachable = [1]
        mask = (2 << room) - 1
        for width in reversed(widths):
            reachable.append((reachable[-1] | reachable[-1] << width) & mask)
        reachable.reverse()
        if not reachable[0] >> room:
            raise ValueError(
                f"No set of whole feature groups has exactly {self.n_columns} columns. "
                "Ask for another number of features."
            )
        chosen = [name for name in ranked if name in self.forced]
        for name, width, later in zip(free, widths, reachable[1:], strict=True):
            if width <= room and later >> (room - width) & 1:
                chosen.append(name)
                room -= width
        return chosen

    def is_forced(self, dataset: Dataset) -> np.ndarray:
        return np.array([name in self.forced for name in dataset.features], dtype=bool)
