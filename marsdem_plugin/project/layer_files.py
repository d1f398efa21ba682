"""Between a QGIS layer and its file and CRS, in the terms that GDAL takes."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsCoordinateReferenceSystem, QgsMapLayer, QgsProject, QgsRasterLayer, QgsVectorLayer

from marsdem.errors import MarsDEMError

from ..text import tr
from . import roles


def wkt(crs: QgsCoordinateReferenceSystem) -> str:
    """A CRS in the form that loses nothing; empty for no CRS."""
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else ""


def gdal_path(layer: QgsRasterLayer) -> str:
    """The file behind a raster layer."""
    if layer.providerType() != "gdal":
        raise MarsDEMError(tr("{} is not a file: export it as a GeoTIFF, and use that.").format(layer.name()))
    return layer.source().split("|option:")[0]


def file_of(layer: QgsMapLayer) -> Path:
    """The file of a layer that GDAL or OGR reads, without the table or options that follow its name."""
    return Path(layer.source().split("|")[0])


def open_raster(
    path: str | Path, name: str, role: str, crs: QgsCoordinateReferenceSystem | None = None
) -> QgsRasterLayer:
    """A layer that is not yet in the project. ``crs`` is that of the layer it must overlay, if not the file's own."""
    options = QgsRasterLayer.LayerOptions(False, QgsProject.instance().transformContext())
    options.skipCrsValidation = True
    layer = QgsRasterLayer(str(path), name, "gdal", options)
    if not layer.isValid():
        raise MarsDEMError(tr("{} cannot be read: make it again.").format(path))
    if crs is not None and crs != layer.crs():
        layer.setCrs(crs)
    layer.setCustomProperty(roles.ROLE, role)
    return layer


def open_table(path: Path, table: str, name: str, crs: QgsCoordinateReferenceSystem) -> QgsVectorLayer:
    """A GeoPackage's table that is not yet in the project, shown in the CRS of the layer that it must overlay."""
    options = QgsVectorLayer.LayerOptions(QgsProject.instance().transformContext(), False)
    options.skipCrsValidation = True
    layer = QgsVectorLayer(f"{path}|layername={table}", name, "ogr", options)
    if layer.crs() != crs:
        layer.setCrs(crs)
    return layer
