"""Render the embedded sample again: ``python scripts/make_sample.py``."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from osgeo import gdal, osr

import marsdem.sample
from marsdem.geo.cells import cell_means
from marsdem.geo.mars import CTX_PIXEL_M
from marsdem_training.simulator import camera, landforms
from marsdem_training.simulator.albedo import add_albedo
from marsdem_training.simulator.canvas import Canvas
from marsdem_training.simulator.craters import add_crater, add_craters

SIZE_PX = 1050
#: The reference's cells are about as large as MOLA's.
CELL_PX = 75
LEVEL_M = -2500.0
AZIMUTH_DEG = 285.0
INCIDENCE_DEG = 56.0
RUGGEDNESS = 0.04
LEVEL_GROUND_GREY = 130
#: Column, row and radius in pixels, and freshness.
CRATERS = ((300, 330, 95, 0.8), (720, 260, 55, 1.0), (610, 740, 70, 0.5))


def write(path: Path, values: np.ndarray, pixel_m: float, tags: dict[str, str]) -> None:
    kind = gdal.GDT_Byte if values.dtype == np.uint8 else gdal.GDT_Float32
    dataset = gdal.GetDriverByName("GTiff").Create(
        str(path), *values.shape, 1, kind, ["COMPRESS=DEFLATE", "PREDICTOR=2"]
    )
    crs = osr.SpatialReference()
    crs.SetFromUserInput("IAU_2015:49910")
    dataset.SetSpatialRef(crs)
    dataset.SetGeoTransform((1_200_000, pixel_m, 0, 120_000, 0, -pixel_m))
    dataset.SetMetadata({"DESCRIPTION": "Simulated terrain, not a real place on Mars", **tags})
    dataset.GetRasterBand(1).WriteArray(values)


def main() -> None:
    canvas = Canvas(np.random.default_rng(11), SIZE_PX)
    canvas.patchiness = 0.025
    for add in landforms.plains, landforms.mesas, landforms.channels, landforms.texture, add_craters:
        add(canvas, RUGGEDNESS)
    for crater in CRATERS:
        add_crater(canvas, *crater, infill_tone=-0.03)
    add_albedo(canvas)
    image = camera.photograph(canvas, camera.illuminate(canvas, AZIMUTH_DEG, INCIDENCE_DEG)[0])
    image_path, reference_path = (Path(marsdem.sample.__file__).with_name(name) for name in marsdem.sample.FILES)
    sun = {"SUN_AZIMUTH": f"{AZIMUTH_DEG:g}", "INCIDENCE": f"{INCIDENCE_DEG:g}"}
    write(image_path, np.clip(image * LEVEL_GROUND_GREY, 1, 255).astype(np.uint8), CTX_PIXEL_M, sun)
    write(reference_path, cell_means(canvas.height * CTX_PIXEL_M, CELL_PX) + LEVEL_M, CTX_PIXEL_M * CELL_PX, {})


if __name__ == "__main__":
    main()
