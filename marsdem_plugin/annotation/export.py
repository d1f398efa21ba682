"""A layer's table as CSV, or the project's craters as a Craterstats count."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsFeature,
    QgsGeometry,
    QgsProject,
    QgsRasterLayer,
    QgsVectorLayer,
)

from marsdem.analysis.measurements import measure
from marsdem.analysis.tables.text import write_csv, write_diam
from marsdem.errors import MarsDEMError

from ..project.features import plain, shapes_of
from ..project.roles import kind_of
from ..project.terrains import terrain_of
from ..text import tr
from . import layers
from .measuring import ground_crs
from .origins import origin_warning


@dataclass(frozen=True)
class Report:
    """What was written, and what the user must know before relying on it."""

    summary: str
    warnings: list[str]


def export_table(layer: QgsVectorLayer, path: Path) -> Report:
    """Write every attribute, unsaved edits included."""
    keys = layer.primaryKeyAttributes()
    names = [name for index, name in enumerate(layer.fields().names()) if index not in keys]
    rows = [[plain(feature[name]) for name in names] for feature in layer.getFeatures()]
    write_csv(path, names, rows)
    warnings = [origin_warning(layer), _other_tables_warning(layer)] if kind_of(layer) else []
    return Report(tr("Wrote {} (rows: {:,}).").format(path.name, len(rows)), list(filter(None, warnings)))


def export_count(elevation: QgsRasterLayer, path: Path) -> Report:
    """Count the craters of every crater layer: those centred in the selected units, or else those on the DEM."""
    terrain = terrain_of(elevation)
    annotations = layers.layers_on(elevation)
    crater_layers = _distinct(layer for layer in annotations if kind_of(layer) == "crater")
    if not crater_layers:
        raise MarsDEMError(tr("No craters were drawn for {}: choose their elevation.").format(elevation.name()))
    crs = ground_crs(crater_layers[0], elevation) if terrain.wkt else elevation.crs()
    rims = [rim for layer in crater_layers for rim in _geometries(layer, layer.getFeatures(), elevation, crs)]
    units = [
        unit.makeValid()
        for layer in annotations
        if kind_of(layer) == "polygon"
        for unit in _geometries(layer, layer.getSelectedFeatures(), elevation, crs)
    ]
    area_km2 = None
    where = tr("the whole elevation layer")
    if units:
        area = QgsGeometry.unaryUnion(units)
        area_km2 = float(measure(terrain, shapes_of(terrain, elevation.crs(), [area], crs))["area_km2"][0])
        rims = [rim for rim in rims if area.contains(rim.centroid())]
        where = tr("the selected units")
    if not rims:
        raise MarsDEMError(tr("There are no craters in {}: draw some first.").format(where))
    columns = measure(terrain, shapes_of(terrain, elevation.crs(), rims, crs), as_craters=True)
    counted = write_diam(path, terrain, columns, area_km2)
    summary = tr("Counted the craters of {1} ({0:,}) in {2}.").format(counted, where, path.name)
    if counted == len(rims):
        return Report(summary, [])
    warning = tr("Craters off {} are left out ({:,}): choose an elevation that covers them, or select a unit.")
    return Report(summary, [warning.format(elevation.name(), len(rims) - counted)])


def _distinct(candidates: Iterable[QgsVectorLayer]) -> list[QgsVectorLayer]:
    """One layer for each table: of a layer and its duplicate, the one with unsaved edits."""
    modified_last = sorted(candidates, key=lambda layer: layer.isModified())
    return list({layer.source(): layer for layer in modified_last}.values())


def _geometries(
    layer: QgsVectorLayer, features: Iterable[QgsFeature], elevation: QgsRasterLayer, crs: QgsCoordinateReferenceSystem
) -> list[QgsGeometry]:
    transform = QgsCoordinateTransform(ground_crs(layer, elevation), crs, QgsProject.instance())
    geometries = [feature.geometry() for feature in features]
    for geometry in geometries:
        geometry.transform(transform)
    return geometries


def _other_tables_warning(layer: QgsVectorLayer) -> str:
    same_kind = _distinct(other for other in layers.all_layers() if kind_of(other) == kind_of(layer))
    count = sum(other.featureCount() for other in same_kind if other.isValid() and other.source() != layer.source())
    if not count:
        return ""
    return tr("The project has more in another layer of this kind ({:,}), which this table lacks.").format(count)
