"""Measuring annotations on a DEM, without ever trading a value for a blank."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry, QgsProject, QgsRasterLayer, QgsVectorLayer

from marsdem.analysis.measurements import FIELDS, as_rows, measure

from ..project.features import shapes_of
from ..project.terrains import terrain_of
from ..text import tr
from . import forms, layers
from .editing import undo_step
from .origins import Origin, Values, values_of
from .tables import SHARE_FIELD, Table

#: A custom property: the ID of the elevation layer that new and edited features are measured on.
ELEVATION = "marsdem/elevation"
#: Two grids put the edge of the same ground up to about this share of a feature apart.
SHARE_TOLERANCE = 0.01


@dataclass(frozen=True)
class Tally:
    """How many features got new values, and how many keep theirs because the DEM does not cover them."""

    measured: int = 0
    outside: int = 0

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.measured + other.measured, self.outside + other.outside)


def elevation_of(layer: QgsVectorLayer) -> QgsRasterLayer | None:
    """The DEM that a layer's new and edited features are measured on, if it is still in the project."""
    return QgsProject.instance().mapLayer(layer.customProperty(ELEVATION, ""))


def ground_crs(layer: QgsVectorLayer, elevation: QgsRasterLayer) -> QgsCoordinateReferenceSystem:
    """The CRS of a layer's coordinates. One drawn over a service is shown in an Earth CRS, and stored in its twin."""
    crs = layer.crs()
    if crs != elevation.crs() and crs.celestialBodyName() == "Earth":
        return layer.dataProvider().crs()
    return crs


def measure_geometries(
    layer: QgsVectorLayer, elevation: QgsRasterLayer, geometries: Sequence[QgsGeometry]
) -> list[Values]:
    """The values of an annotation layer's measured fields, for each geometry in its CRS."""
    terrain = terrain_of(elevation)
    measured_as = layers.table_of(layer).measured_as
    crs = ground_crs(layer, elevation) if terrain.wkt else elevation.crs()
    columns = measure(terrain, shapes_of(terrain, elevation.crs(), geometries, crs), measured_as == "crater")
    blank = dict.fromkeys(FIELDS[measured_as])
    origin = Origin.of_elevation(elevation).values()
    return [{**blank, **dict(zip(columns, row)), **origin} for row in as_rows(columns)]


def loses_ground(table: Table, old: Values, new: Values) -> bool:
    """Whether new values rest on less of a feature than its old ones do."""
    if old.get(table.height_field) is not None and new[table.height_field] is None:
        return True
    return bool(new[SHARE_FIELD] < (old.get(SHARE_FIELD) or 0) - SHARE_TOLERANCE)


def measure_again(layer: QgsVectorLayer, elevation: QgsRasterLayer, even_if_current: bool) -> Tally:
    """Measure a layer's features on a DEM from now on, and those that it covers at once, as one undo step.

    Args:
        layer: An annotation layer.
        elevation: The DEM.
        even_if_current: Also measure features that say they were measured on this DEM, by today's rules. Someone
            without the plugin may have moved them since.
    """
    layer.setCustomProperty(ELEVATION, elevation.id())
    table = layers.table_of(layer)
    origin = Origin.of_elevation(elevation)
    features = [
        feature for feature in layer.getFeatures() if even_if_current or Origin.of_feature(values_of(feature)) != origin
    ]
    if not features:
        return Tally()
    rows = measure_geometries(layer, elevation, [feature.geometry() for feature in features])
    covered = {
        feature.id(): new
        for feature, new in zip(features, rows)
        if new[SHARE_FIELD] and not loses_ground(table, values_of(feature), new)
    }
    if covered:
        _write(layer, covered)
    return Tally(len(covered), len(features) - len(covered))


def _write(layer: QgsVectorLayer, values_by_id: dict[int, Values]) -> None:
    layers.upgrade(layer)
    indices = {name: index for index, name in enumerate(layer.fields().names()) if forms.is_measured(layer, name)}
    with undo_step(layer, tr("Measure again")):
        for feature_id, values in values_by_id.items():
            changes = {indices[name]: value for name, value in values.items() if name in indices}
            layer.changeAttributeValues(feature_id, changes, {}, True)
