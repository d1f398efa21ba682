"""Time the plugin in the real QGIS window: ``python -m benchmarks.plugin IMAGE REFERENCE`` prints seconds as JSON."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from osgeo import gdal, ogr

from scripts.qgis_session import run_in_qgis

CRATERS = 10_000
REPEATS = 3
#: The side of a Murray Lab tile.
TILE_PX = 47_420


def _seconds(action: Callable[[], Any], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 3)


def _write_craters(elevation: str, path: Path) -> None:
    """Diameters from 10 px up, on a production function's power law."""
    raster = gdal.Open(elevation)
    random = np.random.default_rng(0)
    size = np.array([raster.RasterXSize, raster.RasterYSize])
    radii = np.minimum(5 / np.sqrt(1 - random.random(CRATERS)), size.min() / 8)
    with gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset:
        layer = dataset.CreateLayer("craters", raster.GetSpatialRef(), ogr.wkbPolygon)
        transform = raster.GetGeoTransform()
        dataset.StartTransaction()
        for centre, radius in zip(random.random((CRATERS, 2)) * size, radii):
            point = ogr.Geometry(ogr.wkbPoint)
            feature = ogr.Feature(layer.GetLayerDefn())
            point.AddPoint_2D(*gdal.ApplyGeoTransform(transform, *centre))
            feature.SetGeometry(point.Buffer(radius * abs(transform[1]), 16))
            layer.CreateFeature(feature)
        dataset.CommitTransaction()


def _write_tile(elevation: str, folder: Path) -> Path:
    """A full-size tile in the prediction's own format, with real data at every level of detail that is read.

    Writing all of it would take many gigabytes, so only its first 4096 px and its small overviews hold data.
    """
    from marsdem.layers.geotiff import LayerFile
    from marsdem.rasters.provenance import Provenance

    for name in ("elevation", "slope", "roughness", "confidence", "uncertainty"):
        source = gdal.Open(elevation.replace("_elevation.tif", f"_{name}.tif"))
        path = folder / f"tile_{name}.tif"
        provenance = Provenance.from_tags(source.GetMetadata())
        LayerFile.create(path, (TILE_PX, TILE_PX), source.GetGeoTransform(), source.GetProjection(), provenance).close()
        with gdal.OpenEx(str(path), gdal.OF_UPDATE, open_options=["SPARSE_OK=TRUE"]) as tile:
            band = tile.GetRasterBand(1)
            values = source.ReadAsArray()[:4096, :4096]
            for level in (band, *map(band.GetOverview, range(band.GetOverviewCount()))):
                side = min(level.XSize, 4096)
                if level is band or side == level.XSize:
                    level.WriteArray(np.pad(values, (0, side), "symmetric")[:side, :side])
    return folder / "tile_elevation.tif"


def inside_qgis() -> None:
    import processing
    from qgis.core import QgsGeometry, QgsProject, QgsRasterLayer, QgsRectangle, QgsSettings, QgsVectorLayerUtils
    from qgis.PyQt.QtCore import QEventLoop, QTimer
    from qgis.utils import iface, plugins

    from marsdem_plugin.annotation import layers, measuring
    from marsdem_plugin.annotation.sites import Site
    from marsdem_plugin.child import engine
    from marsdem_plugin.predict import preferences
    from marsdem_plugin.project import terrains

    path, reference = json.loads(os.environ["MARSDEM_BENCHMARK"])
    folder = Path.home()
    plugin = plugins["marsdem_plugin"].interface
    project = QgsProject.instance()
    times = {}
    QgsSettings().setValue(preferences.AREA_KEY, "layer")
    image = iface.addRasterLayer(path, "image")
    image.setCustomProperty(preferences.KEY, json.dumps({"reference": reference}))

    def wait(is_done: Callable[[], Any]) -> None:
        loop = QEventLoop()
        timer = QTimer(interval=5, timeout=lambda: is_done() and loop.quit())
        timer.start()
        loop.exec()

    def click() -> None:
        drawn = []
        count = project.count()
        watching = iface.mapCanvas().mapCanvasRefreshed.connect(lambda: drawn.append(project.count() > count))
        plugin.actions["predict"].trigger()
        wait(lambda: not plugin.runner.tasks)
        if project.count() == count:
            sys.exit(iface.messageBar().currentItem().text())
        wait(lambda: any(drawn))
        iface.mapCanvas().mapCanvasRefreshed.disconnect(watching)

    clicks = []
    for _ in range(REPEATS):
        project.removeMapLayers([layer.id() for layer in project.mapLayers().values() if layer is not image])
        settled = time.monotonic() + 0.5
        wait(lambda settled=settled: time.monotonic() > settled and not iface.mapCanvas().isDrawing())  # type: ignore[misc]
        clicks.append(_seconds(click, 1))
    times["click_until_layers_show"] = statistics.median(clicks)
    options = engine.Options(reference=reference, overwrite=True)
    feedback = engine.QgsFeedback()
    times["backend_alone"] = _seconds(lambda: engine.predict(path, folder / "alone", options, feedback))
    outputs = dict.fromkeys(("ELEVATION", "SLOPE", "ROUGHNESS", "CONFIDENCE", "UNCERTAINTY"), "TEMPORARY_OUTPUT")
    times["processing_predict"] = _seconds(
        lambda: processing.run("marsdem:predict", {"INPUT": image, "REFERENCE": reference, **outputs})
    )

    elevation = plugin.dock.map_tab.elevation().source()
    craters = folder / "craters.gpkg"
    _write_craters(elevation, craters)
    both = {"INPUT": str(craters), "OUTPUT": str(folder / "measured.gpkg")}
    times["measure_10000_craters"] = _seconds(
        lambda: processing.run("marsdem:measure", {**both, "ELEVATION": elevation, "CRATERS": True})
    )
    words = ["measure", elevation, str(craters), "--craters", "--overwrite", "-o", str(folder / "command.gpkg")]
    times["measure_10000_craters_command"] = _seconds(lambda: engine.call(words, feedback))
    times["zonal_statistics_10000_craters"] = _seconds(
        lambda: processing.run("native:zonalstatisticsfb", {**both, "INPUT_RASTER": elevation})
    )

    tile = project.addMapLayer(QgsRasterLayer(str(_write_tile(elevation, folder)), "tile"))
    box = tile.extent()
    pixel = tile.rasterUnitsPerPixelX()
    for name, kind, side_px in (
        ("crater", "crater", 200),
        ("unit", "polygon", 2000),
        ("whole_tile_unit", "polygon", TILE_PX - 20),
    ):
        layer = layers.layer_to_draw_in(kind, Site.of_elevation(tile), None)
        layer.setCustomProperty(measuring.ELEVATION, tile.id())
        offsets = iter(range(REPEATS))

        def draw(layer: Any = layer, side: float = side_px * pixel, offsets: Any = offsets) -> None:
            terrains.forget_terrains()  # Nothing is left in GDAL's cache from the time before.
            left = box.xMinimum() + (10 + next(offsets)) * pixel
            top = box.yMaximum() - 10 * pixel
            outline = QgsGeometry.fromRect(QgsRectangle(left, top - side, left + side, top))
            feature = QgsVectorLayerUtils.createFeature(layer, outline, {}, layer.createExpressionContext())
            if not feature["valid_share"]:
                sys.exit("The drawn feature was not measured.")

        times[f"draw_{name}_on_full_tile"] = _seconds(draw)
    (folder / "times.json").write_text(json.dumps(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", type=Path, help="a georeferenced scene")
    parser.add_argument("reference", type=Path, help="its coarse DEM")
    arguments = parser.parse_args()
    paths = json.dumps([str(arguments.image.resolve()), str(arguments.reference.resolve())])
    with tempfile.TemporaryDirectory() as folder:
        status, log = run_in_qgis(Path(__file__), Path(folder), {"MARSDEM_BENCHMARK": paths})
        if status:
            sys.exit(log)
        print(Path(folder, "times.json").read_text())


if __name__ == "__main__":
    main()
