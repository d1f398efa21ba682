"""Any raster that GDAL opens, read as one float band with NaN for nodata. Needs only numpy and GDAL."""

from __future__ import annotations

import os
import threading
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.cells import cell_means
from marsdem.geo.crs import MarsCrs, apply_transform
from marsdem.rasters.gdal_calls import reading
from marsdem.rasters.locations import gdal_name

MAX_SIDE_PX = 500_000
MAX_PIXELS = 20_000_000_000
#: Reductions are chosen from these, so that large ones can be read in two steps.
REDUCTIONS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128, 192, 256, 512, 1024)
NO_TRANSFORM = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)  # Where QGIS draws a raster that has none.


class Raster:
    """A raster that many threads may read. After ``reduce``, its grid is a coarser one aligned with the file's."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = gdal_name(path)
        self.label = Path(self.name).name
        self._local = threading.local()
        with reading(self.label):
            if not gdal.IdentifyDriverEx(self.name, gdal.OF_RASTER) and gdal.IdentifyDriverEx(
                self.name, gdal.OF_VECTOR
            ):
                raise MarsDEMError(f"{self.label} is a vector layer: choose a raster.")
            dataset = self.dataset
            transform = dataset.GetGeoTransform(can_return_null=True)
            crs = dataset.GetSpatialRef()
        width, height = dataset.RasterXSize, dataset.RasterYSize
        if max(width, height) > MAX_SIDE_PX or width * height > MAX_PIXELS:
            raise MarsDEMError(
                f"{self.label} is {width:,} x {height:,} pixels, and the limit is {MAX_SIDE_PX:,} a side and "
                f"{MAX_PIXELS:,} in all: cut it into tiles."
            )
        if not dataset.RasterCount:
            raise MarsDEMError(f"{self.label} has no bands: name one of its subdatasets.")
        self.has_transform = transform not in (None, (0, 1, 0, 0, 0, 1))
        self.transform: tuple[float, ...] = transform if self.has_transform else NO_TRANSFORM
        if not np.isfinite(self.transform).all() or gdal.InvGeoTransform(self.transform) is None:
            raise MarsDEMError(f"{self.label} has pixels of no size: georeference it again.")
        is_placed = self.has_transform and crs is not None and not crs.IsLocal()
        self.wkt: str = crs.ExportToWkt(["FORMAT=WKT2_2018"]) if is_placed else ""
        self.crs = MarsCrs(self.wkt, self.label) if is_placed else None
        self.box = self._file_box = Box(0, 0, width, height)
        self.reduction = 1
        band = dataset.GetRasterBand(1)
        is_colour = dataset.RasterCount >= 3 and band.GetColorInterpretation() == gdal.GCI_RedBand
        self._bands = [1, 2, 3] if is_colour else [1]
        self._palette = None
        if (table := band.GetColorTable()) is not None:
            colours = np.array([table.GetColorEntry(entry) for entry in range(table.GetCount())], np.float32)
            self._palette = np.where(colours[:, 3] > 0, colours[:, :3].mean(1), np.nan).astype(np.float32)
        self._scale, self._offset = band.GetScale() or 1.0, band.GetOffset() or 0.0
        self.has_mask = band.GetMaskFlags() != gdal.GMF_ALL_VALID

    @property
    def dataset(self) -> gdal.Dataset:
        """This thread's own handle."""
        if not hasattr(self._local, "dataset"):
            self._local.dataset = gdal.OpenEx(self.name, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR)
        return self._local.dataset

    def close(self) -> None:
        """Let go of every thread's handle. Reading opens new ones."""
        self._local = threading.local()

    def reduce(self, at_least: float) -> None:
        """Read means of at least this many pixels a side from now on."""
        wanted = next((factor for factor in REDUCTIONS if factor >= at_least), REDUCTIONS[-1])
        self.reduction = factor = max(f for f in REDUCTIONS if f <= min(wanted, *self._file_box.shape))
        self.box = Box(0, 0, self._file_box.width // factor, self._file_box.height // factor)
        self.transform = tuple(value * (factor if index % 3 else 1) for index, value in enumerate(self.transform))

    def pixels_of(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The columns and rows of map coordinates."""
        return apply_transform(gdal.InvGeoTransform(self.transform), x, y)

    def identity(self) -> list[object]:
        """Changes when the file does."""
        stats = [gdal.VSIStatL(name) for name in self.dataset.GetFileList() or () if not name.endswith(".aux.xml")]
        return [self.name, self.transform, self.wkt, *((stat.size, stat.mtime) for stat in stats if stat)]

    def read(self, box: Box) -> np.ndarray:
        """Float32 values, NaN where there are none or the box leaves the raster."""
        inside, factor = box & self.box, self.reduction
        if inside == box and factor == 1:
            return self._read_file(box, box.shape)
        values = np.full(box.shape, np.nan, np.float32)
        if factor == 1 and inside.area:
            values[inside.within(box)] = self._read_file(inside, inside.shape)
        elif inside.area:
            # Sixteen samples or more give a good mean, and let GDAL use overviews.
            samples = next(count for count in (4, 5, 6, factor) if factor % count == 0)
            for strip in inside.split(inside.width, 64):
                fine = self._read_file(strip.finer(factor), strip.finer(samples).shape)
                values[strip.within(box)] = cell_means(fine, samples)
        return values

    def _stored(self, box: Box, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray | None]:
        """Grey values before scaling, and the file's own mask."""
        window = box.left, box.top, box.width, box.height
        size = {"buf_xsize": shape[1], "buf_ysize": shape[0]}
        with reading(self.label):
            bands = [self.dataset.GetRasterBand(number) for number in self._bands]
            arrays = [band.ReadAsArray(*window, **size) for band in bands]
            masks = [band.GetMaskBand().ReadAsArray(*window, **size) for band in bands] if self.has_mask else []
        if self._palette is not None:
            values = self._palette.take(arrays[0], mode="clip")
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                values = (
                    arrays[0].astype(np.float32, copy=False) if len(arrays) == 1 else np.mean(arrays, 0, np.float32)
                )
        if arrays[0].dtype.kind == "f":  # ISIS's special values outlive their mask when a cube is converted.
            values[np.abs(values) > 1e30] = np.nan
        return values, (np.all([mask == 0 for mask in masks], 0) if masks else None)

    def _blank_margins(self, values: np.ndarray, box: Box) -> None:
        """Set to NaN what is missing although the file does not say so."""

    def _read_file(self, box: Box, shape: tuple[int, int]) -> np.ndarray:
        values, missing = self._stored(box, shape)
        if missing is not None:
            values[missing] = np.nan
        self._blank_margins(values, box)
        return values if (self._scale, self._offset) == (1, 0) else values * self._scale + self._offset
