"""Colours, margins and labels that all charts share."""

from math import ceil

from matplotlib.axes import Axes
from matplotlib.figure import Figure

INK = "#22282f"
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, SKY, ORANGE, GREEN, PINK, GREY = (
    "#0072b2",
    "#56b4e9",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#999999",
)
WIDTH = 8.0


def short(label: str, most: int = 30) -> str:
    label = "".join(character if character.isprintable() else " " for character in label)
    return label if len(label) <= most else f"{label[: most // 2]}…{label[1 - most // 2 :]}"


def canvas(height: float, left: float = 0.8, bottom: float = 0.55) -> tuple[Figure, Axes]:
    """Margins in inches. Automatic layout would draw everything twice."""
    drawn = Figure(figsize=(WIDTH, height))
    drawn.subplots_adjust(left / WIDTH, bottom / height, 0.98, 1 - 0.15 / height)
    return drawn, drawn.subplots()


def label_room(labels: list[str]) -> float:
    return 0.3 + 0.085 * max(map(len, labels), default=0)


def tiles(count: int, across: int, height: float) -> tuple[Figure, list[Axes]]:
    across = min(across, max(count, 2))
    down = ceil(count / across)
    total = height * down + 0.1
    drawn = Figure(figsize=(WIDTH, total))
    drawn.subplots_adjust(0.1, 0.5 / total, 0.97, 1 - 0.3 / total, wspace=0.32, hspace=0.62)
    return drawn, [drawn.add_subplot(down, across, tile + 1) for tile in range(count)]
