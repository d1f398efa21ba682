"""An elevation raster with the layers that came with it, and its true size on the ground."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal

from marsdem.analysis.window import Window
from marsdem.errors import MarsDEMError
from marsdem.geo.affine import apply_transform
from marsdem.geo.crs import MarsCrs, wkt_of
from marsdem.geo.mars import MARS_SPHERE
from marsdem.rasters.companions import find_companions
from marsdem.rasters.dem import Dem
from marsdem.rasters.raster import Raster

#: Larger features are read from overviews, so that time and memory are bounded.
FULL_RESOLUTION_PX = 2048
GROUP_PX = 512


def reduction(span_px: ArrayLike) -> np.ndarray:
    """The power of two that brings a span within ``FULL_RESOLUTION_PX``; never 2, for which layers have no overview."""
    power = np.ceil(np.log2(np.maximum(np.divide(span_px, FULL_RESOLUTION_PX), 1))).astype(int)
    return 2 ** (power + (power == 1))


class Terrain:
    """Any Mars DEM. A prediction's slope, roughness and confidence are found beside it.

    Args:
        elevation: The raster of heights in metres.
        confidence: A confidence raster on the same grid, if it is not beside the elevation.
        pixel_size_m: The ground size of a pixel, for a raster with no CRS that MarsDEM did not write.
    """

    def __init__(
        self, elevation: str | os.PathLike[str], confidence: str | None = None, pixel_size_m: float | None = None
    ) -> None:
        self.path = os.fspath(elevation)
        self.dem = raster = Dem(self.path)
        #: How MarsDEM made it; None for any other DEM.
        self.provenance = raster.provenance
        self.size, self.transform = (raster.box.width, raster.box.height), raster.transform
        self.has_transform = raster.has_transform
        self._inverse = gdal.InvGeoTransform(self.transform)
        self.centre = self.to_map(np.divide(self.size, 2))
        #: Empty where the raster is not tied to the planet.
        self.wkt = raster.wkt
        self.crs = raster.crs or MarsCrs(self._stand_in_wkt(pixel_size_m))
        #: The files of the other layers.
        self.companions = find_companions(self.path, self.provenance, ("slope", "roughness", "confidence"))
        if confidence:
            self.companions["confidence"] = confidence
        self._layers: dict[str, Raster] = {"elevation": raster}

    @property
    def is_relative(self) -> bool:
        """Whether the heights have no datum."""
        return self.provenance is not None and self.provenance.is_relative

    def _stand_in_wkt(self, pixel_size_m: float | None) -> str:
        """A raster with no CRS is laid on the equator at its stated scale, so it is measured like any other."""
        if pixel_size_m:
            metres = pixel_size_m / float(np.hypot(self.transform[1], self.transform[4]))
        elif self.provenance and self.provenance.metres_per_unit:
            metres = self.provenance.metres_per_unit
        else:
            raise MarsDEMError(f"{self.path} has no CRS, so its scale is unknown: assign one, or pass --pixel-size.")
        x, y = self.centre * metres
        return wkt_of(f"+proj=eqc {MARS_SPHERE} +to_meter={metres} +x_0={x} +y_0={y}")

    def layer(self, name: str) -> Raster | None:
        """The elevation or one of its companions, opened when first needed."""
        if name in self.companions and name not in self._layers:
            raster = Raster(self.companions[name])
            if (raster.box, raster.transform) != (self._layers["elevation"].box, self.transform):
                raise MarsDEMError(
                    f"{raster.file_name} is not on the grid of {self.path}: use layers of one prediction."
                )
            self._layers[name] = raster
        return self._layers.get(name)

    def to_map(self, pixels: np.ndarray) -> np.ndarray:
        """Map coordinates (..., 2) of columns and rows (..., 2)."""
        return np.stack(apply_transform(self.transform, pixels[..., 0], pixels[..., 1]), -1)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Columns and rows (..., 2) of map coordinates (..., 2)."""
        return np.stack(apply_transform(self._inverse, points[..., 0], points[..., 1]), -1)

    def holds(self, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Which positions lie on the raster."""
        return (columns >= 0) & (columns <= self.size[0]) & (rows >= 0) & (rows <= self.size[1])

    def position_m(self, pixels: np.ndarray) -> np.ndarray:
        """Planet-centred coordinates (..., 3)."""
        return self.crs.position_m(*np.moveaxis(self.to_map(pixels), -1, 0))

    def metres_per_pixel(self, pixels: np.ndarray) -> np.ndarray:
        """Matrices (..., 2, 2) that turn a step in columns and rows into metres east and north."""
        return self.crs.jacobian(*np.moveaxis(self.to_map(pixels), -1, 0)) @ np.reshape(self.transform, (2, 3))[:, 1:]

    def whole(self) -> Window:
        """The whole raster, reduced to a bounded size."""
        return Window(self, np.array([0, 0, *self.size]), int(reduction(max(self.size))))

    def windows(self, boxes: np.ndarray, step: int = 1) -> Iterator[tuple[np.ndarray, Window]]:
        """Group boxes (left, top, right, bottom) so that neighbours share one read; those off the raster drop out."""
        indices = np.flatnonzero(((boxes[:, 2:] >= 0) & (boxes[:, :2] <= self.size)).all(1))
        if not indices.size:
            return
        boxes = np.clip(boxes[indices], 0, self.size * 2)
        steps = np.maximum(reduction((boxes[:, 2:] - boxes[:, :2]).max(1)), step)
        cells = ((boxes[:, :2] + boxes[:, 2:]) / (2 * GROUP_PX * steps[:, None])).astype(int)
        keys = (steps << 40) + (cells[:, 1] << 20) + cells[:, 0]
        order = np.argsort(keys, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            box = np.concatenate([boxes[group, :2].min(0), boxes[group, 2:].max(0)])
            yield indices[group], Window(self, box, int(steps[group[0]]))

    def sample(self, names: Sequence[str], pixels: np.ndarray, step: int = 1) -> np.ndarray:
        """The named layers at scattered positions (n, 2), one row a layer."""
        values = np.full((len(names), len(pixels)), np.nan)
        for indices, window in self.windows(np.hstack([pixels, pixels]), step):
            values[:, indices] = [window.sample(name, *pixels[indices].T) for name in names]
        return values

    def outline(self) -> np.ndarray:
        """Columns and rows of a closed ring around the raster."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * self.size
        return np.vstack([*np.linspace(corners[:-1], corners[1:], 16, endpoint=False, axis=1), corners[:1]])

    def valid_area_km2(self) -> float:
        """The true area that has heights."""
        window = self.whole()
        rows, columns = np.nonzero(np.isfinite(window["elevation"]))
        if not rows.size:
            return 0.0
        some = (np.stack([columns, rows], 1)[:: rows.size // 2000 + 1] + 0.5) * window.step
        return float(
            np.nanmean(np.abs(np.linalg.det(self.metres_per_pixel(some)))) * window.step.prod() * rows.size / 1e6
        )
