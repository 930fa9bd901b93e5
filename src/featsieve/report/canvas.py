"""Colours, margins and labels that all charts share."""

import io
from collections.abc import Sequence
from math import ceil

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#22282f"
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072b2"
SKY = "#56b4e9"
ORANGE = "#e69f00"
VERMILION = "#d55e00"
GREEN = "#009e73"
PINK = "#cc79a7"
GREY = "#999999"
TITLE_ROOM = 0.3
WIDE, NARROW = 8.0, 4.0  # In inches: for a page, and for a phone.


class Drawing(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows other figures only once pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def width() -> float:
    return float(matplotlib.rcParams["figure.figsize"][0])


def is_narrow() -> bool:
    return width() < WIDE


def short(label: str, most: int = 30) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"


def row_labels(names: Sequence[str], most: int = 30) -> list[str]:
    return [short(name, min(most, 18) if is_narrow() else most) for name in names]


def canvas(height: float, left: float = 0.8, bottom: float = 0.55) -> tuple[Figure, Axes]:
    """Margins in inches. Automatic layout would draw everything twice."""
    drawn = Drawing(figsize=(width(), height))
    drawn.subplots_adjust(left / width(), bottom / height, 1 - 0.16 / width(), 1 - 0.15 / height)
    return drawn, drawn.subplots()


def label_room(labels: list[str]) -> float:
    return 0.3 + 0.085 * max(map(len, labels), default=0)


def tiles(
    count: int, across: int, height: float, below: float = 0.45, spare: float = 0
) -> tuple[Figure, list[Axes]]:
    """Each has axes of `height` inches, a title above, and room `below` for labels. `spare`
    inches are left free under them all."""
    across = across - 1 if is_narrow() else min(across, max(count, 2))
    down = ceil(count / across)
    total = (height + below + TITLE_ROOM) * down + spare
    drawn = Drawing(figsize=(width(), total))
    drawn.subplots_adjust(
        left=0.7 / width(),
        right=1 - 0.2 / width(),
        bottom=(below + spare * bool(count)) / total,
        top=1 - TITLE_ROOM / total,
        wspace=0.36,
        hspace=(below + TITLE_ROOM) / height,
    )
    return drawn, [drawn.add_subplot(down, across, tile + 1) for tile in range(count)]
