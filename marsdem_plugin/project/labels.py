"""How features are labelled."""

from __future__ import annotations

from qgis.core import Qgis, QgsPalLayerSettings, QgsTextFormat, QgsVectorLayer, QgsVectorLayerSimpleLabeling
from qgis.PyQt.QtGui import QColor

EDGE_MM = 0.7


def label_features(
    layer: QgsVectorLayer, expression: str, placement: Qgis.LabelPlacement, size_pt: float = 9, shortest_mm: float = 0
) -> None:
    """Label the features that are at least ``shortest_mm`` long, in white with a dark edge that reads on any ground."""
    text = QgsTextFormat()
    text.setSize(size_pt)
    text.setColor(QColor("white"))
    text.buffer().setEnabled(True)
    text.buffer().setSize(EDGE_MM)
    text.buffer().setColor(QColor("#202020"))
    settings = QgsPalLayerSettings()
    settings.setFormat(text)
    settings.fieldName = expression
    settings.isExpression = True
    settings.placement = placement
    settings.thinningSettings().setMinimumFeatureSize(shortest_mm)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))
    layer.setLabelsEnabled(True)
