"""Users' geometries as arrays on a terrain's grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from osgeo import ogr, osr

from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.scene.ground import Ground

KINDS = ("point", "line", "polygon")
#: An edge is straight only in its own CRS, so long ones get more vertices before they change CRS.
LONGEST_EDGE_M = 5000
CIRCLE_VERTICES = 96


@dataclass(frozen=True)
class Shape:
    """One feature. ``parts`` are points, lines or rings, as columns and rows (n, 2); ``holes`` marks inner rings."""

    kind: str
    parts: tuple[np.ndarray, ...]
    holes: tuple[bool, ...]


def _parts(geometry: ogr.Geometry, dimension: int) -> Iterator[tuple[np.ndarray, bool]]:
    count = geometry.GetGeometryCount()
    if not count:
        if geometry.GetPointCount() > dimension == geometry.GetDimension():
            yield np.array(geometry.GetPoints(2)), False
    elif geometry.GetGeometryName() == "POLYGON":
        for index in range(count):
            points = geometry.GetGeometryRef(index).GetPoints(2) or []
            if len(points) > 2:
                yield np.array(points if points[0] == points[-1] else [*points, points[0]]), index > 0
    else:
        for index in range(count):
            yield from _parts(geometry.GetGeometryRef(index), dimension)


def _own_ground(terrain: Terrain, wkt: str) -> Ground | None:
    """The features' CRS, or None where their coordinates are the terrain's own."""
    if not wkt or not terrain.wkt:
        return None
    crs = osr.SpatialReference(wkt)
    if crs.IsLocal() or crs.GetName().startswith("Undefined") or crs.IsSame(osr.SpatialReference(terrain.wkt)):
        return None
    return Ground(wkt, "The feature layer")


def to_shapes(terrain: Terrain, geometries: Sequence[ogr.Geometry | None], wkt: str = "") -> list[Shape | None]:
    """Bring geometries in the CRS ``wkt`` onto the terrain's grid. Empty ones, and those off the map, give None."""
    source = _own_ground(terrain, wkt)
    found: list[tuple[int, list[tuple[np.ndarray, bool]]]] = []
    for geometry in geometries:
        if geometry is None:
            found.append((0, []))
            continue
        if geometry.HasCurveGeometry():
            geometry = geometry.GetLinearGeometry()
        if source:
            geometry = geometry.Clone()
            geometry.Segmentize(
                np.degrees(LONGEST_EDGE_M / source.radius_m) if source.is_geographic else LONGEST_EDGE_M
            )
        dimension = geometry.GetDimension()
        found.append((dimension, list(_parts(geometry, dimension))))
    points = np.concatenate([np.empty((0, 2)), *(part for _, parts in found for part, _ in parts)])
    if source:
        lon, lat = source.lonlat(*points.T)
        on_planet = np.isfinite(lon) & (np.abs(lat) <= 90)
        points[~on_planet] = np.nan
        points[on_planet] = np.stack(terrain.ground.xy(lon[on_planet], lat[on_planet], terrain.centre[0]), 1)
    pixels, period = terrain.to_pixels(points), None if source else terrain.ground.x_period
    bad_before = np.concatenate([[0], np.cumsum(~np.isfinite(pixels).all(1))])
    shapes: list[Shape | None] = []
    end = 0
    for dimension, parts in found:
        start, moved = end, []
        for part, _ in parts:
            moved.append(pixels[end : end + len(part)])
            end += len(part)
        if not parts or bad_before[end] > bad_before[start]:
            shapes.append(None)
            continue
        turns = round((points[start, 0] - terrain.centre[0]) / period) if period else 0
        if turns and period and np.ptp(points[start:end, 0]) < period / 2:  # Longitudes of -43 on a raster at 317.
            pixels[start:end] = terrain.to_pixels(points[start:end] - [turns * period, 0])
        shapes.append(Shape(KINDS[dimension], tuple(moved), tuple(hole for _, hole in parts)))
    return shapes


def resample(line: np.ndarray, spacing_px: float, keep_vertices: bool = False) -> np.ndarray:
    """Evenly spaced points from one end of a line to the other, at most ``spacing_px`` apart."""
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(line, axis=0).T))])
    stations = np.linspace(0, along[-1], int(np.ceil(along[-1] / spacing_px)) + 1)
    if keep_vertices:
        stations = np.union1d(stations, along)
    return np.stack([np.interp(stations, along, line[:, axis]) for axis in range(2)], 1)


def circle_through(terrain: Terrain, points: np.ndarray) -> np.ndarray:
    """The closed ring, in map coordinates, of the true circle on the ground through three map points."""
    first, second, third = terrain.ground.position_m(*np.transpose(points))
    a, b = second - first, third - first
    normal = np.cross(a, b)
    longest_m = np.linalg.norm([a, b, a - b], axis=1).max()
    if not np.linalg.norm(normal) > 0.01 * longest_m**2:
        raise MarsDEMError("The three points lie on one line: click three places well apart on the rim.")
    spoke = -np.cross((a @ a) * b - (b @ b) * a, normal) / (2 * normal @ normal)
    angles = np.linspace(0, 2 * np.pi, CIRCLE_VERTICES, endpoint=False)[:, None]
    quarter = np.cross(normal / np.linalg.norm(normal), spoke)
    x, y, z = (first - spoke + spoke * np.cos(angles) + quarter * np.sin(angles)).T
    lon, lat = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    ring = np.stack(terrain.ground.xy(lon, lat, near_x=points[0][0]), 1)
    return np.vstack([ring, ring[:1]])
