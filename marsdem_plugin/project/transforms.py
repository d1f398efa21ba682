"""Coordinates from one CRS to another, as QGIS draws them."""

from __future__ import annotations

from qgis.core import QgsCoordinateReferenceSystem, QgsCoordinateTransform, QgsCsException, QgsProject, QgsRectangle


def can_draw_in(area: QgsRectangle, crs: QgsCoordinateReferenceSystem, other: QgsCoordinateReferenceSystem) -> bool:
    """Whether an area of ``crs`` goes into ``other`` and comes back to the same place.

    It does not between Mars and Earth, nor where it lies beyond 180 degrees, as PROJ brings it back on the other side.
    """
    if crs == other:
        return True
    there = QgsCoordinateTransform(crs, other, QgsProject.instance())
    back = QgsCoordinateTransform(other, crs, QgsProject.instance())
    if not there.isValid():
        return False
    try:
        return bool(area.contains(back.transform(there.transform(area.center()))))
    except QgsCsException:
        return False
