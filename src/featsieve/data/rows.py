"""The usable rows with their groups, times and weights, and how they are split into folds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from featsieve.data.axes import RowIndex
from featsieve.data.conversion import as_series, type_column
from featsieve.data.names import counted

N_BLOCKS = 50
N_TIME_BLOCKS = 24
ROWS_TO_LEARN_FROM = 100

UserSplits = Sequence[tuple[np.ndarray, np.ndarray]]  # As rows of the user's data.


@dataclass(frozen=True, eq=False)
class Rows:
    """The usable rows, with their numbers in the user's data as `source_rows`."""

    source_rows: RowIndex
    weights: np.ndarray
    groups: np.ndarray | None
    time: np.ndarray | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    weight_unit: float = 1.0  # What a weight of 1 is in the user's own units.
    # The last step, `with_units`, fills in these two.
    units: np.ndarray = field(default_factory=lambda: np.arange(0))  # Never split between folds.
    blocks: np.ndarray = field(default_factory=lambda: np.arange(0))  # What intervals resample.

    def __len__(self) -> int:
        return len(self.source_rows)

    def take(self, rows: RowIndex) -> Rows:
        groups = None if self.groups is None else codes(self.groups[rows])
        time = None if self.time is None else self.time[rows]
        return Rows(
            self.source_rows[rows],
            self.weights[rows],
            groups,
            time,
            self.notes,
            self.warnings,
            self.weight_unit,
        )

    def with_units(self, units: np.ndarray, rng: np.random.Generator) -> Rows:
        """A block is a stretch of time, or else whole units drawn at random."""
        if self.time is not None:
            return replace(self, units=units, blocks=periods(self.time, N_TIME_BLOCKS))
        blocks = assign_folds(units, np.zeros(len(units)), N_BLOCKS, rng)
        return replace(self, units=units, blocks=blocks)

    @property
    def n_blocks(self) -> int:
        return int(self.blocks.max()) + 1

    def block_sums(self, values: np.ndarray, rows: RowIndex) -> np.ndarray:
        """(..., rows) of these rows, summed into (..., blocks)."""
        blocks, n_blocks = self.blocks[rows], self.n_blocks
        return np.apply_along_axis(lambda one: np.bincount(blocks, one, n_blocks), -1, values)

    def order(self, content: np.ndarray) -> np.ndarray:
        """By time and then by a key made from each row's content, so not by the user's order."""
        keys = [self.groups, self.weights, content, self.time]
        return np.lexsort([key for key in keys if key is not None])


@dataclass(frozen=True, eq=False)
class RowMetadata:
    """As the user gave them: each is None, or has one value per row."""

    groups: Any = None
    time: Any = None
    sample_weight: Any = None
    exposure: Any = None
    notes: tuple[str, ...] = ()

    def usable(self, has_target: np.ndarray) -> Rows:
        """Leave out, and count, the rows with no target or no weight."""
        n_rows = len(has_target)
        weights = self._weights(has_target)
        if self.exposure is not None:
            weights = weights * self._exposures(has_target & (weights > 0))
        # With the largest at 1, their unit cannot matter.
        unit = float(weights[has_target].max(initial=0)) or 1.0
        usable = has_target & (weights > 0)
        left_out = {"no target": ~has_target, "a weight of zero": has_target & ~usable}
        notes = self.notes + tuple(
            f"Left out {counted(int(rows.sum()), 'row')} with {cause}."
            for cause, rows in left_out.items()
            if rows.any()
        )
        groups = time = None
        if self.groups is not None:
            labels = as_series(self.groups, "groups", n_rows).astype("string")
            groups = pd.factorize(labels, sort=True)[0]
            _require(groups >= 0, usable, "The group is missing")
        if self.time is not None:
            time = _numbers(as_series(self.time, "time", n_rows), "time")
            _require(~np.isnan(time), usable, "The time is missing")
        rows = Rows(np.arange(n_rows), weights / unit, groups, time, notes, weight_unit=unit)
        return rows.take(np.flatnonzero(usable))

    def exposure_of(self, rows: RowIndex, n_rows: int) -> np.ndarray | None:
        if self.exposure is None:
            return None
        return self._exposures(np.isin(np.arange(n_rows), rows))[rows]

    def _exposures(self, matters: np.ndarray) -> np.ndarray:
        """One for each row, checked where it `matters` and 1 elsewhere."""
        given = as_series(self.exposure, "exposure", len(matters))
        exposures = _numbers(given, "exposure")
        name = "" if given.name is None else f" `{given.name}`"
        _require(exposures > 0, matters, f"The exposure{name} is zero, negative or missing")
        return np.where(matters, exposures, 1.0)

    def _weights(self, has_target: np.ndarray) -> np.ndarray:
        if self.sample_weight is None or not has_target.any():
            return np.ones(len(has_target))
        given = as_series(self.sample_weight, "sample_weight", len(has_target))
        weights = _numbers(given, "sample_weight")
        _require(weights >= 0, has_target, "The weight is missing or negative")
        if not weights[has_target].any():
            raise ValueError("sample_weight is zero in every row. Give some rows a weight.")
        return weights


def _numbers(series: pd.Series, role: str) -> np.ndarray:
    if isinstance(series.dtype, pd.DatetimeTZDtype):  # Local clocks go back once a year.
        series = series.dt.tz_convert("UTC")
    column = type_column(series, role, may_be_codes=False)
    if column.levels is not None:
        kinds = "numbers or dates (as in 2024-12-31)" if role == "time" else "numbers"
        raise ValueError(
            f"The {role.removeprefix('sample_')} must hold {kinds}, "
            f"but holds text such as {column.levels[-1]!r}."
        )
    return column.values


def _require(is_fine: np.ndarray, matters: np.ndarray, fault: str) -> None:
    if len(bad := np.flatnonzero(matters & ~is_fine)):
        raise ValueError(
            f"{fault} in {counted(len(bad), 'row')}, first in row {bad[0] + 1}. "
            "Correct or remove those rows."
        )


def as_seed(random_state: Any) -> int:
    """A seed, without touching global random state. None gives a fresh one."""
    if isinstance(random_state, Integral) and int(random_state) >= 0:
        return int(random_state)
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    raise ValueError(f"random_state is {random_state!r}; use a whole number from 0, or None.")


@dataclass(frozen=True, eq=False)
class Fold:
    train: RowIndex
    test: RowIndex


def codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def subsample(rows: np.ndarray | int, most: int) -> np.ndarray:
    """At most so many of these rows, or of all rows up to this count, evenly spaced."""
    rows = np.arange(rows) if isinstance(rows, int) else rows
    return rows[:: max(1, ceil(len(rows) / most))]


def assign_folds(
    units: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold. Whole units go to the folds in turn, in order of their mean stratum."""
    sizes = np.bincount(units)
    order = np.lexsort((rng.random(len(sizes)), np.bincount(units, strata) / sizes))
    return (np.argsort(order) % n_folds)[units]


def shuffled_folds(
    units: np.ndarray, strata: np.ndarray, n_folds: int, rng: np.random.Generator
) -> list[Fold]:
    fold_of_row = assign_folds(units, strata, n_folds, rng)
    return [
        Fold(np.flatnonzero(fold_of_row != k), np.flatnonzero(fold_of_row == k))
        for k in np.unique(fold_of_row)
    ]


def periods(time: np.ndarray, count: int) -> np.ndarray:
    """Each row's period, of up to `count` with equal rows. One moment is never split."""
    return codes(np.searchsorted(np.sort(time), time) * count // len(time))


@dataclass(frozen=True, eq=False)
class Gap:
    """What is left out before each test period: a length of time, or so many `moments`."""

    size: float
    words: str
    moments: np.ndarray | None = None

    @classmethod
    def of(cls, gap: Any, time: Any, rows: Rows) -> Gap:
        """A number is in the units of a numeric time, and counts the distinct values of dates."""
        if time is None or rows.time is None:
            raise ValueError("gap needs the rows' time. Give time (--time), or no gap.")
        given = as_series(time, "time", len(time))
        is_clock = given.dtype.kind == "m" or type_column(given, "time", may_be_codes=False).is_date
        if isinstance(gap, str) and gap.strip().isdecimal():  # pandas would take nanoseconds.
            gap = int(gap)
        if isinstance(gap, Real) and not isinstance(gap, np.timedelta64):
            if (size := float(gap)) > 0 and not is_clock:
                return cls(size, f"{size:g}")
            if size > 0 and size.is_integer():
                return cls(size, counted(int(size), "time step"), np.unique(rows.time))
        elif is_clock:
            with suppress(ValueError, TypeError):
                if (length := pd.Timedelta(gap)) > pd.Timedelta(0):
                    return cls(length.total_seconds(), str(length).removesuffix(" 00:00:00"))
        wanted = "a number of steps, or a length such as '7D'" if is_clock else "a number from 0"
        raise ValueError(f"gap is {gap!r}, but with this time it must be {wanted}.")

    def start_before(self, moment: float) -> float:
        if self.moments is None:
            return moment - self.size
        return float(self.moments[max(int(np.searchsorted(self.moments, moment) - self.size), 0)])


def forward_folds(
    time: np.ndarray,
    groups: np.ndarray | None,
    n_folds: int,
    rng: np.random.Generator,
    gap: Gap | None = None,
) -> list[Fold]:
    """Train on the past and test on the next period; with groups, also on unseen groups."""
    # In a short series, a first fold of one period would have too few rows to learn from.
    n_before = 1 if len(time) >= ROWS_TO_LEARN_FROM * (n_folds + 1) else (n_folds + 1) // 2
    period = periods(time, n_before + n_folds)
    first = max(round((period.max() + 1) * n_before / (n_before + n_folds)), 1)
    folds = []
    for now in range(first, period.max() + 1):
        train = np.flatnonzero(period < now)
        test = np.flatnonzero(period == now)
        if gap is not None:
            train = train[time[train] < gap.start_before(time[test].min())]
        if groups is not None and len(train):
            unseen = rng.permutation(np.unique(groups[test]))
            if np.isin(groups[train], unseen).mean() > 0.5:
                unseen = unseen[: max(1, len(unseen) // 2)]
            train = train[~np.isin(groups[train], unseen)]
            test = test[np.isin(groups[test], unseen)]
        if len(train) > 1:
            folds.append(Fold(train, test))
    return folds


@dataclass(frozen=True, eq=False)
class Splits:
    folds: tuple[Fold, ...]
    description: str
    n_repeats: int = 1

    @cached_property
    def held_out(self) -> RowIndex:
        """Every fold's test rows, one fold after another."""
        return np.concatenate([fold.test for fold in self.folds])

    @cached_property
    def fold_of_held_out(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])


def default_splits(
    rows: Rows,
    units: np.ndarray,
    strata: np.ndarray,
    n_folds: int,
    n_repeats: int,
    rng: np.random.Generator,
    gap: Gap | None = None,
) -> Splits:
    """Forward in time if there is one; otherwise stratified, and repeated."""
    if n_folds < 2:
        raise ValueError(f"cv is {n_folds}, but at least 2 folds are needed.")
    if rows.groups is not None and units.max() < 2:
        raise ValueError(
            f"groups has {counted(units.max() + 1, 'distinct value')}, where at least 3 are "
            "needed to test on unseen groups. Use a finer grouping, or none."
        )
    if rows.time is not None:
        folds = forward_folds(rows.time, rows.groups, n_folds, rng, gap)
        if len(folds) < 2 and gap is not None:
            raise ValueError(f"A gap of {gap.words} leaves too few rows to train on. Shorten it.")
        if len(folds) < 2:
            raise ValueError(
                "time has too few distinct values to train on the past and test on the future "
                "twice. Use a finer time column, or none."
            )
        unseen = "" if rows.groups is None else ", on unseen groups"
        after = "" if gap is None else f", after a gap of {gap.words}"
        return Splits(tuple(folds), f"{len(folds)} folds forward in time{unseen}{after}")
    folds = [fold for _ in range(n_repeats) for fold in shuffled_folds(units, strata, n_folds, rng)]
    kind = "stratified folds" if rows.groups is None else "folds by group"
    if rows.groups is None and units.max() + 1 < len(units):
        kind += ", with copies of a row in the same fold"
    repeated = f", repeated {n_repeats} times" if n_repeats > 1 else ""
    return Splits(tuple(folds), f"{len(folds) // n_repeats} {kind}{repeated}", n_repeats)


def user_splits(rows: Rows, given: UserSplits) -> Splits:
    def usable(source_rows: RowIndex) -> RowIndex:
        return np.flatnonzero(np.isin(rows.source_rows, source_rows))

    found = (Fold(usable(train), usable(test)) for train, test in given)
    folds = tuple(fold for fold in found if len(fold.test))  # A sample may lack a small group.
    if not folds or any(len(fold.train) < 2 for fold in folds):
        raise ValueError("cv must give splits that each have rows to train on and to test on.")
    return Splits(folds, f"{counted(len(folds), 'fold')} from the given splitter")
