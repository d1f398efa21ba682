"""Contour lines at a round interval."""

from __future__ import annotations

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr, osr

from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import publishing

LEVELS = 25
FIELD = "elevation_m"


def round_step(at_least: float) -> float:
    """The next of 1, 2, 5, 10, 20 and so on, at any power of ten."""
    power = 10.0 ** math.floor(math.log10(at_least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= at_least * (1 - 1e-9))


def write_contours(terrain: Terrain, path: Path, carry_on: Callable[[float], bool] = lambda _: True) -> float:
    """Write a GeoPackage and return its interval in metres. ``carry_on`` gets the fraction done, and may refuse."""
    window = terrain.whole()
    heights = window["elevation"]
    if not np.isfinite(heights).any():
        raise MarsDEMError(f"{terrain.path} has no heights: choose another elevation layer.")
    interval_m = round_step(max(float(np.ptp(np.nanpercentile(heights, [0.5, 99.5]))) / LEVELS, 0.5))
    raster = gdal.GetDriverByName("MEM").Create("", *window.size.tolist(), 1, gdal.GDT_Float32)
    raster.SetGeoTransform((np.reshape(terrain.transform, (2, 3)) * [1, *window.step]).ravel().tolist())
    raster.WriteArray(heights)
    with publishing(path) as draft:
        dataset = gdal.GetDriverByName("GPKG").Create(str(draft), 0, 0, 0, gdal.GDT_Unknown)
        try:
            crs = osr.SpatialReference(terrain.wkt) if terrain.wkt else None
            layer = dataset.CreateLayer("contours", crs, ogr.wkbLineString)
            layer.CreateField(ogr.FieldDefn(FIELD, ogr.OFTReal))
            dataset.StartTransaction()
            options = [f"LEVEL_INTERVAL={interval_m}", "ELEV_FIELD=0", "NODATA=nan"]
            gdal.ContourGenerateEx(raster.GetRasterBand(1), layer, options, lambda done, *_: int(carry_on(done)))
            dataset.CommitTransaction()
        except RuntimeError as error:
            raise MarsDEMError(f"{path} could not be written ({error}): check the folder and the disk.") from error
        finally:
            layer = dataset = None
    return interval_m
