"""A piece of a reference DEM as a smooth surface over longitude and latitude."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.geo.affine import apply_transform, step_matrix
from marsdem.geo.box import Box
from marsdem.geo.cells import cell_means
from marsdem.geo.crs import MarsCrs
from marsdem.geo.spline import Spline
from marsdem.options import GLOBAL_REFERENCES
from marsdem.rasters.dem import Dem
from marsdem.reference.remote import FileChangedError, RemoteDem

#: A cell's pull on the spline falls by 0.43 a cell, so this margin makes the cut invisible.
MARGIN_CELLS = 14
#: Finer references are averaged to this: below it the image knows more.
FINEST_CELL_M = 55.0
#: These two bound the memory.
MAX_SIDE_CELLS = 1500
MAX_CELLS = 25_000_000
#: Points that span more of a cylindrical map's width than this lie around a pole.
WIDEST_SHARE_OF_PLANET = 0.6
#: Where a point that is off the reference's map is put: outside every patch.
OFF_MAP_CELL = -2.0
FILL_SMOOTHING_STEPS = 12


class ReferencePatch:
    """The reference under some points, which also fix how far it is read.

    Args:
        name: ``mola``, ``hrsc`` or a file.
        lon: Planetocentric degrees east, of any shape.
        lat: Degrees north, of the same shape.
        download: Whether rows of a global DEM that are not in the cache may be fetched.

    Attributes:
        dem: The whole reference.
        cell_m: The longer side of its cells here.
        known_cells: Which of this patch's cells hold data.
    """

    def __init__(self, name: str, lon: np.ndarray, lat: np.ndarray, download: bool = True) -> None:
        self._may_download = download
        try:
            heights_m = self._load(name, lon, lat)
        except FileChangedError:
            heights_m = self._load(name, lon, lat)
        self.known_cells = np.isfinite(heights_m)
        if not self.known_cells.any():
            raise self.no_heights_error()
        self._spline = Spline(_fill_voids(heights_m))

    def cells(self, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        """Columns and rows (2, ...) in this patch. They vary smoothly, so they may be interpolated."""
        column, row = self._file_cells(lon, lat)
        return np.nan_to_num(np.stack([column - self._box.left, row - self._box.top]), nan=OFF_MAP_CELL)

    def heights_m(self, cells: np.ndarray) -> np.ndarray:
        """The surface at ``cells``, carried across voids."""
        return self._spline.at(cells[0], cells[1])

    def is_known(self, cells: np.ndarray) -> np.ndarray:
        """Where the surface rests on data."""
        height, width = self.known_cells.shape
        columns = np.clip(cells[0], 0, width - 1).astype(int)
        rows = np.clip(cells[1], 0, height - 1).astype(int)
        return self.known_cells[rows, columns]

    def known_heights_m(self, cells: np.ndarray) -> np.ndarray:
        """The surface at ``cells``, NaN where it rests on no data."""
        return np.where(self.is_known(cells), self.heights_m(cells), np.nan)

    def no_heights_error(self) -> MarsDEMError:
        return MarsDEMError(
            f"The reference {self.dem.file_name} has no heights in this area: choose one that covers it."
        )

    def _load(self, name: str, lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
        self.dem = dem = RemoteDem(name, self._may_download) if name in GLOBAL_REFERENCES else Dem(name)
        if dem.crs is None:
            raise MarsDEMError(f"The reference {dem.file_name} has no CRS: assign its Mars CRS.")
        self._crs = dem.crs
        x, y = dem.crs.xy(lon, lat, near=apply_transform(dem.transform, *dem.box.centre))
        placed = np.flatnonzero(np.isfinite(x + y))
        if not placed.size:
            raise self.no_heights_error()
        middle = placed[len(placed) // 2]
        #: Points are kept on this one's side of the map's edge.
        self._middle = float(x.flat[middle]), float(y.flat[middle])
        steps_m = dem.crs.jacobian(*self._middle) @ step_matrix(dem.transform)
        self.cell_m = float(np.linalg.norm(steps_m, axis=0).max())
        if isinstance(dem, Dem):
            shorter_side = min(Box.around(*self._file_cells(lon, lat)).shape)
            dem.reduce(max(FINEST_CELL_M / self.cell_m, shorter_side / MAX_SIDE_CELLS))
            self.cell_m *= dem.reduction
        self._box, heights_m = self._read(Box.around(*self._file_cells(lon, lat)))
        return heights_m

    def _file_cells(self, lon: np.ndarray, lat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return apply_transform(gdal.InvGeoTransform(self.dem.transform), *self._crs.xy(lon, lat, self._middle))

    def _read(self, footprint: Box) -> tuple[Box, np.ndarray]:
        """The cells around a footprint, which may cross the edge of a map of the whole planet."""
        cell_width = abs(self.dem.transform[1])
        period = self._crs.x_period
        planet_cells = round(period / cell_width) if period and cell_width else 0
        wanted = footprint.grown(MARGIN_CELLS)
        parts = {shift: wanted & self.dem.box.moved(shift, 0) for shift in (0, -planet_cells, planet_cells)}
        parts = {shift: part for shift, part in parts.items() if part.area}
        if not parts:
            raise self.no_heights_error()
        # Where the file ends with the image, the spline's own free end continues it better than any fill.
        box = footprint.grown(-1)
        for part in parts.values():
            box |= part
        if box.area > MAX_CELLS or 0 < WIDEST_SHARE_OF_PLANET * planet_cells < footprint.width:
            raise MarsDEMError(
                f"The area spans too much of {self.dem.file_name}, as at a pole: give a reference in the image's CRS."
            )
        heights_m = np.full(box.shape, np.nan, np.float32)
        for shift, part in parts.items():
            heights_m[part.within(box)] = self.dem.read(part.moved(-shift, 0))
        return box, heights_m


def reference_at(reference: str, crs: MarsCrs, x: ArrayLike, y: ArrayLike, download: bool = True) -> np.ndarray:
    """Heights in metres of ``mola``, ``hrsc`` or a file at map coordinates; NaN where it has none."""
    lon, lat = crs.lonlat(x, y)
    patch = ReferencePatch(reference, lon, lat, download)
    return patch.known_heights_m(patch.cells(lon, lat))


def _fill_voids(heights: np.ndarray) -> np.ndarray:
    """Carry the surface smoothly across NaNs, from coarse to fine."""
    is_void = np.isnan(heights)
    if not is_void.any():
        return heights
    coarse = _fill_voids(cell_means(heights, 2)).repeat(2, 0).repeat(2, 1)
    filled = np.where(is_void, coarse[: heights.shape[0], : heights.shape[1]], heights)
    for _ in range(FILL_SMOOTHING_STEPS):
        padded = np.pad(filled, 1, "edge")
        neighbours = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
        np.copyto(filled, (neighbours + filled) / 5, where=is_void)
    return filled
