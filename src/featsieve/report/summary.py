"""What a result has to say, as plain data that the page, the terminal and plots all draw on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

Numbers = Sequence[float]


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
    chosen: int
    guessing: float
    axis: str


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


@dataclass(frozen=True)
class Panels:
    panels: Sequence[Panel]
    axis: str
    mark_extremes: bool = False
    shared_scale: bool = True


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
    cells: "np.ndarray"
    axis: str
    signed: bool = True


@dataclass(frozen=True)
class Overlay:
    picture: "np.ndarray"
    cells: "np.ndarray"


@dataclass(frozen=True)
class MapLayer:
    title: str
    cells: "np.ndarray"  # From the south-west.
    limits: tuple[float, float]


@dataclass(frozen=True)
class Maps:
    layers: Sequence[MapLayer]
    extent: tuple[float, float, float, float]  # West, east, south, north.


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
class Grid:
    """A table. Cells are text, or numbers that are rounded when shown."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | float | None]]
    searchable: bool = False
    details: Sequence[Detail] = ()  # One per row.


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    chart: Chart | None = None
    grid: Grid | None = None
    sizes: Sizes | None = None


@dataclass(frozen=True)
class Summary:
    """`warnings` come before anything else. `top` is the few rows that fit a terminal."""

    title: str
    answer: str
    facts: Sequence[str]
    top: Grid
    sections: Sequence[Section]
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    kept: Sequence[str] = ()

    def text(self) -> str:
        rows = ["  " + "  ".join(shown(cell) for cell in row) for row in self.top.rows]
        return "\n".join([*self.warnings, self.answer, *self.facts, *rows, *self.notes])


def shown(cell: str | float | None) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.0f}" if abs(cell) >= 1000 else f"{cell + 0:.3g}"
