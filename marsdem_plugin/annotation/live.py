"""Measurements that follow a feature as it is drawn and edited.

They are default values that QGIS applies on update, so they belong to the same undo step as the edit.
"""

from __future__ import annotations

from qgis.core import (
    QgsExpressionContext,
    QgsExpressionFunction,
    QgsFeature,
    QgsMessageLog,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from marsdem.errors import MarsDEMError

from ..project.roles import kind_of
from ..project.terrains import elevation_layers
from ..text import tr
from .forms import FUNCTION
from .layers import table_of
from .measuring import elevation_of, loses_ground, measure_geometries, measure_size
from .origins import Origin, Values, dem_name, values_of
from .tables import SHARE_FIELD


class MeasureFunction(QgsExpressionFunction):
    """The expression function behind the default values. Where it gives NULL, a feature keeps its values."""

    def __init__(self) -> None:
        super().__init__(FUNCTION, 0, "MarsDEM", tr("The measurements of an annotation feature, as a map."))
        # QGIS calls once for each field, so the answers for the last geometry are kept, by their origin.
        self._last_geometry: tuple[str, bytes] | None = None
        self._answers: dict[Origin | None, Values] = {}

    def usesGeometry(self, _node: object) -> bool:
        return True

    def func(self, _values: object, context: QgsExpressionContext, _parent: object, _node: object) -> Values | None:
        layer = QgsProject.instance().mapLayer(context.variable("layer_id") or "") if context else None
        if layer is None or not kind_of(layer):
            return None
        try:
            return self._values_after_edit(layer, context.feature())
        except (MarsDEMError, OSError) as error:
            QgsMessageLog.logMessage(str(error), "MarsDEM")
            return None

    def _values_after_edit(self, layer: QgsVectorLayer, feature: QgsFeature) -> Values | None:
        """On the layer's DEM; but a feature which that does not cover stays with the DEM that it was measured on."""
        old = values_of(feature)
        elevation = elevation_of(layer)
        new = None if elevation is None else self._measure(layer, elevation, feature)
        if new is not None and not loses_ground(table_of(layer), old, new):
            return new
        own_elevation = _layer_of_origin(Origin.of_feature(old))
        if own_elevation is not None:
            return self._measure(layer, own_elevation, feature)
        is_reshaped = layer.editBuffer() is not None and layer.editBuffer().isFeatureGeometryChanged(feature.id())
        if new is None and (is_reshaped or not old.get(SHARE_FIELD)):
            return {**old, **self._measure(layer, None, feature)}
        return new if is_reshaped else None

    def _measure(self, layer: QgsVectorLayer, elevation: QgsRasterLayer | None, feature: QgsFeature) -> Values:
        """With no DEM, only its size."""
        geometry = layer.id(), bytes(feature.geometry().asWkb())
        if geometry != self._last_geometry:
            self._last_geometry = geometry
            self._answers = {}
        origin = None if elevation is None else Origin.of_elevation(elevation)
        if origin not in self._answers:
            if elevation is None:
                self._answers[origin] = measure_size(layer, feature.geometry())
            else:
                self._answers[origin] = measure_geometries(layer, elevation, [feature.geometry()])[0]
        return self._answers[origin]


def _layer_of_origin(origin: Origin) -> QgsRasterLayer | None:
    """The project's layer of that DEM, unless another run has since replaced the file."""
    for layer in elevation_layers():
        if dem_name(layer) == origin.dem and origin.run in (None, Origin.of_elevation(layer).run):
            return layer
    return None
