"""Reading a file of features, and writing its copy with more fields."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from osgeo import gdal, ogr, osr

from marsdem.analysis.measurements import free_names
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import publishing
from marsdem.geo.crs import wkt_of
from marsdem.geo.mars import MARS_SPHERE

MAP_COLUMNS = ["X_POSSIBLE_NAMES=x,easting", "Y_POSSIBLE_NAMES=y,northing"]
ANGLE_COLUMNS = ["X_POSSIBLE_NAMES=lon,long,longitude,lon_*", "Y_POSSIBLE_NAMES=lat,latitude,lat_*"]


@dataclass(frozen=True)
class Features:
    """One layer in memory. ``dataset`` keeps the layer alive, and ``wkt`` is empty where there is no CRS."""

    dataset: gdal.Dataset
    layer: ogr.Layer
    wkt: str
    names: list[str]
    features: list[ogr.Feature]
    geometries: list[bytes | None]


def _open(path: str, terrain: Terrain) -> tuple[gdal.Dataset, str]:
    """The file, and for a table the CRS that its column names imply."""
    flags = gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR
    dataset = gdal.OpenEx(path, flags)
    if dataset.GetDriver().ShortName == "CSV":
        choices = [(MAP_COLUMNS, terrain.wkt), (ANGLE_COLUMNS, wkt_of(f"+proj=longlat {MARS_SPHERE}"))]
        for columns, wkt in choices[: 2 if terrain.wkt else 1]:
            table = gdal.OpenEx(path, flags, open_options=columns)
            if table.GetLayer().GetGeomType() != ogr.wkbNone:
                return table, wkt
    return dataset, ""


def read_features(path: str, terrain: Terrain, layer_name: str | None = None) -> Features:
    """Read any vector file, or a CSV table with x and y or lon and lat columns."""
    try:
        dataset, wkt = _open(path, terrain)
        layers = [dataset.GetLayer(index) for index in range(dataset.GetLayerCount())]
        layers = [layer for layer in layers if layer.GetGeomType() != ogr.wkbNone]
        if not layers:
            raise MarsDEMError(f"{path} has no geometry: a table needs x and y, or lon and lat, in its first row.")
        chosen = [layer for layer in layers if layer_name in (None, layer.GetName())]
        if len(chosen) != 1:
            names = ", ".join(layer.GetName() for layer in layers)
            raise MarsDEMError(f"{path} has the layers {names}: choose one with --layer.")
        layer, crs = chosen[0], chosen[0].GetSpatialRef()
        wkt = crs.ExportToWkt(["FORMAT=WKT2_2019"]) if crs else wkt
        features = list(layer)
        geometries = [(shape := feature.GetGeometryRef()) and bytes(shape.ExportToIsoWkb()) for feature in features]
        return Features(dataset, layer, wkt, [field.name for field in layer.schema], features, geometries)
    except RuntimeError as error:
        raise MarsDEMError(f"{path} cannot be read as features: check the name, and that the file is whole.") from error


def write_geopackage(
    path: Path, source: Features, names: Sequence[str], rows: Sequence[Sequence[float | None]]
) -> None:
    """Write the features with all their own fields, and one more for each of ``names``."""
    own_key = source.layer.GetFIDColumn()
    key, geometry = free_names([own_key or "fid", "geom"], source.names)
    with publishing(path) as draft:
        try:
            dataset = gdal.GetDriverByName("GPKG").Create(str(draft), 0, 0, 0, gdal.GDT_Unknown)
            examples = {wkb[:5]: wkb for wkb in source.geometries if wkb}  # These five bytes give the type.
            types = {ogr.CreateGeometryFromWkb(wkb).GetGeometryType() for wkb in examples.values()}
            layer = dataset.CreateLayer(
                source.layer.GetName(),
                osr.SpatialReference(source.wkt) if source.wkt else None,
                types.pop() if len(types) == 1 else ogr.wkbUnknown,
                [f"FID={key}", f"GEOMETRY_NAME={geometry}"],
            )
            layer.CreateFields([*source.layer.schema, *(ogr.FieldDefn(name, ogr.OFTReal) for name in names)])
            definition, own_fields = layer.GetLayerDefn(), list(range(len(source.names)))
            dataset.StartTransaction()
            for feature, row in zip(source.features, rows):
                copy = ogr.Feature(definition)
                copy.SetFromWithMap(feature, True, own_fields)
                copy.SetFID(feature.GetFID() if own_key else ogr.NullFID)
                for index, value in enumerate(row, len(own_fields)):
                    if value is not None:
                        copy.SetField(index, value)
                layer.CreateFeature(copy)
            dataset.CommitTransaction()
            dataset.FlushCache()
        except RuntimeError as error:
            raise MarsDEMError(f"{path} could not be written ({error}): check the folder and the disk.") from error
        finally:
            layer = dataset = None  # GDAL before 3.8 has no other way to close a file.
