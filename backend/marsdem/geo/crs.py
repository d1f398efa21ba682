"""Where a CRS's coordinates lie on Mars, and how long a step in them really is. Needs only numpy and GDAL."""

from __future__ import annotations

import re
import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from osgeo import osr

from marsdem.errors import MarsDEMError

osr.UseExceptions()
MARS_RADII_M = (3_370_000, 3_400_000)
OTHER_BODIES = {"Earth": 6_371_000, "the Moon": 1_737_400, "Mercury": 2_439_700, "Venus": 6_051_800}


def _check_mars(radius_m: float, source: str) -> None:
    if not MARS_RADII_M[0] <= radius_m <= MARS_RADII_M[1]:
        body = next((name for name, known in OTHER_BODIES.items() if abs(radius_m / known - 1) < 0.01), "another body")
        raise MarsDEMError(
            f"{source} has a CRS for {body} (radius {radius_m / 1000:,.0f} km), and MarsDEM works only on Mars: "
            "if it shows Mars, assign its real CRS, such as IAU_2015:49900 for degrees (gdal_edit -a_srs)."
        )


class MarsCrs:
    """A Mars CRS tied to planetocentric east longitude and latitude. Coordinates are in GIS order, x first.

    Mars CRSs differ in radius but share their angles, so two of them meet through ``lonlat`` and ``xy`` with no
    datum shift. Lengths are taken on the sphere of the CRS's equatorial radius.
    """

    def __init__(self, wkt: str, source: str = "The layer") -> None:
        crs = osr.SpatialReference(wkt)
        if crs.IsLocal() or crs.IsGeocentric():
            raise MarsDEMError(f"{source} has a CRS that is not tied to a planet: assign its real Mars CRS.")
        crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
        self.radius_m: float = crs.GetSemiMajor()
        _check_mars(self.radius_m, source)
        self.is_geographic = not crs.IsProjected()
        # Mars data are planetocentric unless they say otherwise, whatever ellipsoid they declare.
        is_ographic = re.search(r"(?<!ge)(?<!stere)(?<!orth)ographic", crs.GetName(), re.IGNORECASE)
        self._flattening = (crs.GetSemiMinor() / self.radius_m) ** 2 if is_ographic else 1.0
        directions = {crs.GetAxisOrientation(None, axis) for axis in range(2)}
        self._x_sign = -1.0 if osr.OAO_West in directions else 1.0
        definition = "" if self.is_geographic else re.sub(r" \+(axis=w\w+|geoc\b|towgs84=\S+)", "", crs.ExportToProj4())
        shape = re.compile(r" \+(?:a|b|rf|f|R)=\S+")
        if "+proj=eqc" in definition:
            # Every Mars product in this projection uses the spherical formulas, which PROJ 9.8 stopped assuming.
            definition = f"{shape.sub('', definition)} +R={self.radius_m}"
        self._definitions = definition, "+proj=longlat" + "".join(shape.findall(definition))
        self._local = threading.local()  # A GDAL transformation serves one thread.
        #: The change in x over 360 degrees of longitude, where x repeats so.
        self.x_period: float | None = None
        if self.is_geographic:
            self.x_period = 360.0
        elif re.search(r"\+proj=(eqc|merc|cea|mill)\b", definition):
            self.x_period = 360 * float(np.median(np.abs(np.diff(self.xy([0, 1, 2, 3], 0)[0]))))

    def _project(self, x: np.ndarray, y: np.ndarray, inverse: bool) -> tuple[np.ndarray, np.ndarray]:
        if self.is_geographic or x.size == 0:
            return x, y
        if not hasattr(self._local, "transformations"):
            projected, angular = osr.SpatialReference(), osr.SpatialReference()
            for crs, definition in zip((projected, angular), self._definitions):
                crs.ImportFromProj4(definition)
                crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
            pairs = (angular, projected), (projected, angular)
            self._local.transformations = [osr.CoordinateTransformation(*pair) for pair in pairs]
        points = _transformed(self._local.transformations[inverse], np.stack([x.ravel(), y.ravel()], 1))
        points[~np.isfinite(points)] = np.nan
        return points[:, 0].reshape(x.shape), points[:, 1].reshape(x.shape)

    def lonlat(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Degrees east and north; NaN off the map."""
        x, y = np.broadcast_arrays(self._x_sign * np.asarray(x, float), np.asarray(y, float))
        lon, lat = self._project(x, y, inverse=True)
        return lon, _scale_tangent(lat, self._flattening)

    def xy(self, lon: ArrayLike, lat: ArrayLike, near_x: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Map coordinates. Where x repeats every 360 degrees, the repeat nearest ``near_x`` is returned."""
        lon, lat = np.broadcast_arrays(np.asarray(lon, float), np.asarray(lat, float))
        x, y = self._project(lon, _scale_tangent(lat, 1 / self._flattening), inverse=False)
        x = self._x_sign * x
        if near_x is not None and self.x_period:
            x = x - np.round((x - near_x) / self.x_period) * self.x_period
        return x, y

    def position_m(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Planet-centred coordinates (..., 3), in which short distances are true everywhere, poles included."""
        lon, lat = np.radians(self.lonlat(x, y))
        return self.radius_m * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)

    def jacobian(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Matrices (..., 2, 2) that turn a small step (dx, dy) into metres (east, north)."""
        x, y = np.broadcast_arrays(np.asarray(x, float), np.asarray(y, float))
        step = 1e-5 if self.is_geographic else 0.5
        here, *near = self.position_m([x, x + step, x - step, x, x], [y, y, y, y + step, y - step])
        lon = np.arctan2(here[..., 1], here[..., 0])
        east = np.stack([-np.sin(lon), np.cos(lon), np.zeros_like(lon)], -1)
        north = np.cross(here / self.radius_m, east)
        steps = np.stack([near[0] - near[1], near[2] - near[3]], -1) / (2 * step)
        return np.stack([east, north], -2) @ steps


def _transformed(transformation: osr.CoordinateTransformation, points: np.ndarray) -> np.ndarray:
    """GDAL raises for all the points if one is off the map, so a batch that fails is halved."""
    try:
        return np.array(transformation.TransformPoints(points))[:, :2]
    except RuntimeError:
        if len(points) == 1:
            return np.full((1, 2), np.nan)
        return np.concatenate([_transformed(transformation, half) for half in np.array_split(points, 2)])


def _scale_tangent(lat: np.ndarray, factor: float) -> np.ndarray:
    return lat if factor == 1 else np.degrees(np.arctan(factor * np.tan(np.radians(lat))))


def apply_transform(transform: Sequence[float], column: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """A GDAL geotransform applied to arrays."""
    column, row = np.asarray(column, float), np.asarray(row, float)
    x0, xc, xr, y0, yc, yr = transform
    return x0 + xc * column + xr * row, y0 + yc * column + yr * row


def wkt_of(definition: str) -> str:
    """The WKT of a PROJ string."""
    crs = osr.SpatialReference()
    crs.ImportFromProj4(definition)
    return crs.ExportToWkt()
