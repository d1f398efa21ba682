"""The annotation GeoPackage: its tables, forms, styles and labels."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from osgeo import gdal, ogr, osr
from qgis.core import (
    Qgis,
    QgsDefaultValue,
    QgsEditorWidgetSetup,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsMarkerSymbol,
    QgsProject,
    QgsRasterLayer,
    QgsSymbol,
    QgsVectorLayer,
)

from marsdem.analysis.measurements import FIELDS
from marsdem.errors import MarsDEMError
from marsdem.files import publishing
from marsdem.rasters.companions import run_stem
from marsdem.rasters.provenance import Provenance

from ..project import folders, layer_tree
from ..project.labels import label_features
from ..project.layer_files import open_table
from ..project.terrains import terrain_of
from ..text import file_stem, tr
from . import live

#: Recorded in the file's metadata, and in each layer's saved style.
FORMAT = 1
FORMAT_TAG = "MARSDEM_ANNOTATION_FORMAT"
IMAGE = "marsdem/image"


@dataclass(frozen=True)
class Table:
    """``caption`` is the expression for what the map shows under a feature's label."""

    name: str
    geometry: int
    landforms: tuple[str, ...]
    caption: str


TABLES = {
    "point": Table(
        "points",
        ogr.wkbPoint,
        ("peak", "pit", "boulder", "outcrop", "vent", "site of interest", "other"),
        "round(elevation_m) || ' m'",
    ),
    "line": Table(
        "lines",
        ogr.wkbLineString,
        ("scarp", "channel", "ridge", "fault", "dune crest", "contact", "profile", "other"),
        "round(length_m) || ' m long'",
    ),
    "crater": Table(
        "craters",
        ogr.wkbPolygon,
        ("fresh", "degraded", "buried", "secondary", "pedestal", "other"),
        "'D ' || round(diameter_m) || ' m' || coalesce(', d ' || round(depth_m) || ' m', '')",
    ),
    "polygon": Table(
        "units",
        ogr.wkbMultiPolygon,
        ("plains", "ejecta", "dune field", "lava flow", "fan or delta", "layered deposit", "mesa", "other"),
        "round(area_km2, 2) || ' km²'",
    ),
}


def _titles() -> dict[str, str]:
    return {"point": tr("Points"), "line": tr("Lines"), "crater": tr("Craters"), "polygon": tr("Units")}


def _symbol(kind: str) -> QgsSymbol:
    if kind == "point":
        return QgsMarkerSymbol.createSimple({"color": "#ffffff", "outline_color": "#000000", "size": "2.4"})
    if kind == "line":
        return QgsLineSymbol.createSimple({"color": "#ff5fd2", "width": "0.6"})
    fill, edge = ("0,0,0,0", "#ffe600") if kind == "crater" else ("0,229,255,40", "#00e5ff")
    return QgsFillSymbol.createSimple({"color": fill, "outline_color": edge, "outline_width": "0.5"})


def _write(path: Path, wkt: str) -> None:
    with publishing(path) as draft:
        try:
            dataset = gdal.GetDriverByName("GPKG").Create(str(draft), 0, 0, 0, gdal.GDT_Unknown)
            dataset.SetMetadataItem(FORMAT_TAG, str(FORMAT))
            dataset.StartTransaction()
            for kind, table in TABLES.items():
                layer = dataset.CreateLayer(table.name, osr.SpatialReference(wkt) if wkt else None, table.geometry)
                for name in ("label", "landform", "notes", *FIELDS[kind], live.SOURCE_FIELD):
                    layer.CreateField(ogr.FieldDefn(name, ogr.OFTReal if name in FIELDS[kind] else ogr.OFTString))
            dataset.CommitTransaction()
        except RuntimeError as error:
            raise MarsDEMError(tr("{} could not be written: choose another output folder.").format(path)) from error
        finally:
            layer = dataset = None


def _dress(layer: QgsVectorLayer, kind: str) -> None:
    """Give a new layer its form, its style and its live measurements."""
    table, index, form = TABLES[kind], layer.fields().indexOf, layer.editFormConfig()
    for name, alias in {"label": tr("Label"), "landform": tr("Landform"), "notes": tr("Notes")}.items():
        layer.setFieldAlias(index(name), alias)
    landforms = {"map": [{name: name} for name in ("", *table.landforms)]}
    layer.setEditorWidgetSetup(index("fid"), QgsEditorWidgetSetup("Hidden", {}))
    layer.setEditorWidgetSetup(index("landform"), QgsEditorWidgetSetup("ValueMap", landforms))
    for name in ("landform", "notes"):  # Otherwise the form shows the word NULL.
        layer.setDefaultValueDefinition(index(name), QgsDefaultValue("''"))
    layer.setEditorWidgetSetup(index("notes"), QgsEditorWidgetSetup("TextEdit", {"IsMultiline": True}))
    for name in (*FIELDS[kind], live.SOURCE_FIELD):
        layer.setDefaultValueDefinition(index(name), QgsDefaultValue(live.default_expression(name), True))
        form.setReadOnly(index(name), True)
    layer.setEditFormConfig(form)
    layer.setDisplayExpression(f"coalesce(label, {table.caption})")
    layer.renderer().setSymbol(_symbol(kind))
    placements = {"line": Qgis.LabelPlacement.Line, "crater": Qgis.LabelPlacement.OutsidePolygons}
    label_features(
        layer,
        f"concat(label || '\\n', {table.caption})",
        placement=placements.get(kind, Qgis.LabelPlacement.AroundPoint),
    )


def _image_of(elevation: QgsRasterLayer) -> str:
    """Names the image, so that all its predictions share one set of annotations."""
    source = elevation.customProperty(IMAGE) or (terrain_of(elevation).provenance or Provenance()).image
    return str(source or elevation.source())


def find(elevation: QgsRasterLayer) -> dict[str, QgsVectorLayer]:
    """The project's annotation layers, by kind, for the image that an elevation layer came from."""
    image = _image_of(elevation)
    found = {
        layer.customProperty(live.KIND): layer
        for layer in QgsProject.instance().mapLayers().values()
        if layer.customProperty(live.KIND)
        and (layer.customProperty(IMAGE) == image or layer.customProperty(live.ELEVATION) == elevation.id())
    }
    for layer in found.values():
        if int(layer.customProperty(FORMAT_TAG, FORMAT)) > FORMAT:
            raise MarsDEMError(tr("{} was made by a newer MarsDEM: update the plugin.").format(layer.name()))
    return found


def create(elevation: QgsRasterLayer) -> dict[str, QgsVectorLayer]:
    """Make a new GeoPackage and add its layers at the top of the project."""
    terrain = terrain_of(elevation)
    path = folders.unused(f"{file_stem(run_stem(terrain.path))}_annotations", ".gpkg")
    _write(path, terrain.wkt)
    group, layers = QgsProject.instance().layerTreeRoot().insertGroup(0, path.stem), {}
    for kind, table in TABLES.items():
        layers[kind] = layer = open_table(path, table.name, _titles()[kind], elevation.crs())
        for key, value in {
            FORMAT_TAG: FORMAT,
            live.KIND: kind,
            live.ELEVATION: elevation.id(),
            IMAGE: _image_of(elevation),
        }.items():
            layer.setCustomProperty(key, value)
        _dress(layer, kind)
        # Saved in the file too, so that it looks and works the same in any project.
        getattr(layer, "saveStyleToDatabaseV2", layer.saveStyleToDatabase)(table.name, "", True, "")
        layer_tree.add_to(group, layer)
    return layers
