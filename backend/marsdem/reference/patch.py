"""A piece of a reference DEM as a smooth surface over longitude and latitude. Needs only numpy and GDAL."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.cells import cell_means
from marsdem.geo.crs import apply_transform
from marsdem.geo.spline import Spline
from marsdem.rasters.raster import Raster
from marsdem.reference.remote import URLS, RemoteDem

#: A cell's pull on the spline falls by 0.43 a cell, so this margin makes the cut invisible.
MARGIN_CELLS = 14
#: Finer references are averaged to this: below it the image knows more.
FINEST_CELL_M = 55.0
MAX_SIDE_CELLS = 1500
MAX_CELLS = 25_000_000
HEIGHT_RANGE_M = (-30_000, 30_000)


def fill_voids(heights: np.ndarray) -> np.ndarray:
    """Carry the surface smoothly across NaNs, from coarse to fine."""
    void = np.isnan(heights)
    if not void.any():
        return heights
    coarse = fill_voids(cell_means(heights, 2)).repeat(2, 0).repeat(2, 1)
    filled = np.where(void, coarse[: heights.shape[0], : heights.shape[1]], heights)
    for _ in range(12):
        p = np.pad(filled, 1, "edge")
        np.copyto(filled, (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] + filled) / 5, where=void)
    return filled


class ReferencePatch:
    """The reference under some points, which also fix how far it is read."""

    def __init__(self, name: str, lon: np.ndarray, lat: np.ndarray) -> None:
        dem = RemoteDem(name) if name in URLS else Raster(name)
        if dem.crs is None:
            raise MarsDEMError(f"The reference {dem.label} has no CRS: assign its Mars CRS.")
        self.dem, self._ground = dem, dem.crs
        self._off_message = f"The reference {dem.label} has no heights in this area: choose one that covers it."
        x, y = dem.crs.xy(lon, lat, near_x=float(apply_transform(dem.transform, *dem.box.centre)[0]))
        placed = np.flatnonzero(np.isfinite(x + y))
        if not placed.size:
            raise MarsDEMError(self._off_message)
        middle = placed[len(placed) // 2]
        self._near_x = float(x.flat[middle])
        steps = dem.crs.jacobian(self._near_x, y.flat[middle]) @ np.reshape(dem.transform, (2, 3))[:, 1:]
        self.cell_m = float(np.linalg.norm(steps, axis=0).max())
        if isinstance(dem, Raster):
            dem.reduce(
                max(FINEST_CELL_M / self.cell_m, min(Box.around(*self._file_cells(lon, lat)).shape) / MAX_SIDE_CELLS)
            )
            self.cell_m *= dem.reduction
        self._box, heights = self._read(Box.around(*self._file_cells(lon, lat)))
        known = heights[np.isfinite(heights)]
        if not known.size:
            raise MarsDEMError(self._off_message)
        if not HEIGHT_RANGE_M[0] < np.median(known) < HEIGHT_RANGE_M[1]:
            raise MarsDEMError(
                f"The reference {dem.label} holds radii or other values, not heights in metres: convert it first."
            )
        heights[np.abs(heights) > HEIGHT_RANGE_M[1]] = np.nan  # A nodata value that the file does not declare.
        self._is_known = np.isfinite(heights)
        self._spline = Spline(fill_voids(heights))

    def _file_cells(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return apply_transform(gdal.InvGeoTransform(self.dem.transform), *self._ground.xy(lon, lat, self._near_x))

    def _read(self, footprint: Box) -> tuple[Box, np.ndarray]:
        whole, period = self.dem.box, self._ground.x_period
        turn = round(period / abs(self.dem.transform[1])) if period and self.dem.transform[1] else 0
        copies = [0, -turn, turn] if turn else [0]
        box = footprint.grown(MARGIN_CELLS)
        parts = [(shift, part) for shift in copies if (part := box & whole.moved(shift, 0)).area]
        if not parts:
            raise MarsDEMError(self._off_message)
        # Where the file ends with the image, the spline's own free end continues it better than any fill.
        kept = [*(part for _, part in parts), footprint.grown(-1)]
        box = Box(
            min(b.left for b in kept), min(b.top for b in kept), max(b.right for b in kept), max(b.bottom for b in kept)
        )
        if box.area > MAX_CELLS or (turn and footprint.width > 0.6 * turn):
            raise MarsDEMError(
                f"The area spans too much of {self.dem.label}, as at a pole: give a reference in the image's CRS."
            )
        heights = np.full(box.shape, np.nan, np.float32)
        for shift, part in parts:
            heights[part.within(box)] = self.dem.read(part.moved(-shift, 0))
        return box, heights

    def cells(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Columns and rows (2, ...) in this patch. They vary smoothly, so they may be interpolated."""
        column, row = self._file_cells(lon, lat)
        return np.nan_to_num(np.stack([column - self._box.left, row - self._box.top]), nan=-2.0)

    def heights_m(self, cells: np.ndarray) -> np.ndarray:
        """The surface, carried across voids."""
        return self._spline.at(cells[0], cells[1])

    def is_known(self, cells: np.ndarray) -> np.ndarray:
        """Where the surface rests on data."""
        rows, columns = self._is_known.shape
        return self._is_known[np.clip(cells[1], 0, rows - 1).astype(int), np.clip(cells[0], 0, columns - 1).astype(int)]
