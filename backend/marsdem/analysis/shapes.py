"""Users' geometries as arrays on a terrain's grid."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from osgeo import ogr, osr

from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.geo.crs import MarsCrs

KINDS = ("point", "line", "polygon")
#: An edge is straight only in its own CRS, so long ones get more vertices before they change CRS.
LONGEST_EDGE_M = 5000
CIRCLE_VERTICES = 96
POINT_BYTES = 16
PLAIN_HEADERS = {struct.pack("<BI", 1, code) for code in range(ogr.wkbPoint, ogr.wkbMultiPolygon + 1)}


class Shape(NamedTuple):
    """One feature. ``parts`` are points, lines or rings, as columns and rows (n, 2); ``holes`` marks inner rings."""

    kind: str
    parts: tuple[np.ndarray, ...]
    holes: tuple[bool, ...]


def _plain_wkb(wkb: bytes, longest_edge: float | None) -> bytes:
    """Little-endian, flat and straight-edged, which most geometries already are."""
    if longest_edge is None and wkb[:5] in PLAIN_HEADERS:
        return wkb
    geometry = ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry()
    geometry.FlattenTo2D()
    if longest_edge:
        geometry.Segmentize(longest_edge)
    return bytes(geometry.ExportToWkb(ogr.wkbNDR))


def _read_parts(wkb: bytes, at: int, parts: list[tuple[int, bytes, bool]]) -> int:
    """Append each part's dimension, coordinates and whether it is a hole; return where the geometry ends.

    Asking OGR for the vertices would take longer than measuring a crater does.
    """
    code, count = struct.unpack_from("<II", wkb, at + 1)
    if code == ogr.wkbPoint:
        parts.append((0, wkb[at + 5 : at + 21], False))
        return at + 21
    if code not in (ogr.wkbLineString, ogr.wkbPolygon):
        at += 9
        for _ in range(count):
            at = _read_parts(wkb, at, parts)
        return at
    is_polygon = code == ogr.wkbPolygon
    at += 9 if is_polygon else 5
    for index in range(count if is_polygon else 1):
        start, at = at + 4, at + 4 + POINT_BYTES * struct.unpack_from("<I", wkb, at)[0]
        points = wkb[start:at]
        if len(points) >= POINT_BYTES * (2 + is_polygon):
            is_open = is_polygon and points[:POINT_BYTES] != points[-POINT_BYTES:]
            parts.append((1 + is_polygon, points + points[:POINT_BYTES] if is_open else points, index > 0))
    return at


def _own_ground(terrain: Terrain, wkt: str) -> MarsCrs | None:
    """The features' CRS, or None where their coordinates are the terrain's own."""
    if not wkt or not terrain.wkt:
        return None
    crs = osr.SpatialReference(wkt)
    if crs.IsLocal() or crs.GetName().startswith("Undefined") or crs.IsSame(osr.SpatialReference(terrain.wkt)):
        return None
    return MarsCrs(wkt, "The feature layer")


def _to_pixels(terrain: Terrain, points: np.ndarray, source: MarsCrs | None, counts: np.ndarray) -> np.ndarray:
    """``counts`` says how many of the points each feature has."""
    if source:
        lon, lat = source.lonlat(*points.T)
        on_planet, points = np.isfinite(lon) & (np.abs(lat) <= 90), np.full_like(points, np.nan)
        points[on_planet] = np.stack(terrain.crs.xy(lon[on_planet], lat[on_planet], terrain.centre), 1)
    elif (period := terrain.crs.x_period) and counts.size:
        # A feature at -43 degrees belongs on a raster at 317.
        middles = sum(extreme.reduceat(points[:, 0], np.cumsum(counts) - counts) for extreme in (np.fmin, np.fmax)) / 2
        if (turns := np.nan_to_num(np.round((middles - terrain.centre[0]) / period))).any():
            points = points - np.repeat(turns, counts)[:, None] * [period, 0]
    return terrain.to_pixels(points)


def to_shapes(terrain: Terrain, geometries: Sequence[bytes | None], wkt: str = "") -> list[Shape | None]:
    """Bring WKB geometries in the CRS ``wkt`` onto the terrain's grid. Empty ones, and those off the map, give None."""
    source, found = _own_ground(terrain, wkt), {}
    longest_edge = None
    if source:
        longest_edge = np.degrees(LONGEST_EDGE_M / source.radius_m) if source.is_geographic else LONGEST_EDGE_M
    for index, wkb in enumerate(geometries):
        parts: list[tuple[int, bytes, bool]] = []
        if wkb:
            _read_parts(_plain_wkb(wkb, longest_edge), 0, parts)
        if parts:  # A collection is measured as its parts of the highest dimension.
            highest = max(parts)[0]
            found[index] = [part for part in parts if part[0] == highest]
    counts = np.array([sum(len(part[1]) for part in parts) // POINT_BYTES for parts in found.values()], int)
    points = np.frombuffer(b"".join(part[1] for parts in found.values() for part in parts), "<f8").reshape(-1, 2)
    pixels = _to_pixels(terrain, points, source, counts)
    is_placed = np.isfinite(np.add.reduceat(pixels[:, 0], np.cumsum(counts) - counts)) if found else counts
    shapes: list[Shape | None] = [None] * len(geometries)
    end = 0
    for (index, parts), placed in zip(found.items(), is_placed):
        dimensions, coordinates, holes = zip(*parts)
        rings = tuple([pixels[end : (end := end + len(part) // POINT_BYTES)] for part in coordinates])
        if placed:
            shapes[index] = Shape(KINDS[dimensions[0]], rings, holes)
    return shapes


def take_y_as_rows(terrain: Terrain, shapes: list[Shape | None]) -> list[Shape | None]:
    """On a raster with no georeferencing, QGIS's y is minus the row and GDAL's is the row. A layer tells which."""
    if terrain.has_transform or any(np.mean(shape.parts[0][:, 1]) > 0 for shape in shapes if shape):
        return shapes
    return [shape and shape._replace(parts=tuple(part * [1, -1] for part in shape.parts)) for shape in shapes]


def resample(line: np.ndarray, spacing_px: float, keep_vertices: bool = False) -> np.ndarray:
    """Evenly spaced points from one end of a line to the other, at most ``spacing_px`` apart."""
    along = np.concatenate([[0], np.cumsum(np.hypot(*np.diff(line, axis=0).T))])
    stations = np.linspace(0, along[-1], int(np.ceil(along[-1] / spacing_px)) + 1)
    if keep_vertices:
        stations = np.union1d(stations, along)
    return np.stack([np.interp(stations, along, line[:, axis]) for axis in range(2)], 1)


def circle_through(terrain: Terrain, points: np.ndarray) -> np.ndarray:
    """The closed ring, in map coordinates, of the true circle on the ground through three map points."""
    first, second, third = terrain.crs.position_m(*np.transpose(points))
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
    ring = np.stack(terrain.crs.xy(lon, lat, near=points[0]), 1)
    return np.vstack([ring, ring[:1]])
