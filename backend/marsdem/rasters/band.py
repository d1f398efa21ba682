"""How a raster stores its values: grey, RGB or a palette, with a mask, a scale and an offset."""

from __future__ import annotations

import numpy as np
from osgeo import gdal

from marsdem.geo.box import Box

#: ISIS's special values, near -3.4e38, outlive their mask when a cube is converted.
LARGEST_REAL_VALUE = 1e30


class GreyBand:
    """Reads a dataset as one band.

    Attributes:
        data_type: GDAL's code for the stored type.
        unit: As declared, in lower case; often empty.
        scale: With ``offset``, turns stored values into real ones.
        is_picture: Whether it is RGB or has a palette.
    """

    def __init__(self, dataset: gdal.Dataset) -> None:
        band = dataset.GetRasterBand(1)
        is_rgb = dataset.RasterCount >= 3 and band.GetColorInterpretation() == gdal.GCI_RedBand
        self._numbers = [1, 2, 3] if is_rgb else [1]
        self._palette = _greys(band.GetColorTable())
        self.is_picture = is_rgb or self._palette is not None
        self.data_type: int = band.DataType
        self.unit: str = band.GetUnitType().strip().lower()
        self.scale: float = band.GetScale() or 1.0
        self.offset: float = band.GetOffset() or 0.0
        self._nodata = band.GetNoDataValue()
        self._mask_flags = band.GetMaskFlags()
        # For an ISIS label over a GeoTIFF, GDAL gives a mask of no pixels. The nodata value then has to serve.
        self._has_mask = self._mask_flags != gdal.GMF_ALL_VALID and band.GetMaskBand().XSize == band.XSize

    @property
    def declares_nodata(self) -> bool:
        return self._mask_flags != gdal.GMF_ALL_VALID

    @property
    def is_float(self) -> bool:
        return self.data_type in (gdal.GDT_Float32, gdal.GDT_Float64)

    def identity(self) -> list[object]:
        """All that a side file can change about the values."""
        palette = None if self._palette is None else self._palette.tolist()
        return [self._numbers, palette, self.unit, self.scale, self.offset, self._nodata, self._mask_flags]

    def read(self, dataset: gdal.Dataset, box: Box, shape: tuple[int, int]) -> np.ndarray:
        """Float32 grey values before scaling, NaN where the file says that there are none."""

        def pixels(band: gdal.Band) -> np.ndarray:
            return band.ReadAsArray(box.left, box.top, box.width, box.height, buf_xsize=shape[1], buf_ysize=shape[0])

        bands = [dataset.GetRasterBand(number) for number in self._numbers]
        values = self._grey([pixels(band) for band in bands])
        if self.is_float:
            values[np.abs(values) > LARGEST_REAL_VALUE] = np.nan
        if self._has_mask:
            values[np.all([pixels(band.GetMaskBand()) == 0 for band in bands], 0)] = np.nan
        elif self._nodata is not None:
            values[values == self._nodata] = np.nan
        return values

    def unscale(self, stored: np.ndarray) -> np.ndarray:
        """Real values from stored ones."""
        if self.scale == 1 and self.offset == 0:
            return stored
        return stored * self.scale + self.offset

    def _grey(self, channels: list[np.ndarray]) -> np.ndarray:
        if self._palette is not None:
            return self._palette.take(channels[0], mode="clip")
        with np.errstate(over="ignore", invalid="ignore"):
            if len(channels) == 1:
                return channels[0].astype(np.float32, copy=False)
            return np.asarray(np.mean(channels, 0, np.float32))


def _greys(table: gdal.ColorTable | None) -> np.ndarray | None:
    """The brightness of each entry of a palette, NaN where it is transparent."""
    if table is None:
        return None
    colours = np.array([table.GetColorEntry(entry) for entry in range(table.GetCount())], np.float32)
    return np.where(colours[:, 3] > 0, colours[:, :3].mean(1), np.nan).astype(np.float32)
