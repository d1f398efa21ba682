"""A QGIS layer's file and CRS, in the terms that GDAL takes."""

from __future__ import annotations

from qgis.core import QgsCoordinateReferenceSystem, QgsRasterLayer

from marsdem.errors import MarsDEMError

from ..text import tr


def wkt(crs: QgsCoordinateReferenceSystem) -> str:
    """A CRS in the form that loses nothing; empty for no CRS."""
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED) if crs.isValid() else ""


def gdal_path(layer: QgsRasterLayer) -> str:
    """The file behind a raster layer."""
    if layer.providerType() != "gdal":
        raise MarsDEMError(tr("{} is not a file: export it as a GeoTIFF, and use that.").format(layer.name()))
    return layer.source().split("|option:")[0]
