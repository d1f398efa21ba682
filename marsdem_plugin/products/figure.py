"""A print layout of the current view, drawn so that its scale holds in every direction."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np
from osgeo import osr
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsLayoutItemMap,
    QgsMapLayer,
    QgsMapSettings,
    QgsPrintLayout,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QRectF

from marsdem.analysis.products.methods import caption
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.rasters.companions import run_stem

from ..project.terrains import terrain_of
from ..project.transforms import can_draw_in
from ..text import tr
from . import figure_items

#: Millimetres on an A4 page on its side.
TITLE_FRAME = QRectF(10, 9, 277, 10)
MAP_FRAME = QRectF(10, 20, 205, 160)
CAPTION_FRAME = QRectF(10, 184, 277, 16)
#: The same, but counted from the map's right edge.
LEGEND_FRAME = QRectF(8, 20, 60, 100)
ARROW_FRAME = QRectF(8, 150, 14, 14)
SCALE_FRAME = QRectF(8, 170, 60, 10)


@dataclass(frozen=True)
class View:
    """What the map shows. ``to_ground`` (2, 2) turns a step in ``crs`` into metres east and north."""

    crs: QgsCoordinateReferenceSystem
    extent: QgsRectangle
    to_ground: np.ndarray


def make_layout(elevation: QgsRasterLayer, canvas: QgsMapSettings) -> QgsPrintLayout:
    """Lay out the part of the elevation layer that is in view, with the layers that are visible."""
    terrain = terrain_of(elevation)
    area = canvas.outputExtentToLayerExtent(elevation, canvas.visibleExtent()).intersect(elevation.extent())
    if area.isEmpty():
        message = tr("{} is not in view: zoom to the part that the figure should show.")
        raise MarsDEMError(message.format(elevation.name()))
    view = _least_stretched_view(terrain, elevation.crs(), area)
    title = run_stem(terrain.path)
    layout = QgsPrintLayout(QgsProject.instance())
    layout.initializeDefaults()
    layout.setName(_unused_name(title))

    map_item = _add_map(layout, view, canvas.layers())
    right_mm = MAP_FRAME.left() + map_item.rect().width()
    figure_items.add_legend(layout, map_item, LEGEND_FRAME.translated(right_mm, 0))
    figure_items.add_scale_bar(layout, map_item, view.to_ground, SCALE_FRAME.translated(right_mm, 0))
    if terrain.wkt:
        figure_items.add_north_arrow(layout, view.to_ground, ARROW_FRAME.translated(right_mm, 0))
    figure_items.add_label(layout, "title", title, TITLE_FRAME, size_pt=16)
    figure_items.add_label(layout, "caption", caption(terrain), CAPTION_FRAME, size_pt=9)
    layout.undoStack().stack().clear()
    QgsProject.instance().layoutManager().addLayout(layout)
    return layout


def _least_stretched_view(terrain: Terrain, crs: QgsCoordinateReferenceSystem, area: QgsRectangle) -> View:
    """The area in its own CRS; or, where that is stretched and QGIS can redraw it, in a local stereographic one."""
    centre = area.center()
    own = View(crs, area, terrain.crs.jacobian(centre.x(), centre.y()))
    if not terrain.wkt or not figure_items.is_stretched(own.to_ground):
        return own
    is_shown_as_stored = _radius_m(terrain.wkt) == _radius_m(crs.toWkt())
    lon, lat = terrain.crs.lonlat(centre.x(), centre.y())
    definition = f"+proj=stere +lat_0={lat:.4f} +lon_0={lon:.4f} +R={terrain.crs.radius_m}"
    local = QgsCoordinateReferenceSystem.fromProj(definition)
    if not (is_shown_as_stored and can_draw_in(area, crs, local)):
        return own
    transform = QgsCoordinateTransform(crs, local, QgsProject.instance())
    return View(local, transform.transformBoundingBox(area), np.eye(2))


def _radius_m(wkt: str) -> float:
    return float(osr.SpatialReference(wkt).GetSemiMajor())


def _unused_name(title: str) -> str:
    manager = QgsProject.instance().layoutManager()
    names = (tr("{} figure {}").format(title, number) for number in itertools.count(1))
    return next(name for name in names if manager.layoutByName(name) is None)


def _add_map(layout: QgsPrintLayout, view: View, layers: list[QgsMapLayer]) -> QgsLayoutItemMap:
    extent = view.extent
    mm_per_unit = min(MAP_FRAME.width() / extent.width(), MAP_FRAME.height() / extent.height())
    frame = QRectF(MAP_FRAME.left(), MAP_FRAME.top(), extent.width() * mm_per_unit, extent.height() * mm_per_unit)
    item = QgsLayoutItemMap(layout)
    figure_items.place(layout, item, "map", frame)
    item.setCrs(view.crs)
    item.setLayers(layers)
    item.setKeepLayerSet(True)
    item.zoomToExtent(extent)
    item.setFrameEnabled(True)
    return item
