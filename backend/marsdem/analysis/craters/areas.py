"""The ground that a count covers, and how much of each crater lies on it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
from osgeo import ogr

from marsdem.analysis.craters.count import Ring
from marsdem.analysis.craters.ground import Ground
from marsdem.errors import MarsDEMError

#: An edge is straight only in its own CRS, so none longer than this share of its polygon's diagonal is projected.
LONGEST_EDGE_SHARE = 1 / 50
#: The sides of a quarter of the polygon that stands for a crater on the boundary.
QUARTER_SIDES = 12


class CountArea:
    """Polygons joined into one area, so that ground which two of them cover counts once.

    Args:
        ground: What their coordinates mean.
        polygons: As WKB.
        excluded: Polygons to cut out of it, such as fields of secondary craters.
        name: What it is called.

    Attributes:
        area_km2: Its true size.
        perimeter_km: The length of its outline, holes included.
    """

    def __init__(
        self, ground: Ground, polygons: Sequence[bytes], excluded: Sequence[bytes] = (), name: str = ""
    ) -> None:
        self.name = name
        included = _polygons_of(polygons)
        if not included:
            raise MarsDEMError("The count area holds no polygon: draw one around the ground that was counted.")
        self._plane = ground.plane_around(np.concatenate([_rings_of(polygon)[0] for polygon in included]))
        self._shape = self._union(ground, included)
        if cut_out := _polygons_of(excluded):
            self._shape = self._shape.Difference(self._union(ground, cut_out))
        self._parts = [_rings_of(polygon) for polygon in _parts_of(self._shape)]
        self.area_km2: float = sum(polygon.GetArea() for polygon in _parts_of(self._shape)) / 1e6
        if not self.area_km2 > 0:
            raise MarsDEMError("The count area covers no ground: draw it again, or exclude less of it.")
        self._edges = np.concatenate([np.stack([ring[:-1], ring[1:]], 1) for part in self._parts for ring in part])
        self.perimeter_km = float(np.linalg.norm(self._edges[:, 1] - self._edges[:, 0], axis=1).sum()) / 1000

    def outline(self) -> tuple[Ring, ...]:
        """In longitude and latitude; empty with no CRS."""
        if self._plane.crs is None:
            return ()
        return tuple(
            Ring(number, index > 0, self._plane.lonlat(ring))
            for number, part in enumerate(self._parts, 1)
            for index, ring in enumerate(part)
        )

    def share_outside(self, ground: Ground, polygons: Sequence[bytes]) -> float:
        """How much of it lies outside these polygons, such as the ground that a detector searched."""
        outside = self._shape.Difference(self._union(ground, _polygons_of(polygons)))
        return sum(polygon.GetArea() for polygon in _parts_of(outside)) / 1e6 / self.area_km2

    def fractions(self, ground: Ground, centres: np.ndarray, diameters_m: np.ndarray) -> np.ndarray:
        """The share of each circle's area that lies inside. ``centres`` (n, 2) are on ``ground``."""
        points = self._plane.points_from(ground, centres)
        radii_m = diameters_m / 2
        is_inside, is_cut = self._classify(points, radii_m)
        fractions = is_inside.astype(float)
        for index in np.flatnonzero(is_cut):
            centre = ogr.Geometry(ogr.wkbPoint)
            centre.AddPoint_2D(*points[index].tolist())
            circle = centre.Buffer(float(radii_m[index]), QUARTER_SIDES)
            inside_m2 = sum(polygon.GetArea() for polygon in _parts_of(circle.Intersection(self._shape)))
            fractions[index] = round(inside_m2 / circle.GetArea(), 6)
        return fractions

    def _classify(self, points: np.ndarray, radii_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which centres lie inside, and which circles the outline cuts. OGR takes seconds over a strip's craters."""
        is_inside = np.zeros(len(points), bool)
        is_cut = np.zeros(len(points), bool)
        lowest_y = points[:, 1] - radii_m
        highest_y = points[:, 1] + radii_m
        for start, end in self._edges:
            level = np.flatnonzero((highest_y >= min(start[1], end[1])) & (lowest_y <= max(start[1], end[1])))
            step = end - start
            offsets = points[level] - start
            # A ray from a centre inside crosses the outline an odd number of times.
            is_spanned = (start[1] > points[level, 1]) != (end[1] > points[level, 1])
            is_left = (offsets[:, 1] * step[0] - offsets[:, 0] * step[1]) * step[1] > 0
            is_inside[level] ^= is_spanned & is_left
            along = np.clip(offsets @ step / max(step @ step, 1e-12), 0, 1)
            is_cut[level] |= np.hypot(*(offsets - along[:, None] * step).T) < radii_m[level]
        return is_inside, is_cut

    def _union(self, ground: Ground, polygons: Sequence[ogr.Geometry]) -> ogr.Geometry:
        pieces = ogr.Geometry(ogr.wkbMultiPolygon)
        for polygon in polygons:
            rings = [self._plane.points_from(ground, ring) for ring in _rings_of(polygon)]
            if not all(np.isfinite(ring).all() for ring in rings):
                raise MarsDEMError("The count area leaves the planet in its own CRS: assign its real CRS.")
            for piece in _parts_of(polygon_from(rings).MakeValid()):  # Outlines drawn by hand often cross themselves.
                pieces.AddGeometry(piece)
        return pieces if pieces.IsEmpty() else pieces.UnionCascaded()


def polygon_from(rings: Sequence[np.ndarray]) -> ogr.Geometry:
    """A polygon from its closed outer ring and its holes, each (n, 2)."""
    polygon = ogr.Geometry(ogr.wkbPolygon)
    for points in rings:
        ring = ogr.Geometry(ogr.wkbLinearRing)
        for x, y in points.tolist():
            ring.AddPoint_2D(x, y)
        polygon.AddGeometry(ring)
    return polygon


def _polygons_of(geometries: Sequence[bytes]) -> list[ogr.Geometry]:
    """Every polygon among them, with short, straight edges."""
    straight = [ogr.CreateGeometryFromWkb(wkb).GetLinearGeometry() for wkb in geometries]
    polygons = []
    for polygon in (part for geometry in straight for part in _parts_of(geometry)):
        left, right, bottom, top = polygon.GetEnvelope()
        if left < right and bottom < top:
            polygon.CloseRings()
            polygon.Segmentize(LONGEST_EDGE_SHARE * math.hypot(right - left, top - bottom))
            polygons.append(polygon)
    return polygons


def _parts_of(geometry: ogr.Geometry) -> Iterator[ogr.Geometry]:
    """Copies of its polygons. Lines and points, which cutting leaves where shapes touch, are dropped."""
    if ogr.GT_Flatten(geometry.GetGeometryType()) == ogr.wkbPolygon:
        if not geometry.IsEmpty():
            yield geometry.Clone()
        return
    for index in range(geometry.GetGeometryCount()):
        yield from _parts_of(geometry.GetGeometryRef(index))


def _rings_of(polygon: ogr.Geometry) -> list[np.ndarray]:
    return [np.array(polygon.GetGeometryRef(index).GetPoints())[:, :2] for index in range(polygon.GetGeometryCount())]
