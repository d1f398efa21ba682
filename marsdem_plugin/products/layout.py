"""A print layout of the current view, with a scale bar that is right on Mars."""

from __future__ import annotations

import itertools

import numpy as np
from osgeo import osr
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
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
    QgsMapSettings,
    QgsPointXY,
    QgsPrintLayout,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
    QgsTextFormat,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QRectF, QSizeF

from marsdem.analysis.products.contours import round_step
from marsdem.analysis.products.methods import caption
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.rasters.companions import run_stem

from ..project import results
from ..text import tr

#: Millimetres on an A4 page on its side.
MAP_FRAME = QRectF(10, 20, 205, 160)
RAMP_MM = QSizeF(6, 35)
#: A map whose scale differs by more than this between directions is redrawn in a local projection.
ANISOTROPY = 1.01


def _true_frame(
    terrain: Terrain, crs: QgsCoordinateReferenceSystem, area: QgsRectangle
) -> tuple[QgsCoordinateReferenceSystem, QgsRectangle, np.ndarray]:
    """The CRS and extent to draw, and the matrix from its steps to metres east and north."""
    centre = area.center()
    to_ground = terrain.crs.jacobian(centre.x(), centre.y())
    if terrain.wkt and np.linalg.cond(to_ground) > ANISOTROPY:
        radius_m, (lon, lat) = terrain.crs.radius_m, terrain.crs.lonlat(centre.x(), centre.y())
        local = QgsCoordinateReferenceSystem.fromProj(f"+proj=stere +lat_0={lat:.4f} +lon_0={lon:.4f} +R={radius_m}")
        is_as_stored = (
            osr.SpatialReference(terrain.wkt).GetSemiMajor() == osr.SpatialReference(crs.toWkt()).GetSemiMajor()
        )
        if is_as_stored:
            there = QgsCoordinateTransform(crs, local, QgsProject.instance())
            back = QgsCoordinateTransform(local, crs, QgsProject.instance())
            # QGIS cannot redraw a raster that lies beyond 180 degrees, as PROJ brings it back on the other side.
            if there.isValid() and area.contains(back.transform(there.transform(QgsPointXY(centre)))):
                return local, there.transformBoundingBox(area), np.eye(2)
    return crs, area, to_ground


def _text(size: float) -> QgsTextFormat:
    text = QgsTextFormat()
    text.setSize(size)
    return text


def _place(layout: QgsPrintLayout, item: QgsLayoutItem, name: str, frame: QRectF) -> None:
    item.setId(name)
    layout.addLayoutItem(item)
    item.attemptSetSceneRect(frame)


def _add_label(layout: QgsPrintLayout, name: str, words: str, size: float, frame: QRectF) -> None:
    item = QgsLayoutItemLabel(layout)
    item.setText(words.replace("[%", "[\u2060%"))  # A file's name must not run as an expression.
    item.setTextFormat(_text(size))
    _place(layout, item, name, frame)


def _tidy_raster_entry(legend: QgsLayoutItemLegend, node: QgsLayerTreeLayer) -> None:
    """Drop the run's name and the "Band 1" row, and give a colour ramp some height."""
    node.setCustomProperty("legend/title-label", node.name().split(results.RUN_SEPARATOR)[0])
    QgsLegendRenderer.setNodeLegendStyle(node, QgsLegendStyle.Style.Subgroup)
    rows = len(legend.model().layerLegendNodes(node))
    QgsMapLayerLegendUtils.setLegendNodeOrder(node, list(range(1, rows)))
    if node.layer().customProperty(results.ROLE) != "classes":
        QgsMapLayerLegendUtils.setLegendNodeSymbolSize(node, 1, RAMP_MM)
    legend.model().refreshLayerLegend(node)


def _add_legend(layout: QgsPrintLayout, view: QgsLayoutItemMap, frame: QRectF) -> None:
    legend = QgsLayoutItemLegend(layout)
    legend.setLinkedMap(view)
    legend.setAutoUpdateModel(False)
    root = legend.model().rootGroup()
    root.clear()
    for layer in view.layers():
        has_features = isinstance(layer, QgsVectorLayer) and next(layer.getFeatures(), None) is not None
        if has_features or layer.customProperty(results.ROLE, "hillshade") != "hillshade":
            node = root.addLayer(layer)
            if not has_features:
                _tidy_raster_entry(legend, node)
    for part in (QgsLegendStyle.Style.Subgroup, QgsLegendStyle.Style.SymbolLabel):
        legend.rstyle(part).setTextFormat(_text(10))
    _place(layout, legend, "legend", frame)


def _add_scale_bar(layout: QgsPrintLayout, view: QgsLayoutItemMap, to_ground: np.ndarray, frame: QRectF) -> None:
    """The bar is set in map units, since QGIS would measure with the project's ellipsoid, which may be Earth's."""
    metres_per_unit = float(np.linalg.norm(to_ground[:, 0]))
    segment_m = round_step(view.extent().width() * metres_per_unit / 20)
    unit_m, unit = (1000, "km") if segment_m >= 500 else (1, "m")
    bar = QgsLayoutItemScaleBar(layout)
    bar.setLinkedMap(view)
    bar.setUnits(Qgis.DistanceUnit.Unknown)
    bar.setMapUnitsPerScaleBarUnit(unit_m / metres_per_unit)
    bar.setUnitsPerSegment(segment_m / metres_per_unit)
    bar.setNumberOfSegments(2)
    bar.setNumberOfSegmentsLeft(0)
    bar.setUnitLabel(unit if np.linalg.cond(to_ground) <= ANISOTROPY else tr("{} (left to right)").format(unit))
    bar.setTextFormat(_text(9))
    bar.setHeight(2)
    bar.setLabelBarSpace(1)
    _place(layout, bar, "scale", frame)
    bar.resizeToMinimumWidth()


def make_layout(elevation: QgsRasterLayer, canvas: QgsMapSettings) -> QgsPrintLayout:
    """Lay out the part of the elevation layer that is in view, with the layers that are visible."""
    project, terrain = QgsProject.instance(), results.terrain_of(elevation)
    area = canvas.outputExtentToLayerExtent(elevation, canvas.visibleExtent()).intersect(elevation.extent())
    if area.isEmpty():
        raise MarsDEMError(
            tr("{} is not in view: zoom to the part that the figure should show.").format(elevation.name())
        )
    crs, extent, to_ground = _true_frame(terrain, elevation.crs(), area)
    title, layout = run_stem(terrain.path), QgsPrintLayout(project)
    layout.initializeDefaults()
    names = (tr("{} figure {}").format(title, number) for number in itertools.count(1))
    layout.setName(next(name for name in names if project.layoutManager().layoutByName(name) is None))

    view, mm_per_unit = (
        QgsLayoutItemMap(layout),
        min(MAP_FRAME.width() / extent.width(), MAP_FRAME.height() / extent.height()),
    )
    frame = QRectF(MAP_FRAME.left(), MAP_FRAME.top(), extent.width() * mm_per_unit, extent.height() * mm_per_unit)
    _place(layout, view, "map", frame)
    view.setCrs(crs)
    view.setLayers(canvas.layers())
    view.setKeepLayerSet(True)
    view.zoomToExtent(extent)
    view.setFrameEnabled(True)

    side = frame.right() + 8
    _add_legend(layout, view, QRectF(side, frame.top(), 60, 100))
    _add_scale_bar(layout, view, to_ground, QRectF(side, MAP_FRAME.bottom() - 10, 60, 10))
    if terrain.wkt:
        arrow = QgsLayoutItemPicture(layout)
        arrow.setPicturePath(":/images/north_arrows/layout_default_north_arrow.svg")
        arrow.setPictureRotation(float(np.degrees(np.arctan2(*np.linalg.solve(to_ground, [0, 1])))))
        _place(layout, arrow, "north", QRectF(side, MAP_FRAME.bottom() - 30, 14, 14))
    _add_label(layout, "title", title, 16, QRectF(10, 9, 277, 10))
    _add_label(layout, "caption", caption(terrain), 9, QRectF(10, MAP_FRAME.bottom() + 4, 277, 16))
    layout.undoStack().stack().clear()
    project.layoutManager().addLayout(layout)
    return layout
