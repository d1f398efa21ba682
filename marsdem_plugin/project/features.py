"""QGIS's features in the backend's terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from qgis.core import NULL, QgsCoordinateReferenceSystem, QgsGeometry
from qgis.PyQt.QtCore import QDate, QDateTime, Qt, QTime

from marsdem.analysis.shapes import Shape, to_shapes
from marsdem.analysis.terrain import Terrain

from .layer_files import wkt


def shapes_of(
    terrain: Terrain,
    shown_in: QgsCoordinateReferenceSystem,
    geometries: Sequence[QgsGeometry],
    crs: QgsCoordinateReferenceSystem,
) -> list[Shape | None]:
    """Geometries of CRS ``crs`` on a terrain whose layer has the CRS ``shown_in``, which a service may have set."""
    return to_shapes(terrain, [each.asWkb().data() for each in geometries], "" if crs == shown_in else wkt(crs))


def plain(value: Any) -> Any:
    """An attribute as a Python value."""
    if isinstance(value, (QDate, QDateTime, QTime)):
        return value.toString(Qt.DateFormat.ISODate)
    return None if value == NULL else value
