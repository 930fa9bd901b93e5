"""How the target on a map moves with each feature: the records, and their wording."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, inf, log10

from featsieve.data.names import listed
from featsieve.report.summary import DisplayTable, Section, shown

WORTH_ADDING = 1.25  # How much further an extreme must lie, to get its own clause.
RARE = 0.05


@dataclass(frozen=True)
class Effect:
    """The target less what is usual, where a feature is at `level` or near `value`."""

    feature: str
    level: str | None
    value: float
    share: float  # Of the data.
    change: float
    low: float
    high: float
    values: str = ""
    change_held: float | None = None  # With the other features held.
    held_low: float | None = None
    held_high: float | None = None


@dataclass(frozen=True)
class Contrast:
    """The change in the target from a feature's low values, or its absence, to its high ones."""

    feature: str
    level: str | None
    effect: float | None
    low: float | None
    high: float | None
    effect_held: float | None
    held_low: float | None
    held_high: float | None
    low_values: str
    high_values: str
    low_share: float
    high_share: float
    filled: float  # The share of the data with no reading.
    like: tuple[str, ...]  # Features that move with it, and so are not held.
    is_clear: bool = False
    extreme_values: str | None = None  # The rare end, if the target is clearly unusual there.
    extreme_share: float | None = None
    extreme_change: float | None = None

    @property
    def size(self) -> float:
        return max(abs(self.effect or 0) * self.is_clear, abs(self.extreme_change or 0))

    @property
    def title(self) -> str:
        return self.feature if self.level is None else f"{self.feature}: {self.level}"


@dataclass(frozen=True)
class PlaceEffect:
    feature: str
    level: str | None
    latitude: float
    longitude: float
    geohash: str
    name: str | None
    effect: float
    low: float
    high: float


@dataclass(frozen=True)
class PeriodEffect:
    feature: str
    level: str | None
    period: str
    days: str
    part_of_day: str
    effect: float
    low: float
    high: float


def leading(contrasts: Sequence[Contrast]) -> list[Contrast]:
    """Those with a clear effect, and of like columns only the largest."""
    found: list[Contrast] = []
    for one in contrasts:
        if one.size and not any(one.feature in other.like for other in found):
            found.append(one)
    return found


@dataclass(frozen=True)
class Wording:
    target: str
    are_shares: bool

    def signed(self, change: float) -> str:
        return f"{change:+z.0%}" if self.are_shares else "+" * (change > 0) + shown(change)

    def interval(self, value: float | None, low: float | None, high: float | None) -> str:
        if value is None or low is None or high is None:
            return "cannot be told"
        return "{} ({} to {})".format(*self._alike(value, low, high))

    def _alike(self, value: float, low: float, high: float) -> list[str]:
        """With as many decimals as the interval's width merits."""
        if self.are_shares or not 0 < high - low < inf:
            return [self.signed(one) for one in (value, low, high)]
        decimals = max(0, 1 - floor(log10((high - low) / 3)))
        return [f"{one:+z,.{decimals}f}" for one in (value, low, high)]

    def _moved(self, change: float) -> str:
        return f"{self.signed(abs(change))[1:]} {'higher' if change > 0 else 'lower'}"

    def headline(self, one: Contrast) -> str:
        opening, extreme = f"When `{one.feature}` is", ""
        if one.extreme_change is not None:
            extreme = f"{one.extreme_values} ({_of_the_time(one.extreme_share or 0)}), "
        if not one.is_clear:
            moved = self._moved(one.extreme_change or 0)
            return f"{opening} {extreme}`{self.target}` is {moved} than usual."
        said = (
            f"{opening} {one.high_values}, `{self.target}` is {self._moved(one.effect or 0)} than "
            f"when it is {one.low_values}."
        )
        if one.size > WORTH_ADDING * abs(one.effect or 0):
            moved = self._moved(one.extreme_change or 0)
            said += f" At {extreme}it is {moved} than usual."
        return said

    def sentence(self, one: Contrast) -> str:
        said = self.headline(one)
        if one.is_clear:
            _, low, high = self._alike(one.effect or 0, one.low or 0, one.high or 0)
            said += f" The effect's 95% interval is {low} to {high}."
            if one.high_share < RARE:
                said += f" Such high values occur {_of_the_time(one.high_share)}."
        if one.is_clear and one.effect_held is not None:
            held = self.interval(one.effect_held, one.held_low, one.held_high)
            said += f" With the other features held, it is {held}"
            if (one.held_low or 0) * (one.held_high or 0) <= 0:
                said += ", which may be chance"
            elif one.effect_held * (one.effect or 0) < 0:
                said += ", so what comes with it sets the direction"
            said += "."
        if one.like:
            said += f" It moves with {listed(one.like, 4)}."
        return said

    def table(self, contrasts: Sequence[Contrast]) -> Section:
        rows = [
            (
                one.title,
                f"from {one.low_values} to {one.high_values}",
                self.interval(one.effect, one.low, one.high)
                + ", not clear" * (not one.is_clear and one.effect is not None),
                ""
                if one.extreme_change is None
                else f"{self.signed(one.extreme_change)} at {one.extreme_values}",
                self.interval(one.effect_held, one.held_low, one.held_high),
                f"{one.filled:.0%}",
            )
            for one in contrasts
        ]
        header = ["Feature", "Values", "Effect alone", "Rare extreme", "Others held", "No reading"]
        caption = (
            f"The change in {self.target} from a feature's low values to its high ones, with a 95% "
            "interval. Rows are sorted by that effect, if it is clear, or by the change from usual "
            "at a rare extreme, whichever is larger. Being clear allows for how many features were "
            "tried. Times with no reading are left out here, and filled in for the network."
        )
        return Section("Every effect", caption, grid=DisplayTable(header, rows))

    def by_period(
        self, shown_ones: Sequence[Contrast], periods: Sequence[PeriodEffect], in_utc: bool
    ) -> list[Section]:
        rows: dict[str, list[str]] = {}
        for one in shown_ones:
            for row in periods:
                if (row.feature, row.level) == (one.feature, one.level):
                    cell = self.interval(row.effect, row.low, row.high)
                    rows.setdefault(row.period, [row.period]).append(cell)
        if not rows:
            return []
        clock = "UTC; --time-zone (time_zone=) gives local ones" if in_utc else "local"
        caption = (
            "The effect alone, in each part of the week. Morning is from 6 to 10, midday until 16, "
            f"evening until 20, and the rest is night. Times are {clock}. Where two "
            "intervals overlap much, those periods may not differ."
        )
        grid = DisplayTable(["Period", *(one.title for one in shown_ones)], list(rows.values()))
        return [Section("When", caption, grid=grid)]


def _of_the_time(share: float) -> str:
    return f"{100 * share:.{1 if share < 0.095 else 2}g}% of the time"
