"""Measurements that follow a feature as it is drawn and edited.

They are default values that QGIS applies on update, so they belong to the same undo step as the edit.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsExpressionContext,
    QgsExpressionFunction,
    QgsGeometry,
    QgsMessageLog,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from marsdem.analysis.measurements import FIELDS, as_rows, measure
from marsdem.errors import MarsDEMError

from ..project.features import shapes_of
from ..project.terrains import terrain_of
from ..text import tr

#: Custom properties of an annotation layer: a key of ``FIELDS``, and the ID of the elevation layer it is measured on.
KIND, ELEVATION = "marsdem/kind", "marsdem/elevation"
SOURCE_FIELD = "measured_on"
FUNCTION = "marsdem_measure"


def default_expression(field: str) -> str:
    """Where the plugin or the elevation is absent, ``eval`` gives NULL and the field keeps its value."""
    return f"map_get(coalesce(eval('{FUNCTION}()'), attributes()), '{field}')"


def measured(
    layer: QgsVectorLayer, elevation: QgsRasterLayer, geometries: Sequence[QgsGeometry]
) -> list[dict[str, Any]]:
    """The values of an annotation layer's measured fields, for each geometry."""
    terrain, kind = terrain_of(elevation), layer.customProperty(KIND)
    columns = measure(terrain, shapes_of(terrain, elevation.crs(), geometries, layer.crs()), kind == "crater")
    blank = {**dict.fromkeys(FIELDS[kind]), SOURCE_FIELD: "/".join(Path(terrain.path).parts[-2:])}
    return [{**blank, **dict(zip(columns, row))} for row in as_rows(columns)]


class MeasureFunction(QgsExpressionFunction):
    """The expression function behind the default values. QGIS calls it once a field, so it keeps its last answer."""

    def __init__(self) -> None:
        super().__init__(FUNCTION, 0, "MarsDEM", tr("The measurements of an annotation feature, as a map."))
        self._last: tuple[object, Any] = (None, None)

    def usesGeometry(self, _node: object) -> bool:
        return True

    def func(self, _values: object, context: QgsExpressionContext, _parent: object, _node: object) -> Any:
        project = QgsProject.instance()
        layer = project.mapLayer(context.variable("layer_id") or "") if context else None
        if layer is None or layer.customProperty(KIND) not in FIELDS:
            return None
        if (elevation := project.mapLayer(layer.customProperty(ELEVATION, ""))) is None:
            return None
        geometry = context.feature().geometry()
        key = layer.id(), elevation.source(), bytes(geometry.asWkb())
        if key != self._last[0]:
            try:
                self._last = key, measured(layer, elevation, [geometry])[0]
            except (MarsDEMError, OSError) as error:
                QgsMessageLog.logMessage(str(error), "MarsDEM")
                self._last = key, None
        return self._last[1]


def refresh(layer: QgsVectorLayer, elevation: QgsRasterLayer) -> int:
    """Measure every feature again, as one step that can be undone, and return how many there are."""
    features = list(layer.getFeatures())
    rows = measured(layer, elevation, [feature.geometry() for feature in features])
    layer.setCustomProperty(ELEVATION, elevation.id())
    if features:
        start_editing(layer)
        layer.beginEditCommand(tr("Refresh measurements"))
        for feature, row in zip(features, rows):
            values = {index: value for name, value in row.items() if (index := layer.fields().indexOf(name)) >= 0}
            layer.changeAttributeValues(feature.id(), values, {}, True)
        layer.endEditCommand()
        layer.triggerRepaint()
    return len(features)


def start_editing(layer: QgsVectorLayer) -> None:
    """Put a layer in edit mode."""
    if not layer.isEditable() and not layer.startEditing():
        raise MarsDEMError(tr("{} cannot be edited: check that its file is there and writable.").format(layer.name()))
