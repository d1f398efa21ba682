"""What each of MarsDEM's raster layers is, as the project remembers it."""

from __future__ import annotations

from qgis.core import QgsMapLayer

#: A custom property: a key of ``styles.LOOKS``, or one of the names below.
ROLE = "marsdem/role"
ELEVATION = "elevation"
HILLSHADE = "hillshade"
SLOPE_CLASSES = "classes"


def role_of(layer: QgsMapLayer) -> str:
    """Empty for a layer that MarsDEM did not make."""
    return str(layer.customProperty(ROLE) or "")
