"""What a result has to say, as plain data that the page, the terminal and plots all draw on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import floor, isfinite, log10
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

Numbers = Sequence[float]
CellValue = str | float | None

MOST_DECIMALS = 7
ROUNDING = 1e-6  # Of the largest number beside it.


@dataclass(frozen=True)
class Bars:
    """One labelled bar per row, top down. `kinds` picks the colour and the legend's entry."""

    labels: Sequence[str]
    values: Numbers
    axis: str
    low: Numbers = ()
    high: Numbers = ()
    kinds: Sequence[str] = ()


@dataclass(frozen=True)
class SizeCurve:
    sizes: Numbers
    scores: Numbers
    low: Numbers
    high: Numbers
    chosen: float
    guessing: float
    axis: str
    x_axis: str = "number of features"


@dataclass(frozen=True)
class Panel:
    """A small line chart. With `ticks`, x is a category or a date and is labelled with them."""

    title: str
    x: Numbers
    y: Numbers
    low: Numbers = ()
    high: Numbers = ()
    ticks: Sequence[str] = ()
    joined: bool = True
    edges: Numbers = ()
    axis: str = ""
    note: str = ""
    output: str = ""  # Where the panels are of several.


@dataclass(frozen=True)
class Panels:
    panels: Sequence[Panel]
    axis: str
    mark_extremes: bool = False
    shared_scale: bool = True
    marks_zero: bool = False


@dataclass(frozen=True)
class Shares:
    """Bars with a line over them, beside a pie."""

    labels: Sequence[str]
    values: Numbers


@dataclass(frozen=True)
class Scatter:
    labels: Sequence[str]
    x: Numbers
    y: Numbers
    x_axis: str
    y_axis: str


@dataclass(frozen=True)
class HeatMap:
    rows: Sequence[str]
    columns: Sequence[str]
    cells: np.ndarray
    axis: str
    signed: bool = True


@dataclass(frozen=True)
class Overlay:
    picture: np.ndarray
    cells: np.ndarray


@dataclass(frozen=True)
class MapLayer:
    title: str
    cells: np.ndarray  # From the south-west.
    limits: tuple[float, float]


@dataclass(frozen=True)
class Maps:
    layers: Sequence[MapLayer]
    extent: tuple[float, float, float, float]  # West, east, south, north.


@dataclass(frozen=True)
class EffectLayer:
    title: str
    values: Sequence[tuple[float, float, float]]  # For each place, with its interval.


@dataclass(frozen=True)
class EffectMap:
    """Drawn only on the page, where the reader picks a layer."""

    places: Sequence[tuple[float, float, str, str]]  # Longitude, latitude, name and geohash.
    layers: Sequence[EffectLayer]
    extent: tuple[float, float, float, float]
    shape: tuple[int, int]
    legend: str
    unit: str
    outline: Sequence[Sequence[tuple[float, float]]]
    tiles: object


Chart = Bars | SizeCurve | Panels | Shares | Scatter | HeatMap | Overlay | Maps


@dataclass(frozen=True)
class Detail:
    """What a row of a table shows when it is opened."""

    text: str
    curve: Panel | None = None


@dataclass(frozen=True)
class Sizes:
    """Sets to choose from: the first so many of `ranked`, each with a line about its score."""

    ranked: Sequence[str]
    scores: dict[int, str]
    chosen: int


@dataclass(frozen=True)
class DisplayTable:
    """A table. Cells are text, or numbers that are rounded when shown."""

    header: Sequence[str]
    rows: Sequence[Sequence[CellValue]]
    searchable: bool = False
    details: Sequence[Detail] = ()  # One per row.
    tags: Sequence[Sequence[str]] = ()  # For each row, the filters that show it.

    def text(self) -> list[tuple[str, ...]]:
        return list(zip(*map(_column_text, zip(*self.rows, strict=True)), strict=True))

    def holds_numbers(self) -> list[bool]:
        columns = range(len(self.header))
        return [any(isinstance(row[i], int | float) for row in self.rows) for i in columns]


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    chart: Chart | None = None
    grid: DisplayTable | None = None
    sizes: Sizes | None = None
    effect_map: EffectMap | None = None


@dataclass(frozen=True)
class Summary:
    """`warnings` come before anything else, and `trust` says how far to believe the `answer`.

    `top` is the few rows that fit a terminal, and `rest` a line about the others.
    """

    title: str
    answer: str
    trust: str
    facts: Sequence[str]
    top: DisplayTable
    sections: Sequence[Section]
    rest: str = ""
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    kept: Sequence[str] = ()
    findings: Sequence[str] = ()  # Sentences, of which the first opens with the `answer`.
    terms: Mapping[str, str] = field(default_factory=dict)

    @property
    def further_findings(self) -> list[str]:
        return [one.removeprefix(self.answer).strip() for one in self.findings]


class PValue(float):
    """Sorted by its value, but a tiny one prints as a bound."""


def shown(number: float | None) -> str:
    if number is None:
        return ""
    return f"{number:,.0f}" if abs(number) >= 999.5 else f"{number + 0:.3g}"


def _column_text(cells: Sequence[CellValue]) -> list[str]:
    """Numbers get the decimals that give the largest three digits, so that they line up.
    One that would then print as zero gets a digit of its own."""
    sizes = [abs(cell) for cell in cells if isinstance(cell, int | float) and isfinite(cell)]
    largest = max(sizes, default=0) or 1
    decimals = max(0, 2 - floor(log10(largest)))
    style = f"z,.{decimals}f" if decimals <= MOST_DECIMALS else ".1e"

    def text(number: float) -> str:
        if isinstance(number, PValue):
            return f"{number:.3f}" if number >= 0.001 else "<0.001"
        is_hidden = ROUNDING * largest < abs(number) < 0.5 * 10**-decimals
        return format(number, ".1g" if is_hidden else style)

    return [text(cell) if isinstance(cell, int | float) else cell or "" for cell in cells]


def told_apart(low: float, high: float) -> list[str]:
    """Two ends of a range, with enough digits to differ. A year has no comma."""
    if all(end % 1 == 0 and abs(end) < 10_000 for end in (low, high)):
        return [f"{end:.0f}" for end in (low, high)]
    decimals = max(0, 1 - floor(log10(abs(high - low) or abs(high) or 1)))
    return [f"{end:z,.{decimals}f}" for end in (low, high)]
