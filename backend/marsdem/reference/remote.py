"""The global DEMs, fetched a few rows at a time by range request and kept in a cache of bounded size."""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
from osgeo import gdal

from marsdem.errors import MarsDEMError, cause_of
from marsdem.files import cache_folder, is_offline, publishing
from marsdem.geo.box import Box
from marsdem.geo.crs import MarsCrs
from marsdem.rasters.gdal_calls import configured

HOST = "https://planetarymaps.usgs.gov/mosaic/"
URLS = {
    "mola": HOST + "Mars_MGS_MOLA_DEM_mosaic_global_463m.tif",
    "hrsc": HOST + "Mars/HRSC_MOLA_Blend/Mars_HRSC_MOLA_BlendDEM_Global_200mp_v2.tif",
}
CHUNK_ROWS = 16
CACHE_LIMIT_MB = 1000
ATTEMPTS = 3
#: No further attempt starts after this long, so a dead network is reported within seconds.
HEADER_PATIENCE_S, ROWS_PATIENCE_S = 4.0, 20.0
HTTP_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_HTTP_CONNECTTIMEOUT": "4",
    "GDAL_HTTP_LOW_SPEED_TIME": "5",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "2000",
    "GDAL_HTTP_TIMEOUT": "300",
}
Result = TypeVar("Result")


class UnreachableError(MarsDEMError):
    """A global DEM is neither in the cache nor to be had."""


class RemoteDem:
    """Reads like a ``Raster``. The files are stored in one-row strips, so whole rows are the unit of download."""

    def __init__(self, name: str) -> None:
        self.name, self.label = name, name.upper()
        self._url = os.environ.get(f"MARSDEM_{self.label}_URL") or URLS[name]
        self._prefix = f"{name}-{hashlib.sha256(self._url.encode()).hexdigest()[:12]}"
        self._dataset: gdal.Dataset | None = None
        path = cache_folder("references") / f"{self._prefix}.json"
        if not path.exists():
            with publishing(path) as draft:
                draft.write_text(json.dumps(self._fetch(_header, HEADER_PATIENCE_S)))
        header = json.loads(path.read_text())
        self.transform, self.box = tuple(header["transform"]), Box(0, 0, *header["size"])
        self.crs: MarsCrs | None = MarsCrs(header["wkt"], self.label)
        self._nodata, self._scale, self._offset = header["values"]

    def identity(self) -> list[object]:
        return [self._url]

    def _fetch(self, take: Callable[[gdal.Dataset], Result], patience_s: float) -> Result:
        cause, start = "MARSDEM_OFFLINE is set", time.monotonic()
        for attempt in range(0 if is_offline() else ATTEMPTS):
            time.sleep(0.2 * attempt)
            gdal.PushErrorHandler("CPLQuietErrorHandler")
            try:
                with configured({key: os.environ.get(key, value) for key, value in HTTP_OPTIONS.items()}):
                    self._dataset = self._dataset or gdal.OpenEx(
                        f"/vsicurl/{self._url}", gdal.OF_VERBOSE_ERROR, ["GTiff"]
                    )
                    return take(self._dataset)
            except RuntimeError as error:
                cause, self._dataset = cause_of(error), None
                gdal.VSICurlClearCache()  # It remembers failures too.
            finally:
                gdal.PopErrorHandler()
            if time.monotonic() - start > patience_s:
                break
        raise UnreachableError(
            f"{self.label} could not be fetched ({cause}): check the network, or give a local DEM as the reference."
        )

    def _rows(self, chunk: Box) -> np.ndarray:
        path = cache_folder("references") / f"{self._prefix}-{chunk.top}.npy"
        with suppress(OSError, ValueError, EOFError):  # Absent, or evicted by another run just now.
            rows = np.load(path)
            os.utime(path)
            return rows
        # GDAL fails on a strip that arrives short, so only whole rows reach the cache.
        rows = self._fetch(
            lambda dataset: dataset.GetRasterBand(1).ReadAsArray(0, chunk.top, chunk.width, chunk.height),
            ROWS_PATIENCE_S,
        )
        with publishing(path) as draft:
            np.save(draft, rows)
        _trim(path.parent)
        return rows

    def read(self, box: Box) -> np.ndarray:
        """Heights in metres, NaN where there are none."""
        heights, inside = np.full(box.shape, np.nan, np.float32), box & self.box
        for index in range(inside.top // CHUNK_ROWS, -(-inside.bottom // CHUNK_ROWS)) if inside.area else ():
            chunk = Box(0, index * CHUNK_ROWS, self.box.width, (index + 1) * CHUNK_ROWS) & self.box
            stored = self._rows(chunk)[(chunk & box).within(chunk)]
            heights[(chunk & box).within(box)] = np.where(
                stored == self._nodata, np.nan, stored * self._scale + self._offset
            )
        return heights


def _header(dataset: gdal.Dataset) -> dict[str, object]:
    band, crs = dataset.GetRasterBand(1), dataset.GetSpatialRef()
    if crs is None:
        raise RuntimeError("the reply has no CRS")
    return {
        "transform": dataset.GetGeoTransform(),
        "size": [dataset.RasterXSize, dataset.RasterYSize],
        "wkt": crs.ExportToWkt(["FORMAT=WKT2_2018"]),
        "values": [band.GetNoDataValue(), band.GetScale() or 1.0, band.GetOffset() or 0.0],
    }


def _trim(folder: Path) -> None:
    """Drop the rows used longest ago."""
    room = float(os.environ.get("MARSDEM_CACHE_MB") or CACHE_LIMIT_MB) * 1e6
    with suppress(OSError):  # Another run is trimming too.
        files = [(path.stat(), path) for path in folder.glob("[!.]*.npy")]
        for stat, path in sorted(files, key=lambda pair: -pair[0].st_mtime):
            room -= stat.st_size
            if room < 0:
                path.unlink()
