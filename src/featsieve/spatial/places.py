"""Where records are: points, lines and polygons, checked, and spread over cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely
from scipy import sparse

from featsieve.spatial.geohash import Depth

MOST_OVERLAPS = 2_000_000
CACHED_RECORDS = 16_384
POLYGON, COLLECTION = 3, 7  # shapely's type ids.


@dataclass(frozen=True, eq=False)
class Footprint:
    """The occupied cells. `spread` is (places, cells); without it, each place is a cell."""

    rows: np.ndarray
    columns: np.ndarray
    place_of_record: np.ndarray
    spread: sparse.csr_array | None = None


def distinct_integers(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `np.unique` with the inverse, but quick where the range is short. Reuses `keys`."""
    first = keys.min()
    if keys.max() - first > 4 * len(keys):
        codes, distinct = pd.factorize(keys, sort=True, size_hint=1024)
        return distinct, codes
    keys -= first
    taken = np.flatnonzero(lookup := np.bincount(keys))
    lookup[taken] = np.arange(len(taken))
    return taken + first, lookup.take(keys, out=keys, mode="clip")


class Points:
    def __init__(self, latitude: np.ndarray, longitude: np.ndarray, where: str) -> None:
        self._latitude, self._longitude = latitude, longitude
        extremes = [latitude.min(), latitude.max(), longitude.min(), longitude.max()]
        if not (np.abs(extremes) <= (90, 90, 180, 180)).all():
            records = np.arange(len(latitude))
            _check_degrees(np.column_stack([longitude, latitude]), records, records, where)

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        distinct = pd.unique(self._longitude + 1j * self._latitude)
        return distinct.imag, distinct.real

    @property
    def of_record(self) -> np.ndarray:
        return pd.factorize(self._longitude + 1j * self._latitude)[0]

    def footprint(self, depth: Depth) -> Footprint:
        keys = np.empty(len(self._latitude), dtype=np.int64)
        for start in range(0, len(keys), CACHED_RECORDS):
            at = slice(start, start + CACHED_RECORDS)
            keys[at] = depth.key(self._latitude[at], self._longitude[at])
        occupied, cell = distinct_integers(keys)
        return Footprint(occupied // depth.n_columns, occupied % depth.n_columns, cell)


@dataclass(frozen=True, eq=False)
class Shapes:
    """Distinct places as straight pieces, from `start` to `end`, each (pieces, 2) in x, y order.

    A point is a piece that ends where it starts. Polygons are kept whole.
    """

    of_record: np.ndarray
    of_piece: np.ndarray
    start: np.ndarray
    end: np.ndarray
    of_polygon: np.ndarray
    polygons: np.ndarray

    @classmethod
    def of_geometry(cls, column: pd.Series, where: str) -> Shapes:
        """WKT, WKB or shapely objects. What repeats is parsed, and later cut, only once."""
        if column.dtype.name == "geometry" or isinstance(column.iloc[0], shapely.Geometry):
            cells = np.asarray(column, dtype=object)
            # Comparing geometries is slow, and repeats are nearly always the same object.
            of_record = pd.factorize(np.fromiter(map(id, cells), np.int64, len(cells)))[0]
            distinct = cells[np.unique(of_record, return_index=True)[1]]
        else:
            of_record, distinct = pd.factorize(column, use_na_sentinel=False)
        shapes = np.array([_parsed(cell) for cell in distinct], dtype=object)
        is_fine = ~np.isin(shapely.get_type_id(shapes), (-1, COLLECTION)) & ~shapely.is_empty(
            shapes
        )
        if not is_fine.all():
            row = int((~is_fine[of_record]).argmax())
            raise ValueError(
                f"{where}: invalid geometry in {_row(row)}: {str(column.iloc[row])[:60]!r}. Use a "
                "POINT, LINESTRING or POLYGON, or one of their MULTI forms, in longitude latitude "
                "order."
            )
        parts, place_of_part = shapely.get_parts(shapes, return_index=True)
        points, part = shapely.get_coordinates(parts, return_index=True)
        _check_degrees(points, place_of_part[part], of_record, where)
        is_area = (shapely.get_type_id(parts) == POLYGON) & (shapely.area(parts) > 0)
        points, part = points[~is_area[part]], part[~is_area[part]]
        has_length = shapely.length(parts)[part] > 0
        continues = np.append(part[1:] == part[:-1], False)[: len(part)]
        moves = continues & (np.roll(points, -1, axis=0) != points).any(axis=1)
        first = np.flatnonzero(np.where(has_length, moves, ~continues))
        start, end = points[first], points[first + has_length[first]]
        # A line takes the short way across the date line.
        end[:, 0] -= 360 * np.round((end[:, 0] - start[:, 0]) / 360)
        polygons = shapely.make_valid(parts[is_area])
        return cls(
            of_record, place_of_part[part[first]], start, end, place_of_part[is_area], polygons
        )

    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitudes and longitudes of the distinct ends of all pieces, and the polygons' bounds."""
        bounds = shapely.bounds(self.polygons).reshape(-1, 2)
        distinct = pd.unique(np.vstack([self.start, self.end, bounds]) @ np.array([1, 1j]))
        return distinct.imag, distinct.real

    def footprint(self, depth: Depth) -> Footprint:
        """On the ground, a line weighs its length in each cell and a polygon its area there. The
        unit is the cell's height, which is also what a point weighs."""
        piece, low, high = _cut_at_edges(self.start, self.end, depth)
        direction = (self.end - self.start)[piece]
        middle = self.start[piece] + direction * (low + high)[:, None] / 2
        length = np.hypot(direction[:, 0] * np.cos(np.radians(middle[:, 1])), direction[:, 1])
        weight = np.where(length > 0, length * (high - low) / depth.height, 1)
        polygon, centres, areas = _areas_in_cells(self.polygons, depth)
        middle, weight = np.vstack([middle, centres]), np.append(weight, areas)
        place = np.append(self.of_piece[piece], self.of_polygon[polygon])
        keys, cell = distinct_integers(depth.key(middle[:, 1], middle[:, 0]))
        shape = (self.of_record.max() + 1, len(keys))
        weights = sparse.coo_array((weight, (place, cell)), shape)
        return Footprint(
            keys // depth.n_columns, keys % depth.n_columns, self.of_record, weights.tocsr()
        )


def _areas_in_cells(polygons: np.ndarray, depth: Depth) -> tuple[np.ndarray, ...]:
    """For each overlap of a polygon and a cell: the polygon, the cell's centre, and the area."""
    size, bounds = np.array([depth.width, depth.height]), shapely.bounds(polygons)
    first = np.floor(bounds[:, :2] / size)
    across, up = (np.ceil(bounds[:, 2:] / size) - first).astype(int).T
    if (count := across * up).sum() > MOST_OVERLAPS:
        raise ValueError(
            f"At {depth.bits} bits the polygons cover {count.sum():,} cells, where "
            f"{MOST_OVERLAPS:,} can be measured. Use fewer bits."
        )
    polygon = np.repeat(np.arange(len(polygons)), count)
    within = np.arange(len(polygon)) - (count.cumsum() - count)[polygon]
    corner = size * (first[polygon] + np.column_stack(np.divmod(within, up[polygon])))
    boxes, centres = shapely.box(*corner.T, *(corner + size).T), corner + size / 2
    shapely.prepare(polygons)
    is_inside = shapely.contains_properly(polygons[polygon], boxes)
    is_cut = ~is_inside & shapely.intersects(polygons[polygon], boxes)
    area = is_inside * size.prod()
    area[is_cut] = shapely.area(shapely.intersection(polygons[polygon[is_cut]], boxes[is_cut]))
    area *= np.cos(np.radians(centres[:, 1])) / depth.height**2
    overlaps = area > 1e-9 * np.bincount(polygon, area)[polygon]
    return polygon[overlaps], centres[overlaps], area[overlaps]


def _cut_at_edges(start: np.ndarray, end: np.ndarray, depth: Depth) -> tuple[np.ndarray, ...]:
    """Stretches that each lie in one cell: their piece, and where on it they begin and end."""
    everyone = np.arange(len(start))
    pieces = [everyone, everyone]
    shares = [np.zeros(len(start)), np.ones(len(start))]
    for a, b in zip(
        (start / (depth.width, depth.height)).T, (end / (depth.width, depth.height)).T, strict=True
    ):
        first = np.floor(np.minimum(a, b)) + 1
        count = np.maximum(np.ceil(np.maximum(a, b)) - first, 0).astype(int)
        piece = np.repeat(everyone, count)
        edge = first[piece] + np.arange(len(piece)) - (count.cumsum() - count)[piece]
        pieces.append(piece)
        shares.append((edge - a[piece]) / (b - a)[piece])
    piece = np.concatenate(pieces)
    share = np.concatenate(shares)
    order = np.lexsort((share, piece))
    piece, share = piece[order], share[order]
    is_stretch = (piece[1:] == piece[:-1]) & (np.diff(share) > 1e-12)
    return piece[1:][is_stretch], share[:-1][is_stretch], share[1:][is_stretch]


def _parsed(cell: object) -> shapely.Geometry | None:
    if isinstance(cell, str | bytes):
        read = shapely.from_wkt if isinstance(cell, str) else shapely.from_wkb
        return read(cell, on_invalid="ignore")
    return cell if isinstance(cell, shapely.Geometry) else None


def _row(position: int) -> str:
    return f"row {position + 1} (position {position})"


def _check_degrees(
    points: np.ndarray, place: np.ndarray, of_record: np.ndarray, where: str
) -> None:
    longitude, latitude = np.abs(points.T)
    bad = ~((latitude <= 90) & (points[:, 0] >= -180) & (longitude <= 360))
    if not bad.any():
        return
    x, y = points[bad.argmax()]
    if not np.isfinite(x + y):
        cause = "a coordinate is missing. Fill it in or remove the row"
    elif max(abs(x), abs(y)) > 360 and bad.mean() > 0.5:
        cause = "these look like projected coordinates. Convert them to degrees (EPSG:4326)"
    elif np.nanmax(longitude) <= 90 and np.nanmax(latitude) <= 180 and bad.mean() > 0.25:
        cause = "latitude is out of range, and seems to be swapped with longitude. Swap them back"
    else:
        which = (
            "latitude is out of range (-90 to 90)" if abs(y) > 90 else "longitude is out of range"
        )
        cause = f"{which}. Correct or remove the row"
    row = int((of_record == place[bad.argmax()]).argmax())
    raise ValueError(f"{where}: {_row(row)} has latitude {y:g} and longitude {x:g}: {cause}.")
