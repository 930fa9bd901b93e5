"""Geohash cells, and the smallest rectangle of them that holds some places."""

from dataclasses import dataclass
from math import radians
from numbers import Integral

import numpy as np

MAX_BITS = 60
EARTH_KM = 6371
ALPHABET = np.frombuffer(b"0123456789bcdefghjkmnpqrstuvwxyz", np.uint8)
PAPER_BITS = 25
NEARLY = 0.85
MOST_CHOSEN_CELLS = 512
MOST_CELLS_PER_PLACE = 16


@dataclass(frozen=True)
class Depth:
    """Bits alternate between longitude and latitude, and longitude gets the first."""

    bits: int

    def __post_init__(self) -> None:
        if not (isinstance(self.bits, Integral) and 1 <= int(self.bits) <= MAX_BITS):
            raise ValueError(
                f"bits is {self.bits!r}, but must be a whole number from 1 to {MAX_BITS}."
            )

    @property
    def n_rows(self) -> int:
        return int(2 ** (int(self.bits) // 2))

    @property
    def n_columns(self) -> int:
        return int(2 ** ((int(self.bits) + 1) // 2))

    @property
    def height(self) -> float:
        return 180 / self.n_rows

    @property
    def height_km(self) -> float:
        return EARTH_KM * radians(self.height)

    @property
    def width(self) -> float:
        return 360 / self.n_columns

    def row(self, latitude: np.ndarray) -> np.ndarray:
        return (_floor(latitude, self.height) + self.n_rows // 2).clip(0, self.n_rows - 1)

    def column(self, longitude: np.ndarray) -> np.ndarray:
        column = (_floor(longitude, self.width) + self.n_columns // 2) & (self.n_columns - 1)
        column[longitude == 180] = self.n_columns - 1
        return column

    def key(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """The cell's number, counted row by row over the whole world."""
        return self.row(latitude) * self.n_columns + self.column(longitude)

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (rows + 0.5) * self.height - 90, (columns + 0.5) * self.width - 180

    def geohash(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Base 32, then any bits that do not fill a character, as in `u09+01`."""
        n_bits = int(self.bits)
        code = np.zeros(np.broadcast_shapes(rows.shape, columns.shape), int)
        for bit in range(n_bits):
            source, length = (rows, n_bits // 2) if bit % 2 else (columns, (n_bits + 1) // 2)
            code = code << 1 | source >> (length - 1 - bit // 2) & 1
        letters = [ALPHABET[code >> (n_bits - end) & 31] for end in range(5, n_bits + 1, 5)]
        if spare := n_bits % 5:
            digits = [ord("0") + (code >> bit & 1) for bit in reversed(range(spare))]
            letters += [np.full(code.shape, ord("+")), *digits]
        return np.stack(letters, axis=-1).astype(np.uint32).view(f"U{len(letters)}")[..., 0]


def _floor(degrees: np.ndarray, size: float) -> np.ndarray:
    """Cell edges are exact in binary, so one comparison undoes any rounding in the division."""
    index = np.floor(degrees / size)
    index -= index * size > degrees
    return index.astype(np.int64)


@dataclass(frozen=True)
class Grid:
    """Across the date line, columns and longitudes count on past the east edge of the world."""

    depth: Depth
    south: int
    west: int
    shape: tuple[int, int]

    @classmethod
    def around(cls, depth: Depth, rows: np.ndarray, columns: np.ndarray) -> Grid:
        west = int(columns.min())
        width = int(np.ptp(columns)) + 1
        if 2 * width > depth.n_columns:
            taken = np.unique(columns)
            gaps = np.diff(taken, prepend=taken[-1] - depth.n_columns)
            # Data on all sides of the world is cut at the date line, as maps are.
            if gaps.max() > 2 * gaps[0]:
                west = int(taken[gaps.argmax()])
                width = depth.n_columns - int(gaps.max()) + 1
        return cls(depth, int(rows.min()), west, (int(np.ptp(rows)) + 1, width))

    @property
    def n_cells(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def rows(self) -> np.ndarray:
        return self.south + np.arange(self.shape[0])

    @property
    def columns(self) -> np.ndarray:
        return self.west + np.arange(self.shape[1])

    @property
    def extent(self) -> tuple[float, float, float, float]:
        west = self.west * self.depth.width - 180
        south = self.south * self.depth.height - 90
        return (
            west,
            west + self.shape[1] * self.depth.width,
            south,
            south + self.shape[0] * self.depth.height,
        )

    def cell(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Cells counted row by row from the south-west, or -1 outside the grid."""
        up = rows - self.south
        across = (columns - self.west) % self.depth.n_columns
        inside = (up >= 0) & (up < self.shape[0]) & (across < self.shape[1])
        return np.where(inside, up * self.shape[1] + across, -1)


def grid_of(depth: Depth, latitude: np.ndarray, longitude: np.ndarray) -> Grid:
    return Grid.around(depth, depth.row(latitude), depth.column(longitude))


def suitable_depth(latitude: np.ndarray, longitude: np.ndarray) -> Depth:
    """The coarsest that tells these distinct places apart nearly as well as any small grid."""
    occupied = {}
    for depth in map(Depth, range(2, MAX_BITS + 1)):
        rows = depth.row(latitude)
        columns = depth.column(longitude)
        grid = Grid.around(depth, rows, columns)
        if grid.n_cells > min(MOST_CHOSEN_CELLS, MOST_CELLS_PER_PLACE * len(latitude)):
            break
        occupied[depth] = len(np.unique(grid.cell(rows, columns)))
    if (most := max(occupied.values())) == 1:
        return Depth(PAPER_BITS)
    return min((d for d, count in occupied.items() if count >= NEARLY * most), key=lambda d: d.bits)
