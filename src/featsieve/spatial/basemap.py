"""What is drawn under the map of effects: an outline, or tiles."""

import json
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import shapely

from featsieve.results.record import Unsaved
from featsieve.results.spatial import SpatialImportance


@dataclass(frozen=True)
class Basemap:
    outline: Any = None
    tiles: Any = None

    @classmethod
    def of(cls, given: Any) -> Basemap:
        """Checked before the study runs. Nothing is fetched yet."""
        if given is None:
            return cls()
        is_address = isinstance(given, str) and ("{z}" in given or given == "osm")
        if is_address or hasattr(type(given), "build_url"):
            return cls(tiles=_tile_source(given))
        try:
            if isinstance(given, str | PathLike):
                given = json.loads(Path(given).read_text("utf-8-sig"))
            elif getattr(given, "crs", None):
                given = given.geometry.to_crs(4326)
            content = getattr(given, "__geo_interface__", given)
            outline = shapely.from_geojson(json.dumps(content, default=str))
        except (OSError, ValueError, TypeError, shapely.errors.ShapelyError) as error:
            raise ValueError(
                f"basemap is not an outline ({error}). Give GeoJSON, a GeoDataFrame, 'osm', or a "
                "tile address with {z}, {x} and {y}."
            ) from error
        if np.abs(shapely.bounds(outline)).max() > 360:
            raise ValueError(
                "basemap is in projected coordinates. Convert it to degrees (EPSG:4326)."
            )
        return cls(outline=outline)

    def under(self, result: SpatialImportance) -> SpatialImportance:
        if self.outline is None:
            return replace(result, tiles=self.tiles and Unsaved(self.tiles))
        west, east, south, north = result.extent
        reach = max(east - west, north - south)
        parts = shapely.get_parts(shapely.get_parts(self.outline))
        edges = np.where(shapely.get_dimensions(parts) == 2, shapely.boundary(parts), parts)
        near = shapely.clip_by_rect(edges, west - reach, south - reach, east + reach, north + reach)
        lines = shapely.get_parts(shapely.simplify(near, reach / 2000))
        outline = tuple(
            tuple(map(tuple, shapely.get_coordinates(line).round(6).tolist())) for line in lines
        )
        missed = () if outline else ("The outline lies outside the map, and is not drawn.",)
        return replace(result, outline=outline, notes=result.notes + missed)


def _tile_source(given: Any) -> Any:
    try:
        import contextily
        from xyzservices import TileProvider
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            'Tiles need the `tiles` extra: pip install ".[tiles]".'
        ) from error
    if given == "osm":
        return contextily.providers.OpenStreetMap.Mapnik
    if isinstance(given, str):
        return TileProvider(
            name="tiles", url=given, attribution=f"Tiles: {urlsplit(given).hostname}"
        )
    return given
