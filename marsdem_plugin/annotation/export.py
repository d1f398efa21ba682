"""A layer's table as CSV, or its craters as a Craterstats count."""

from __future__ import annotations

from pathlib import Path

from qgis.core import QgsGeometry, QgsRasterLayer, QgsVectorLayer

from marsdem.analysis.measurements import measure
from marsdem.analysis.tables.text import write_csv, write_diam
from marsdem.errors import MarsDEMError

from ..project.features import plain, shapes_of
from ..project.terrains import terrain_of
from ..text import tr


def export_table(layer: QgsVectorLayer, path: Path) -> str:
    """Write every attribute, unsaved edits included, and say what was written."""
    keys = layer.primaryKeyAttributes()
    names = [name for index, name in enumerate(layer.fields().names()) if index not in keys]
    rows = [[plain(feature[name]) for name in names] for feature in layer.getFeatures()]
    write_csv(path, names, rows)
    return tr("Wrote {} (rows: {:,}).").format(path.name, len(rows))


def export_count(craters: QgsVectorLayer, units: QgsVectorLayer | None, elevation: QgsRasterLayer, path: Path) -> str:
    """Count the craters centred in the selected units, or else those on the elevation layer."""
    terrain, area_km2, where = terrain_of(elevation), None, tr("the whole elevation layer")
    rims = [feature.geometry() for feature in craters.getFeatures()]
    if units is not None and units.selectedFeatureCount():
        area = QgsGeometry.unaryUnion([feature.geometry().makeValid() for feature in units.getSelectedFeatures()])
        area_km2 = float(measure(terrain, shapes_of(terrain, elevation.crs(), [area], units.crs()))["area_km2"][0])
        rims, where = [rim for rim in rims if area.contains(rim.centroid())], tr("the selected units")
    if not rims:
        raise MarsDEMError(tr("There are no craters in {}: draw some first.").format(where))
    columns = measure(terrain, shapes_of(terrain, elevation.crs(), rims, craters.crs()), as_craters=True)
    return tr("Counted the craters of {1} ({0:,}) in {2}.").format(
        write_diam(path, terrain, columns, area_km2), where, path.name
    )
