"""One layer as a tiled, compressed GeoTIFF that is written in blocks, from any thread."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from osgeo import gdal, osr

from marsdem.files import publish
from marsdem.geo.box import Box
from marsdem.geo.cells import cell_means
from marsdem.layers.product import LAYERS
from marsdem.rasters.gdal_calls import configured

TILE_PX = 256
#: The first overview. One at half size would add a quarter to the time and the disk, for little.
OVERVIEW = 4
OPTIONS = ["TILED=YES", "COMPRESS=ZSTD", "ZSTD_LEVEL=1", "SPARSE_OK=TRUE", "BIGTIFF=IF_SAFER"]
OVERVIEW_OPTIONS = {"GDAL_TIFF_OVR_BLOCKSIZE": str(TILE_PX), "SPARSE_OK_OVERVIEW": "ON", "ZSTD_LEVEL_OVERVIEW": "1"}
SAME_CRS = ["IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES"]
#: Count, sum, sum of squares, minimum and maximum.
Moments = list[float]


def moments(values: np.ndarray) -> Moments:
    """What the statistics need from one block."""
    known = values[~np.isnan(values)] if np.isnan(values.max()) else values.ravel()
    if not known.size:
        return [0, 0, 0, np.inf, -np.inf]
    level = float(known[0])
    offsets = known - level
    total, squares = float(offsets.sum()), float(np.square(offsets, out=offsets).sum())
    count = known.size
    return [
        count,
        total + count * level,
        squares + level * (2 * total + count * level),
        float(known.min()),
        float(known.max()),
    ]


def sidecar(path: Path) -> Path:
    """Where GDAL keeps what a GeoTIFF cannot hold, such as a west-positive CRS."""
    return path.with_name(path.name + ".aux.xml")


def publish_sidecar(finished: Path, final: Path) -> None:
    """Give ``final`` the finished file's sidecar, or none: an earlier file's would override the new CRS."""
    sidecar(final).unlink(missing_ok=True)
    if sidecar(finished).exists():
        publish(sidecar(finished), sidecar(final))


def create(
    path: Path, name: str, box: Box, transform: Sequence[float] | None, wkt: str, tags: Mapping[str, str]
) -> gdal.Dataset:
    """An empty layer, with room for its overviews."""
    # GDAL crashes if it cannot write a new file's header, so the room for that is tried first.
    path.write_bytes(bytes(65_536 + 20 * box.area // TILE_PX**2))
    path.unlink()
    dataset = gdal.GetDriverByName("GTiff").Create(str(path), box.width, box.height, 1, gdal.GDT_Float32, OPTIONS)
    if transform:
        dataset.SetGeoTransform(transform)
    if wkt:
        dataset.SetSpatialRef(osr.SpatialReference(wkt))
    dataset.SetMetadata({**tags, "MARSDEM_LAYER": name})
    band, (unit, description) = dataset.GetRasterBand(1), LAYERS[name]
    band.SetNoDataValue(np.nan)
    band.SetUnitType(unit)
    is_relative = name == "elevation" and tags["MARSDEM_HEIGHTS"] == "relative"
    band.SetDescription("Relative elevation" if is_relative else description)
    if max(box.shape) > TILE_PX and not name.startswith("patch"):
        levels = [OVERVIEW * 2**n for n in range(12) if n == 0 or max(box.shape) > OVERVIEW * 2**n * TILE_PX / 2]
        with configured(OVERVIEW_OPTIONS):
            dataset.BuildOverviews("NONE", levels)
    return dataset


def recorded(path: Path, tag: str) -> str | None:
    """A metadata item of a layer, if there is such a layer."""
    try:
        return gdal.Open(str(path)).GetMetadataItem(tag)
    except RuntimeError:
        return None


class LayerFile:
    """A layer open for its blocks."""

    def __init__(self, path: Path, created: gdal.Dataset | None = None) -> None:
        """Only the handle that created a file knows its compression level, so a resumed one is slower to write."""
        self.path, self._lock = path, threading.Lock()
        self._last_written: tuple[int, int] | None = None
        self._dataset = created or gdal.OpenEx(
            str(path), gdal.OF_UPDATE | gdal.OF_RASTER, ["GTiff"], ["SPARSE_OK=TRUE"]
        )
        band = self._dataset.GetRasterBand(1)
        self._bands = [band, *(band.GetOverview(level) for level in range(band.GetOverviewCount()))]

    def write(self, values: np.ndarray, left: int, top: int) -> None:
        """Compress a block, and its part of the first overview, in the calling thread."""
        levels = [(values, 1), (cell_means(values, OVERVIEW), OVERVIEW)]
        with self._lock:
            for band, (pixels, factor) in zip(self._bands, levels):
                band.WriteArray(pixels, left // factor, top // factor)
                band.FlushCache()
            self._last_written = left, top

    def holds(self, box: Box, expected: Moments) -> bool:
        """Whether a block reads back as it was written."""
        return moments(self._bands[0].ReadAsArray(box.left, box.top, box.width, box.height)) == expected

    def sync(self) -> None:
        """Put everything written so far on the disk, index and all."""
        with self._lock:
            self._dataset.FlushCache()
            if self._last_written:  # Flushing leaves the index in a buffer, which a read empties.
                self._bands[0].ReadRaster(*self._last_written, 1, 1)
        with self.path.open("rb+") as stream:
            os.fsync(stream.fileno())

    def finish(self, blocks: Sequence[Moments], wkt: str) -> None:
        """Add the smaller overviews and the statistics, and close the file."""
        if self._bands[2:]:
            gdal.RegenerateOverviews(self._bands[1], self._bands[2:], "AVERAGE")
        table = np.array(blocks)
        count, total, squares = table[:, :3].sum(0)
        if count:
            mean, band = total / count, self._bands[0]
            band.SetStatistics(table[:, 3].min(), table[:, 4].max(), mean, max(squares / count - mean**2, 0) ** 0.5)
            band.SetMetadataItem("STATISTICS_VALID_PERCENT", f"{100 * count / (band.XSize * band.YSize):.4g}")
        self._dataset.FlushCache()
        self.close()
        # A write that fails while the file closes raises nothing, so the last things written are read back.
        dataset = gdal.Open(str(self.path))
        band = dataset.GetRasterBand(1)
        smallest = band.GetOverview(band.GetOverviewCount() - 1) if band.GetOverviewCount() else band
        if smallest.Checksum() < 0 or (count and band.GetMetadataItem("STATISTICS_MEAN") is None):
            raise RuntimeError("the file was cut short")
        if wkt and not ((stored := dataset.GetSpatialRef()) and stored.IsSame(osr.SpatialReference(wkt), SAME_CRS)):
            dataset.SetSpatialRef(osr.SpatialReference(wkt))  # Open for reading, it goes into the sidecar.

    def close(self) -> None:
        self._bands, self._dataset = [], None
