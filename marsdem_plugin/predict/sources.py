"""A QGIS layer as a file that the backend can open."""

from __future__ import annotations

import math
import tempfile
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransformContext,
    QgsFeedback,
    QgsMapLayer,
    QgsRasterBlockFeedback,
    QgsRasterFileWriter,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt

from marsdem.errors import MarsDEMError
from marsdem.files import publishing
from marsdem.geo.crs import MarsCrs, wkt_of
from marsdem.geo.mars import CTX_PIXEL_M, MARS_SPHERE
from marsdem.options import Options
from marsdem.prediction.cost import Estimate, estimate
from marsdem.rasters.gdal_calls import reading

from ..child.process import check_cancelled
from ..project.layer_files import gdal_path, wkt
from ..text import file_stem, tr

Bounds = tuple[float, float, float, float]
MOST_SERVICE_PIXELS = 100_000_000
#: Tile protocols often can name only Earth's CRSs. These Mars CRSs give the same coordinates to the same angles.
MARS_TWINS = {
    "EPSG:3857": f"+proj=merc +k={6_378_137 / 3_396_190!r} {MARS_SPHERE}",
    "EPSG:4326": f"+proj=longlat {MARS_SPHERE}",
    "OGC:CRS84": f"+proj=longlat {MARS_SPHERE}",
}


def bounds_of(box: QgsRectangle) -> Bounds:
    """A rectangle in the order of ``--bounds``."""
    return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()


class Source:
    """A raster file. It copies what it needs from the layer, so any thread may use it."""

    is_service = False

    def __init__(self, layer: QgsRasterLayer) -> None:
        self.uri = layer.source() if self.is_service else gdal_path(layer)
        self.stem = file_stem(layer.name() if self.is_service else Path(self.uri).stem)
        self.layer_id, self.crs = layer.id(), layer.crs()
        self.notes: list[str] = []
        # Setting the layer's CRS is how a QGIS user corrects a wrong or missing one.
        self.wkt = wkt(layer.crs()) if layer.crs() != layer.dataProvider().crs() else ""

    def _write_header(self, path: str, bounds: Bounds | None) -> None:
        with reading(self.uri):
            gdal.Translate(path, self.uri, format="VRT", outputSRS=self.wkt)

    def estimate(self, options: Options) -> Estimate:
        """What the run will cost. Raises for an image whose header shows that it cannot be used."""
        if not self.wkt:
            return estimate(self.uri, options)
        with tempfile.TemporaryDirectory() as folder:
            header = str(Path(folder, f"{self.stem}.vrt"))
            self._write_header(header, options.bounds)
            return estimate(header, options)

    def fetch(self, folder: Path, bounds: Bounds | None, feedback: QgsFeedback) -> str:
        """The image's file, written in ``folder`` if the layer's own will not do."""
        if not self.wkt:
            return self.uri
        self._write_header(str(folder / f"{self.stem}.vrt"), bounds)
        return str(folder / f"{self.stem}.vrt")


class Service(Source):
    """A layer that only QGIS can read, such as XYZ tiles or WMS. Its pixels are saved at about CTX's scale."""

    is_service = True

    def __init__(self, layer: QgsRasterLayer) -> None:
        super().__init__(layer)
        self._provider, self._extent = layer.providerType(), layer.extent()
        self._resolutions = layer.dataProvider().nativeResolutions()
        twin = MARS_TWINS.get(layer.crs().authid())
        self.wkt = wkt_of(twin) if twin else wkt(layer.crs())
        if not self.wkt:
            raise MarsDEMError(tr("{} has no CRS: set the layer's CRS to its real Mars CRS.").format(layer.name()))
        if twin:
            note = tr("The service says {}, an Earth CRS: its longitudes and latitudes are taken as those of Mars.")
            self.notes.append(note.format(layer.crs().authid()))
        self._ground = MarsCrs(self.wkt, layer.name())

    def _grid(self, bounds: Bounds | None) -> tuple[QgsRectangle, int, int]:
        """An extent and its columns and rows, on a lattice fixed to the service."""
        area = self._extent.intersect(QgsRectangle(*bounds)) if bounds else self._extent
        if area.isEmpty():
            raise MarsDEMError(tr("The area is off {}: move the view onto it.").format(self.stem))
        metres = np.linalg.norm(self._ground.jacobian(area.center().x(), area.center().y()), axis=0).max()
        wanted = CTX_PIXEL_M / metres
        side = min(self._resolutions or [float(f"{wanted:.2g}")], key=lambda size: abs(math.log(size / wanted)))
        origin = np.array([self._extent.xMinimum(), self._extent.yMaximum()])
        steps = (np.reshape(bounds_of(area), (2, 2)) - origin) / side
        low, high = np.floor(steps[0] + 1e-6), np.ceil(steps[1] - 1e-6)
        if not (high - low).prod() <= MOST_SERVICE_PIXELS:
            message = tr(
                "This area of {} is over the limit of {:,} pixels for a service: zoom in, or give a smaller extent."
            )
            raise MarsDEMError(message.format(self.stem, MOST_SERVICE_PIXELS))
        width, height = np.maximum(high - low, 1).astype(int).tolist()
        return QgsRectangle(*(origin + low * side), *(origin + high * side)), width, height

    def _write_header(self, path: str, bounds: Bounds | None) -> None:
        box, width, height = self._grid(bounds)
        header = gdal.GetDriverByName("VRT").Create(path, width, height)
        header.SetGeoTransform([box.xMinimum(), box.width() / width, 0, box.yMaximum(), 0, -box.height() / height])
        header.SetProjection(self.wkt)
        header.FlushCache()

    def fetch(self, folder: Path, bounds: Bounds | None, feedback: QgsFeedback) -> str:
        box, width, height = self._grid(bounds)
        layer, pipe, watcher = (
            QgsRasterLayer(self.uri, self.stem, self._provider),
            QgsRasterPipe(),
            QgsRasterBlockFeedback(),
        )
        feedback.canceled.connect(watcher.cancel, Qt.ConnectionType.DirectConnection)
        with publishing(folder / f"{self.stem}.tif") as draft:
            crs, context = QgsCoordinateReferenceSystem.fromWkt(self.wkt), QgsCoordinateTransformContext()
            is_open = layer.isValid() and pipe.set(layer.dataProvider().clone())
            result = is_open and QgsRasterFileWriter(str(draft)).writeRaster(
                pipe, width, height, box, crs, context, watcher
            )
            check_cancelled(feedback)
            if not is_open or result != Qgis.RasterFileWriterResult.Success:
                raise MarsDEMError(tr("{} could not be saved: check the service and the free disk.").format(self.stem))
        return str(folder / f"{self.stem}.tif")


def source_of(layer: QgsMapLayer | None) -> Source:
    """The image behind a layer, or the reason why there is none."""
    if layer is None:
        raise MarsDEMError(tr("No layer is selected: select a CTX image, or choose Raster > MarsDEM > Load sample."))
    if not isinstance(layer, QgsRasterLayer):
        raise MarsDEMError(tr("{} is not a raster layer: select a CTX image in the Layers panel.").format(layer.name()))
    if not layer.isValid():
        raise MarsDEMError(tr("{} cannot be read: repair its data source.").format(layer.name()))
    return Source(layer) if layer.providerType() == "gdal" else Service(layer)
