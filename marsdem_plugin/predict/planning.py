"""What a click will predict, and what it will cost."""

from __future__ import annotations

from dataclasses import dataclass, replace

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFileUtils,
    QgsMapLayer,
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas

from marsdem.errors import MarsDEMError
from marsdem.options import Options
from marsdem.prediction.cost import Estimate

from ..text import duration, tr
from . import preferences
from .sources import Source, bounds_of, source_of

#: With the area on automatic, a layer that would take longer than this is predicted only where it is in view.
QUICK_S = 30


@dataclass(frozen=True)
class Plan:
    """``area`` says in words what ``options.bounds`` holds."""

    source: Source
    options: Options
    area: str
    estimate: Estimate

    def describe(self) -> str:
        """The area and its cost."""
        return tr("Predicts {}: {:,.1f} Mpx, about {} on the CPU and up to {} of disk.").format(
            self.area,
            self.estimate.pixels / 1e6,
            duration(self.estimate.seconds),
            QgsFileUtils.representFileSize(self.estimate.disk_bytes),
        )


def _in_crs(box: QgsRectangle, source: QgsCoordinateReferenceSystem, image: QgsMapLayer) -> QgsRectangle:
    """Where QGIS finds no transform, as between Mars and Earth, it draws coordinates as they are; so does this."""
    if source == image.crs():
        return box
    transform = QgsCoordinateTransform(source, image.crs(), QgsProject.instance())
    try:
        return transform.transformBoundingBox(box) if transform.isValid() else box
    except QgsCsException as error:
        raise MarsDEMError(
            tr("The area has no place in the CRS of {}: zoom to the layer.").format(image.name())
        ) from error


def _selection(image: QgsMapLayer) -> QgsRectangle:
    boxes = [
        _in_crs(layer.boundingBoxOfSelected(), layer.crs(), image)
        for layer in QgsProject.instance().mapLayers().values()
        if isinstance(layer, QgsVectorLayer)
        and layer.geometryType() == Qgis.GeometryType.Polygon
        and layer.selectedFeatureCount()
    ]
    if not boxes:
        raise MarsDEMError(tr("No polygon is selected: select one, or choose another area in the MarsDEM panel."))
    for box in boxes[1:]:
        boxes[0].combineExtentWith(box)
    return boxes[0]


def plan(image: QgsMapLayer | None, canvas: QgsMapCanvas) -> Plan:
    """Apply the remembered choices to a layer."""
    source, options, area = source_of(image), preferences.load(image), preferences.area()
    if area == "layer" or (area == "auto" and not source.is_service):
        whole = Plan(source, options, tr("the whole layer"), source.estimate(options))
        if area == "layer" or whole.estimate.seconds <= QUICK_S:
            return whole
    if area == "selection":
        box, words = _selection(image), tr("the box around the selected polygons")
    else:
        view = canvas.mapSettings()
        box, words = _in_crs(view.visibleExtent(), view.destinationCrs(), image), tr("the current view")
    options = replace(options, bounds=bounds_of(box))
    return Plan(source, options, words, source.estimate(options))
