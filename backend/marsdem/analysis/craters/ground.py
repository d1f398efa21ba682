"""From a layer's coordinates to true areas on the ground."""

from __future__ import annotations

import numpy as np

from marsdem.errors import MarsDEMError
from marsdem.geo.crs import MarsCrs, wkt_of


class Ground:
    """What a layer's coordinates mean.

    Args:
        wkt: Its Mars CRS; empty for a layer drawn on an image that has none.
        metres_per_unit: With no CRS, the ground length of one unit.
        source: Names the layer in messages.
    """

    def __init__(self, wkt: str = "", metres_per_unit: float | None = None, source: str = "The layer") -> None:
        self.crs = MarsCrs(wkt, source) if wkt else None
        self._metres_per_unit = metres_per_unit
        self._source = source

    def lonlat(self, points: np.ndarray) -> np.ndarray:
        """Degrees east and north (n, 2) of points (n, 2); NaN with no CRS."""
        if self.crs is None:
            return np.full(points.shape, np.nan)
        return np.column_stack(self.crs.lonlat(*points.T))

    def unit_areas_m2(self, points: np.ndarray) -> np.ndarray:
        """The ground that one square unit covers at each point (n, 2); NaN where that is unknown."""
        areas = np.full(len(points), (self._metres_per_unit or np.nan) ** 2, float)
        if self.crs:
            is_point = np.isfinite(points).all(axis=1)
            with np.errstate(invalid="ignore"):
                areas[is_point] = np.abs(np.linalg.det(self.crs.jacobian(*points[is_point].T)))
        return areas

    def plane_around(self, points: np.ndarray) -> Ground:
        """A ground in metres on which all areas are true, and shapes too near these points (n, 2)."""
        if self.crs is None:
            return Ground(metres_per_unit=1, source=self._source)
        positions = self.crs.position_m(*points.T)
        if np.isnan(positions).all():
            raise MarsDEMError(f"{self._source} lies off the planet in its own CRS: assign its real CRS.")
        x, y, z = np.nanmean(positions, axis=0)
        centre = f"+lon_0={np.degrees(np.arctan2(y, x)):.6f} +lat_0={np.degrees(np.arctan2(z, np.hypot(x, y))):.6f}"
        return Ground(wkt_of(f"+proj=laea {centre} +R={self.crs.radius_m}"), source=self._source)

    def points_from(self, other: Ground, points: np.ndarray) -> np.ndarray:
        """Another ground's points (n, 2) in this one's coordinates."""
        if self.crs and other.crs:
            return np.column_stack(self.crs.xy(*other.lonlat(points).T))
        unplaced = self if other.crs else other
        if self.crs or other.crs or not (self._metres_per_unit and other._metres_per_unit):
            raise MarsDEMError(f"{unplaced._source} has no CRS, so it cannot be placed or sized: assign its Mars CRS.")
        return points * (other._metres_per_unit / self._metres_per_unit)
