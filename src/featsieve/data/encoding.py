"""Columns as a network and as trees want them, learned from training rows alone."""

from dataclasses import dataclass

import numpy as np

from featsieve.data.dates import CYCLES, date_part
from featsieve.data.table import Table

ONE_HOT_LEVELS = 24
TREE_LEVELS = 250
N_BINS = 31
# Of a column's range in training: how far a line is followed beyond it. Clipping at the edge would
# stop a drift in time, and upset the large, opposed slopes of near-twins.
EXTRAPOLATION = 0.25
TAIL_BINS = 12
SMALLEST_BIN = 20
SOFT_CLIP = 3.0


@dataclass(frozen=True, eq=False)
class Encoded:
    """`values` is (rows, positions, ...). `owner` gives the column that each position is from."""

    values: np.ndarray
    owner: np.ndarray
    is_category: np.ndarray
    date_part: np.ndarray  # Its place in DATE_PARTS, or 0.

    def take(self, positions: np.ndarray) -> Encoded:
        fields = (self.owner, self.is_category, self.date_part)
        return Encoded(self.values[:, positions], *(field[positions] for field in fields))

    def joined(self, other: Encoded) -> Encoded:
        return Encoded(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))


def quantiles(ordered: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(shares, columns) of real values, from columns that are sorted with NaN last."""
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.rint(np.outer(shares, last)).astype(int), axis=0)


class Encoder:
    """Learns from `table`'s `rows`, then encodes any rows with the same columns.

    Other rows settle only the layout (which columns get a missing flag), so that all folds
    agree on it.
    """

    def __init__(self, table: Table, rows: np.ndarray) -> None:
        self._levels = table.levels
        is_category = np.array([name in table.levels for name in table.names], dtype=bool)
        self._numbers = np.flatnonzero(~is_category)
        self._categories = np.flatnonzero(is_category)
        self._dates = np.flatnonzero([name in table.dates for name in table.names])
        values = table.dense()
        self._padding = table.padding
        self._flagged = np.flatnonzero(np.isnan(self._real_cells(values)).any(0) & ~is_category)
        training = self._real_cells(values[rows])
        self._level_rank = [
            self._rank_levels(training[:, c], table.names[c]) for c in self._categories
        ]
        ordered = np.sort(np.asfortranarray(training[:, self._numbers]), axis=0)
        self._centre, self._scale = _centre_and_scale(ordered)
        squashed = np.nan_to_num(self._squash(ordered))
        self._mean = squashed.mean(axis=0)
        self._spread = np.maximum(squashed.std(axis=0), 0.1)
        least, most = quantiles(ordered, np.array([0.0, 1.0]))
        with np.errstate(over="ignore", invalid="ignore"):
            margin = EXTRAPOLATION * (most - least)
            self._range = least - margin, most + margin
            deviation = np.nan_to_num((ordered - self._centre) / self._scale).std(axis=0)
            self._deviation = np.where(deviation > 0, deviation * self._scale, np.inf)
        self._bins = [_bins(column) for column in ordered.T] if table.is_flat else []

    def for_network(self, values: np.ndarray, scaled: bool = True) -> Encoded:
        """Robustly scaled numbers, missing flags, dates' cycles, and the commonest levels.

        Unless `scaled`, numbers keep their units, and the median fills their gaps. The padding of
        sequences becomes zero.
        """
        numbers = cells_of(values)[:, self._numbers]
        if scaled:
            numbers = (self._squash(numbers) - self._mean) / self._spread
        else:
            numbers = np.where(np.isnan(numbers), self._centre, numbers)
        return self._beside(numbers, values, np.float32 if scaled else float)

    def for_linear(self, values: np.ndarray) -> Encoded:
        """The same with standardised numbers, clipped only well beyond the training rows."""
        numbers = values[:, self._numbers].clip(*self._range)
        return self._beside((numbers - self._centre) / self._deviation, values, np.float32)

    def _beside(self, numbers: np.ndarray, values: np.ndarray, dtype: type) -> Encoded:
        cells = cells_of(values)
        parts = [np.nan_to_num(numbers), 2.0 * np.isnan(cells[:, self._flagged])]
        owners = [self._numbers, self._flagged]
        for phase in self._phases(cells):
            parts += [np.nan_to_num(wave(2 * np.pi * phase)) for wave in (np.sin, np.cos)]
            owners += [self._dates] * 2
        for column, rank in zip(self._categories, self._level_rank, strict=True):
            slots = np.arange(min(len(rank), ONE_HOT_LEVELS))
            parts.append(1.5 * (rank[level_codes(cells[:, column])][:, None] == slots))
            owners.append(np.full(len(slots), column))
        encoded: np.ndarray = np.hstack(parts, dtype=dtype)
        owner = np.concatenate(owners)
        if self._padding:
            encoded[self._padding.steps(values).ravel()] = 0
        shaped = encoded.reshape(len(values), *values.shape[2:], len(owner))
        date_parts = self._date_parts(len(owner), len(self._numbers) + len(self._flagged), 2)
        return Encoded(np.moveaxis(shaped, -1, 1), owner, owner < 0, date_parts)

    def for_trees(self, values: np.ndarray) -> Encoded:
        """Numbers as the quantile of their bin, levels by frequency, and dates' cycles.

        A channel of a sequence or an image becomes a few statistics of its cells.
        """
        if values.ndim > 2:
            cells = np.nan_to_num(values).reshape(*values.shape[:2], -1)
            statistics = [cells.mean(2), cells.std(2), cells.min(2), cells.max(2), cells[..., -1]]
            owner = np.tile(np.arange(values.shape[1]), len(statistics))
            return Encoded(np.hstack(statistics, dtype=np.float32), owner, owner < 0, 0 * owner)
        binned = np.empty(values.shape, dtype=np.float32, order="F")
        for column, (edges, middles) in zip(self._numbers, self._bins, strict=True):
            binned[:, column] = middles[np.searchsorted(edges, values[:, column])]
        binned[np.isnan(values)] = np.nan
        for column, rank in zip(self._categories, self._level_rank, strict=True):
            binned[:, column] = np.minimum(rank, TREE_LEVELS)[level_codes(values[:, column])]
        owner = np.concatenate([np.arange(values.shape[1]), *[self._dates] * len(CYCLES)])
        encoded = np.hstack([binned, *self._phases(values)], dtype=np.float32)
        date_parts = self._date_parts(len(owner), values.shape[1], 1)
        return Encoded(encoded, owner, np.isin(owner, self._categories), date_parts)

    def _date_parts(self, width: int, start: int, n_waves: int) -> np.ndarray:
        cycles = np.repeat(1 + np.arange(len(CYCLES)), n_waves * len(self._dates))
        return np.pad(cycles, (start, width - start - len(cycles)))

    def _real_cells(self, values: np.ndarray) -> np.ndarray:
        cells = cells_of(values)
        return cells[~self._padding.steps(values).ravel()] if self._padding else cells

    def _rank_levels(self, column: np.ndarray, name: str) -> np.ndarray:
        """Each level's place by frequency. Slot 0 of the lookup stands for missing."""
        counts = np.bincount(level_codes(column), minlength=len(self._levels[name]) + 1)
        return np.argsort(np.argsort(-counts, kind="stable"))

    def _phases(self, cells: np.ndarray) -> list[np.ndarray]:
        return [date_part(cells[:, self._dates], part) / length for part, length in CYCLES.items()]

    def _squash(self, numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            z = np.clip((numbers - self._centre) / self._scale, -1e6, 1e6).astype(np.float32)
        return z / np.sqrt(1 + np.square(z / SOFT_CLIP))


def _centre_and_scale(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, median, high = quantiles(ordered, np.array([0.25, 0.5, 0.75]))
    scale = high - low
    tied = ~(high > low)
    # Where most values are equal, the typical distance of the others sets the scale.
    distance = np.nan_to_num(np.abs(ordered[:, tied] - median[tied]))
    scale[tied] = distance.sum(axis=0) / np.maximum((distance > 0).sum(axis=0), 1)
    return median, np.where(scale > 0, scale, np.inf)


def _bins(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One column's upper edges, and the share of rows below each bin's middle."""
    present = ordered[: np.searchsorted(ordered, np.nan)]
    ends = np.flatnonzero(present[1:] != present[:-1])
    if len(ends) >= N_BINS:
        # The outermost bins are halved again and again, to follow a heavy tail.
        tail = len(present) // N_BINS // 2 ** np.arange(1, TAIL_BINS + 1)
        tail = tail[tail >= SMALLEST_BIN]
        wanted = np.r_[np.arange(1, N_BINS) * len(present) // N_BINS, tail, len(present) - tail]
        ends = np.unique(ends[np.minimum(np.searchsorted(ends, wanted), len(ends) - 1)])
    bounds = np.concatenate([[0], ends + 1, [len(present)]]) / max(len(present), 1)
    return present[ends], (bounds[1:] + bounds[:-1]) / 2


def cells_of(values: np.ndarray) -> np.ndarray:
    """Sequences and images as a table with one row per step or pixel."""
    return values if values.ndim == 2 else np.moveaxis(values, 1, -1).reshape(-1, values.shape[1])


def level_codes(column: np.ndarray) -> np.ndarray:
    return np.nan_to_num(column + 1).astype(int)
