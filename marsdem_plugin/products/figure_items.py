"""What stands around a figure's map: labels, a legend, a north arrow, and a scale bar that is right on Mars.

Frames are in millimetres on the page. ``to_ground`` (2, 2) turns a step on the map into metres east and north.
"""

from __future__ import annotations

import numpy as np
from qgis.core import (
    Qgis,
    QgsLayerTreeLayer,
    QgsLayoutItem,
    QgsLayoutItemLabel,
    QgsLayoutItemLegend,
    QgsLayoutItemMap,
    QgsLayoutItemPicture,
    QgsLayoutItemScaleBar,
    QgsLegendRenderer,
    QgsLegendStyle,
    QgsMapLayerLegendUtils,
    QgsPrintLayout,
    QgsTextFormat,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QRectF, QSizeF

from marsdem.analysis.products.contours import round_step

from ..project import roles, styles
from ..project.results import RUN_SEPARATOR
from ..text import tr

RAMP_MM = QSizeF(6, 35)
#: One scale bar serves a map whose scale differs between directions by up to this factor.
MOST_STRETCH = 1.01
#: A segment of the scale bar is about this share of the map's width.
SEGMENT_SHARE = 0.05
SHORTEST_SEGMENT_IN_KM_M = 500


def is_stretched(to_ground: np.ndarray) -> bool:
    """Whether a circle on the ground is visibly an ellipse on the map."""
    return bool(np.linalg.cond(to_ground) > MOST_STRETCH)


def place(layout: QgsPrintLayout, item: QgsLayoutItem, name: str, frame: QRectF) -> None:
    """Put an item on the page."""
    item.setId(name)
    layout.addLayoutItem(item)
    item.attemptSetSceneRect(frame)


def add_label(layout: QgsPrintLayout, name: str, words: str, frame: QRectF, size_pt: float) -> None:
    """Add plain text."""
    item = QgsLayoutItemLabel(layout)
    item.setText(words.replace("[%", "[\u2060%"))  # A file's name must not run as an expression.
    item.setTextFormat(_text_format(size_pt))
    place(layout, item, name, frame)


def add_legend(layout: QgsPrintLayout, map_item: QgsLayoutItemMap, frame: QRectF) -> None:
    """List the map's layers that have features, and MarsDEM's coloured rasters."""
    legend = QgsLayoutItemLegend(layout)
    legend.setLinkedMap(map_item)
    legend.setAutoUpdateModel(False)
    root = legend.model().rootGroup()
    root.clear()
    for layer in map_item.layers():
        if isinstance(layer, QgsVectorLayer):
            if next(layer.getFeatures(), None) is not None:
                root.addLayer(layer)
        elif roles.role_of(layer) in (*styles.LOOKS, roles.SLOPE_CLASSES):
            _tidy_raster_entry(legend, root.addLayer(layer))
    for part in (QgsLegendStyle.Style.Subgroup, QgsLegendStyle.Style.SymbolLabel):
        legend.rstyle(part).setTextFormat(_text_format(10))
    place(layout, legend, "legend", frame)


def add_scale_bar(layout: QgsPrintLayout, map_item: QgsLayoutItemMap, to_ground: np.ndarray, frame: QRectF) -> None:
    """The bar is set in map units, since QGIS would measure with the project's ellipsoid, which may be Earth's."""
    metres_per_unit = float(np.linalg.norm(to_ground[:, 0]))
    segment_m = round_step(map_item.extent().width() * metres_per_unit * SEGMENT_SHARE)
    unit, unit_m = ("km", 1000) if segment_m >= SHORTEST_SEGMENT_IN_KM_M else ("m", 1)
    bar = QgsLayoutItemScaleBar(layout)
    bar.setLinkedMap(map_item)
    bar.setUnits(Qgis.DistanceUnit.Unknown)
    bar.setMapUnitsPerScaleBarUnit(unit_m / metres_per_unit)
    bar.setUnitsPerSegment(segment_m / metres_per_unit)
    bar.setNumberOfSegments(2)
    bar.setNumberOfSegmentsLeft(0)
    bar.setUnitLabel(tr("{} (left to right)").format(unit) if is_stretched(to_ground) else unit)
    bar.setTextFormat(_text_format(9))
    bar.setHeight(2)
    bar.setLabelBarSpace(1)
    place(layout, bar, "scale", frame)
    bar.resizeToMinimumWidth()


def add_north_arrow(layout: QgsPrintLayout, to_ground: np.ndarray, frame: QRectF) -> None:
    """Add an arrow to true north."""
    north = np.linalg.solve(to_ground, [0, 1])
    arrow = QgsLayoutItemPicture(layout)
    arrow.setPicturePath(":/images/north_arrows/layout_default_north_arrow.svg")
    arrow.setPictureRotation(float(np.degrees(np.arctan2(*north))))
    place(layout, arrow, "north", frame)


def _text_format(size_pt: float) -> QgsTextFormat:
    text = QgsTextFormat()
    text.setSize(size_pt)
    return text


def _tidy_raster_entry(legend: QgsLayoutItemLegend, node: QgsLayerTreeLayer) -> None:
    """Drop the run's name and the "Band 1" row, and give a colour ramp some height."""
    node.setCustomProperty("legend/title-label", node.name().split(RUN_SEPARATOR)[0])
    QgsLegendRenderer.setNodeLegendStyle(node, QgsLegendStyle.Style.Subgroup)
    rows = len(legend.model().layerLegendNodes(node))
    QgsMapLayerLegendUtils.setLegendNodeOrder(node, list(range(1, rows)))
    if roles.role_of(node.layer()) != roles.SLOPE_CLASSES:
        QgsMapLayerLegendUtils.setLegendNodeSymbolSize(node, 1, RAMP_MM)
    legend.model().refreshLayerLegend(node)
