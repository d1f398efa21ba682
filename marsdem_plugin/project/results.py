"""Predicted layers in the project."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsLayerTreeGroup,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
)

from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.rasters.provenance import Provenance

from ..child.engine import Event
from ..text import tr
from . import styles
from .layer_files import gdal_path

#: Custom properties: which of MarsDEM's layers this is, and the source of the image that it belongs to.
ROLE, IMAGE = "marsdem/role", "marsdem/image"
RUN_SEPARATOR = " · "


def open_raster(
    path: str | Path, name: str, role: str, crs: QgsCoordinateReferenceSystem | None = None
) -> QgsRasterLayer:
    """A layer that is not yet in the project. ``crs`` is that of the layer it must overlay."""
    options = QgsRasterLayer.LayerOptions(False, QgsProject.instance().transformContext())
    options.skipCrsValidation = True
    layer = QgsRasterLayer(str(path), name, "gdal", options)
    if not layer.isValid():
        raise MarsDEMError(tr("{} cannot be read: make it again.").format(path))
    if crs is not None and crs != layer.crs():
        layer.setCrs(crs)
    layer.setCustomProperty(ROLE, role)
    return layer


def is_elevation(layer: QgsMapLayer) -> bool:
    """Whether a layer could be measured on: a prediction's elevation, or any file that might be a DEM."""
    if role := layer.customProperty(ROLE):
        return bool(role == "elevation")
    return bool(layer.providerType() == "gdal" and layer.dataProvider().dataType(1) != Qgis.DataType.Byte)


@lru_cache(maxsize=2)
def _terrain(path: str, _modified: int) -> Terrain:
    return Terrain(path)


def terrain_of(layer: QgsRasterLayer | None) -> Terrain:
    """The terrain behind an elevation layer."""
    if layer is None:
        raise MarsDEMError(tr("There is no elevation layer yet: select an image and click Predict DEM."))
    path = Path(gdal_path(layer))
    return _terrain(gdal_path(layer), path.stat().st_mtime_ns if path.is_file() else 0)


def forget_terrains() -> None:
    """Close the files that were kept open for measuring."""
    _terrain.cache_clear()


def add_group(name: str) -> QgsLayerTreeGroup:
    """A new group above the other rasters, and below the features at the top of the Layers panel."""
    root = QgsProject.instance().layerTreeRoot()
    for index, node in enumerate(root.children()):
        nodes = node.findLayers() if isinstance(node, QgsLayerTreeGroup) else [node]
        if any(isinstance(each.layer(), QgsRasterLayer) for each in nodes):
            return root.insertGroup(index, name)
    return root.addGroup(name)


def add_to(group: QgsLayerTreeGroup, layer: QgsMapLayer, index: int = -1, visible: bool = True) -> None:
    """Put a layer in the project."""
    QgsProject.instance().addMapLayer(layer, False)
    node = group.insertLayer(index, layer)
    node.setItemVisibilityChecked(visible)
    node.setExpanded(visible and layer.customProperty(ROLE) != "hillshade")


def add_above(elevation: QgsRasterLayer, layer: QgsMapLayer) -> None:
    """Put a product over the elevation that it was made from; rasters go under any features."""
    node = QgsProject.instance().layerTreeRoot().findLayer(elevation)
    siblings = node.parent().children()
    rasters = [each for each in siblings if isinstance(getattr(each, "layer", list)(), QgsRasterLayer)]
    add_to(node.parent(), layer, siblings.index(rasters[0]))


def provenance_of(done: Event) -> Provenance:
    """The record in a finished run's event."""
    return Provenance.from_tags(done["metadata"]) or Provenance()


def add_prediction(done: Event, name: str, crs: QgsCoordinateReferenceSystem, image: str) -> QgsRasterLayer:
    """Add a finished run as a group, and return its main layer."""
    layers = {}
    for role, path in done["layers"].items():
        layers[role] = layer = open_raster(path, styles.title(role, provenance_of(done).is_relative), role, crs)
        layer.setCustomProperty(IMAGE, image)
        styles.colour(layer, role)
    main = layers.pop(next(iter(layers)))
    main.setName(f"{main.name()}{RUN_SEPARATOR}{name}")  # Lists of layers must tell one run from another.
    shown = [main]
    if "elevation" in done["layers"]:
        shown.append(open_raster(main.source(), tr("Hillshade"), "hillshade", crs))
        styles.hillshade(shown[1], terrain_of(main))
        styles.drape(main, shown[1])
    group = add_group(f"{name} (MarsDEM)")
    for layer in [*layers.values(), *shown]:
        add_to(group, layer, visible=layer in shown)
    return main
