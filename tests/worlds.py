"""Simulated ground, placed on Mars and written in any CRS by GDAL's own warper."""

import functools
from dataclasses import dataclass

import numpy as np
from osgeo import gdal, gdal_array, osr

from marsdem.geo.cells import cell_means

gdal.UseExceptions()
RADIUS_M = 3396190
DEGREE_M = RADIUS_M * np.pi / 180
SUN = {"sun_azimuth": 290, "incidence": 55}
CELL_PX = 64


def crs(text):
    result = osr.SpatialReference()
    result.SetFromUserInput(text)
    result.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return result


def local_crs(lon=30, lat=10):
    return f"+proj=stere +lon_0={lon} +lat_0={lat} +R={RADIUS_M}"


def write(path, values, transform=None, srs=None, nodata=None, driver="GTiff", options=(), tags=None):
    values = np.ascontiguousarray(values)
    source = gdal.GetDriverByName("MEM").CreateCopy("", gdal_array.OpenArray(values))
    if transform:
        source.SetGeoTransform(transform)
    if srs:
        source.SetSpatialRef(crs(srs))
    if nodata is not None:
        source.GetRasterBand(1).SetNoDataValue(nodata)
    source.SetMetadata(tags or {})
    gdal.GetDriverByName(driver).CreateCopy(str(path), source, strict=0, options=list(options))
    return path


def read(path):
    return gdal.Open(str(path)).ReadAsArray()


def centred(shape, pixel_m=6.0):
    return (-shape[1] * pixel_m / 2, pixel_m, 0, shape[0] * pixel_m / 2, 0, -pixel_m)


@dataclass(frozen=True)
class World:
    image: np.ndarray
    heights: np.ndarray

    def write_image(self, path, lon=30, lat=10, values=None, **details):
        values = self.image if values is None else values
        return write(path, values, centred(self.image.shape), local_crs(lon, lat), **details)

    def write_reference(self, path, lon=30, lat=10):
        coarse = cell_means(self.heights, CELL_PX)
        return write(path, coarse, centred(coarse.shape, 6.0 * CELL_PX), local_crs(lon, lat))


@functools.cache
def world(size_px=384, azimuth_deg=SUN["sun_azimuth"]):
    """Cratered hills with the same statistics everywhere, and an image of them in 8 bits with no zeros."""
    # The simulator loads OpenCV, which the tests that run inside QGIS must not.
    from marsdem_training.simulator import camera, landforms
    from marsdem_training.simulator.canvas import Canvas
    from marsdem_training.simulator.craters import add_craters

    canvas = Canvas(np.random.default_rng(5), size_px)
    canvas.patchiness = 0.01
    canvas.height += 4 * canvas.noise(250, 6, 2.3)
    for add in landforms.texture, add_craters:
        add(canvas, 0.05)
    radiance = camera.illuminate(canvas, azimuth_deg, SUN["incidence"])[0]
    image = camera.blur(radiance, 1.0) * 120 + canvas.random.normal(0, 0.5, radiance.shape)
    return World(np.clip(image, 1, 255).round().astype(np.uint8), canvas.height * 6 - 3000)


def warp(source, path, srs, **details):
    gdal.Warp(str(path), str(source), dstSRS=srs, resampleAlg="cubic", errorThreshold=0, **details)
    return path


def on_grid_of(path, like):
    """A layer resampled to another raster's grid."""
    model = gdal.Open(str(like))
    target = gdal.GetDriverByName("MEM").Create("", model.RasterXSize, model.RasterYSize, 1, gdal.GDT_Float32)
    target.SetGeoTransform(model.GetGeoTransform())
    target.SetSpatialRef(model.GetSpatialRef())
    target.GetRasterBand(1).SetNoDataValue(np.nan)
    target.GetRasterBand(1).Fill(np.nan)
    gdal.Warp(target, str(path), resampleAlg="bilinear", errorThreshold=0)
    return target.ReadAsArray()


def bounds_of(path, left, top, right, bottom):
    x0, dx, _, y0, _, dy = gdal.Open(str(path)).GetGeoTransform()
    return x0 + left * dx, y0 + bottom * dy, x0 + right * dx, y0 + top * dy


def planet_heights(lon, lat):
    """A made-up planet that differs by hundreds of metres within a few kilometres."""
    return 2000 * np.sin(np.radians(lon)) + 1500 * np.sin(np.radians(lat * 90)) + 500 * np.sin(np.radians(lon * 60))


def write_planet(path, latitudes, srs="IAU_2015:49910", west=-180, lift_m=0):
    """Laid out as MOLA is, 46,080 x 23,040 Int16 in one-row strips, and sparse but near these latitudes."""
    unit = 1 if crs(srs).IsGeographic() else DEGREE_M
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(path), 46080, 23040, 1, gdal.GDT_Int16, ["BLOCKYSIZE=1", "SPARSE_OK=TRUE"]
    )
    dataset.SetGeoTransform((west * unit, unit / 128, 0, 90 * unit, 0, -unit / 128))
    dataset.SetSpatialRef(crs(srs))
    band = dataset.GetRasterBand(1)
    band.SetNoDataValue(-32768)
    for latitude in latitudes:
        top = round((90 - latitude) * 128) - 48
        lat = 90 - (np.arange(top, top + 96)[:, None] + 0.5) / 128
        band.WriteArray(planet_heights(west + (np.arange(46080) + 0.5) / 128, lat).round() + lift_m, 0, top)
    return path
