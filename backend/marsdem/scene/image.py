"""The image to predict from: its scale on the ground, its collar, and the mistakes that can be told from its header."""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.crs import apply_transform
from marsdem.geo.mars import CTX_PIXEL_M
from marsdem.rasters.raster import Raster

PIXEL_RANGE_M = (0.1, 60.0)
#: Finer images are reduced to about ``CTX_PIXEL_M``.
FINEST_KEPT_M = 3.2
PLANETARY_DRIVERS = ("ISIS2", "ISIS3", "PDS", "PDS4", "VICAR")
THUMBNAIL_PX = 1024


class Image(Raster):
    """A raster known to be a usable image, on the grid that its layers will have."""

    def __init__(self, path: str | os.PathLike[str], pixel_size_m: float | None = None) -> None:
        super().__init__(path)
        self.stem = Path(re.sub(r"\.gz$", "", self.label, flags=re.IGNORECASE)).stem
        self.notes: list[str] = []
        self._check_kind()
        self.metres_per_unit = None if self.crs else self._unit_length_m(pixel_size_m)
        if self.crs and pixel_size_m:
            self.notes.append("The pixel size comes from the image's CRS, not from --pixel-size.")
        size_m = float(self.spacing_m.max())
        if not np.isfinite(size_m):
            raise MarsDEMError(f"{self.label} lies off the planet in its own CRS: assign its real CRS.")
        if not PIXEL_RANGE_M[0] <= round(size_m, 3) <= PIXEL_RANGE_M[1]:
            raise MarsDEMError(
                f"{self.label} has pixels of {size_m:.3g} m, and {PIXEL_RANGE_M[0]:g} to {PIXEL_RANGE_M[1]:g} m are "
                "supported: use a CTX or HiRISE image, or correct its CRS or --pixel-size."
            )
        if size_m < FINEST_KEPT_M:
            self.reduce(0.85 * CTX_PIXEL_M / size_m)
            self.notes.append(
                f"Pixels of {size_m:.2g} m are averaged: the layers have {size_m * self.reduction:.2g} m pixels."
            )

    def _check_kind(self) -> None:
        if self.crs is None and self.dataset.GetDriver().ShortName in PLANETARY_DRIVERS:
            raise MarsDEMError(
                f"{self.label} is not map-projected: calibrate and project it first, "
                "in ISIS with mroctx2isis, spiceinit, ctxcal, ctxevenodd and cam2map."
            )
        band = self.dataset.GetRasterBand(1)
        words = set(re.split(r"[^a-z]+", self.stem.lower()))
        is_named_dem = bool(words & {"dem", "dtm", "dteec", "dteed", "megt"}) and not words & {"ortho", "drg", "image"}
        has_height_unit = band.GetUnitType().lower() in ("m", "meter", "meters", "metre", "metres")
        if self.dataset.GetMetadataItem("MARSDEM_LAYER"):
            raise MarsDEMError(f"{self.label} is a layer that MarsDEM made: select the image itself.")
        if band.DataType != gdal.GDT_Byte and (has_height_unit or is_named_dem):
            raise MarsDEMError(
                f"{self.label} is a DEM, going by its name or units: select an image, or rename it if it is one."
            )
        if words & {"hillshade", "hillshaded", "shadedrelief"}:
            raise MarsDEMError(
                f"{self.label} is a hillshade, going by its name: select an image, or rename it if it is one."
            )

    def _unit_length_m(self, pixel_size_m: float | None) -> float:
        units = float(np.hypot(self.transform[2], self.transform[5]))
        if pixel_size_m is None and self.has_transform:
            if not PIXEL_RANGE_M[0] <= units <= PIXEL_RANGE_M[1]:
                raise MarsDEMError(
                    f"{self.label} has no CRS, and pixels of {units:.3g} units: assign a CRS or give --pixel-size."
                )
            if units != 1:  # Editors write 1 where they know nothing.
                self.notes.append(
                    f"The image has no CRS: its pixels are taken as {units:g} m, as its georeferencing states."
                )
                return 1.0
        how = "as given" if pixel_size_m else "as for CTX (--pixel-size changes this)"
        self.notes.append(f"The image has no CRS: its pixels are taken as {pixel_size_m or CTX_PIXEL_M:g} m, {how}.")
        return (pixel_size_m or CTX_PIXEL_M) / units

    def jacobian(self, column: ArrayLike, row: ArrayLike) -> np.ndarray:
        """Matrices (..., 2, 2) from a step in (column, row) to metres (east, north). With no CRS, north is up."""
        _, xc, xr, _, yc, yr = self.transform
        if self.crs:
            return self.crs.jacobian(*apply_transform(self.transform, column, row)) @ np.array([[xc, xr], [yc, yr]])
        sides = np.diag([np.hypot(xc, yc), -np.hypot(xr, yr)]) * self.metres_per_unit
        return np.broadcast_to(sides, (*np.broadcast(column, row).shape, 2, 2))

    @property
    def spacing_m(self) -> np.ndarray:
        """The distance between pixels in a row, and between rows, at the centre."""
        matrix = self.jacobian(*self.box.centre)
        across = np.hypot(*matrix[:, 0])
        return np.array([across, abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]) / across])

    def area(self, bounds: tuple[float, float, float, float] | None) -> Box:
        """The pixels within bounds given in the image's CRS."""
        if bounds is None:
            return self.box
        x, y = np.array(bounds[::2])[[0, 1, 1, 0]], np.array(bounds[1::2])[[0, 0, 1, 1]]
        if not self.has_transform and y.min() >= 0:  # Rows, where QGIS would give negative heights.
            y = -y
        if self.crs and self.crs.x_period:
            middle = apply_transform(self.transform, *self.box.centre)[0]
            x = x - np.round((x.mean() - middle) / self.crs.x_period) * self.crs.x_period
        area = Box.around(*self.pixels_of(x, y)) & self.box
        if not area.area:
            raise MarsDEMError(f"The area asked for is off {self.label}: give bounds on it, in its own CRS.")
        return area

    @cached_property
    def _collar(self) -> np.ndarray:
        """On a thumbnail, the black regions that run along the raster's edge."""
        import cv2

        shape = min(self._file_box.height, THUMBNAIL_PX), min(self._file_box.width, THUMBNAIL_PX)
        is_black = _is_black(self._stored(self._file_box, shape)[0])
        count, regions = cv2.connectedComponents(is_black.astype(np.uint8))
        edges = regions[0], regions[-1], regions[:, 0], regions[:, -1]
        is_collar = np.any([np.bincount(edge, minlength=count) > max(3, len(edge) / 10) for edge in edges], 0)
        is_collar[0] = False
        # A collar's thin tips vanish from a thumbnail.
        return cv2.dilate(is_collar[regions].astype(np.uint8), np.ones((25, 25), np.uint8)) > 0

    def _blank_margins(self, values: np.ndarray, box: Box) -> None:
        if (is_black := _is_black(values)).any():
            spans = (box.top, box.bottom), (box.left, box.right)
            rows, columns = (
                (np.linspace(*span, count, endpoint=False) * (small / large)).astype(int)
                for span, count, small, large in zip(spans, values.shape, self._collar.shape, self._file_box.shape)
            )
            values[is_black & self._collar[rows][:, columns]] = np.nan


def _is_black(values: np.ndarray) -> np.ndarray:
    return (values == 0) | (values == -32768)
