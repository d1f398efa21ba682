"""Craters and count areas in vector files: the layer that ``marsdem craters`` writes, and those that people draw."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from osgeo import gdal, ogr

from marsdem.analysis.craters.ground import Ground
from marsdem.analysis.craters.marks import (
    CLASS_FIELD,
    DEPTH_FIELD,
    DIAMETER_FIELD,
    FOUND,
    LAYER_NAME,
    SCORE_FIELD,
    STATUS_FIELD,
    Marks,
)
from marsdem.analysis.geopackage import open_existing, writing_layer
from marsdem.errors import MarsDEMError, cause_of
from marsdem.geo.crs import wkt_of
from marsdem.rasters.gdal_calls import handling_messages

#: The item of a layer's metadata that holds its ``Search``.
SEARCH_KEY = "MARSDEM_SEARCH"
#: Formats that hold their own features and a Mars CRS, and so can cause no request.
DRIVERS = ("GPKG", "ESRI Shapefile", "FlatGeobuf")
#: What CraterTools and OpenCraterTool call the diameter, in km, and the class.
THEIR_DIAMETER_FIELD = "diam_km"
THEIR_CLASS_FIELD = "tag"


@dataclass(frozen=True)
class Search:
    """How a layer's craters were found.

    Attributes:
        detector: Which detector, in which image, as a phrase.
        min_score: Less sure craters were not written.
        area_km2: The ground searched. The layer holds the craters that are centred on it.
        outline_wkt: A convex polygon around that ground, in the layer's coordinates.
        metres_per_unit: With no CRS, the ground length of one unit.
    """

    detector: str
    min_score: float
    area_km2: float
    outline_wkt: str
    metres_per_unit: float | None


@dataclass(frozen=True)
class VectorLayer:
    """One layer in memory.

    Attributes:
        wkt: Its CRS, or nothing.
        geometries: As WKB.
        columns: The values of those fields that describe a crater, by their names in lower case.
        search: Present if ``marsdem craters`` made it.
    """

    file_name: str
    name: str
    wkt: str
    geometries: list[bytes | None]
    columns: dict[str, list[object]]
    search: Search | None

    def ground(self, metres_per_unit: float | None = None) -> Ground:
        """What its coordinates mean. The argument serves a layer that has no CRS and does not say."""
        own = self.search.metres_per_unit if self.search else None
        return Ground(self.wkt, own or metres_per_unit, self.file_name)

    def marks(self, metres_per_unit: float | None = None) -> Marks:
        """Its features as craters. A diameter comes from its field, and from the rim where that is empty."""
        marks = Marks.of_rims(self.ground(metres_per_unit), self.geometries)
        diameters_m = marks.diameters_m
        for stated_m in (1000 * self._numbers(THEIR_DIAMETER_FIELD), self._numbers(DIAMETER_FIELD)):
            diameters_m = np.where(np.isnan(stated_m), diameters_m, stated_m)
        if diameters_m.size and np.isnan(diameters_m).all():
            raise MarsDEMError(
                f"The craters of {self.file_name} have no size: give polygons with a Mars CRS, "
                f"or a field {DIAMETER_FIELD}."
            )
        return replace(
            marks,
            diameters_m=diameters_m,
            depths_m=self._numbers(DEPTH_FIELD),
            scores=self._numbers(SCORE_FIELD),
            statuses=self._texts(STATUS_FIELD),
            classes=self._texts(CLASS_FIELD if CLASS_FIELD in self.columns else THEIR_CLASS_FIELD),
            detector=self.search.detector if self.search else "",
        )

    def _numbers(self, field: str) -> np.ndarray:
        try:
            return np.array(self.columns.get(field, [None] * len(self.geometries)), float)
        except ValueError as error:
            raise MarsDEMError(f"The field {field} of {self.file_name} holds text: make it a number.") from error

    def _texts(self, field: str) -> np.ndarray:
        return np.array([str(value or "") for value in self.columns.get(field, [""] * len(self.geometries))], str)


def read_layer(path: str | os.PathLike[str], name: str | None, usual_name: str) -> VectorLayer:
    """The layer ``name``; by default the file's only one, or else the one called ``usual_name``."""
    path = Path(path)
    if not path.is_file():
        raise MarsDEMError(f"There is no file {path}: check its name.")
    try:
        with handling_messages():
            dataset = gdal.OpenEx(str(path), gdal.OF_VECTOR | gdal.OF_VERBOSE_ERROR, DRIVERS)
            layers = {layer.GetName(): layer for layer in map(dataset.GetLayer, range(dataset.GetLayerCount()))}
            name = name or (next(iter(layers)) if len(layers) == 1 else usual_name)
            if name not in layers:
                raise MarsDEMError(f"{path.name} has no layer {name}: name one of {', '.join(layers)}.")
            return _in_memory(layers[name], path.name)
    except RuntimeError as error:
        raise MarsDEMError(
            f"{path.name} cannot be read as features ({cause_of(error)}): save them as a GeoPackage or a shapefile."
        ) from error


def check_may_write(path: Path, overwrite: bool) -> None:
    """Refuse to replace a layer of craters unasked, and ever to replace what a person drew or reviewed."""
    if path.suffix.lower() != ".gpkg":
        raise MarsDEMError(f"{path.name} is no name for a GeoPackage: end it in .gpkg.")
    dataset = open_existing(path)
    layer = None if dataset is None else dataset.GetLayerByName(LAYER_NAME)
    if layer is None:
        return
    if layer.GetLayerDefn().GetFieldIndex(STATUS_FIELD) >= 0:
        is_classed = f" OR \"{CLASS_FIELD}\" <> ''" if layer.GetLayerDefn().GetFieldIndex(CLASS_FIELD) >= 0 else ""
        layer.SetAttributeFilter(f"{STATUS_FIELD} IS NULL OR {STATUS_FIELD} <> '{FOUND}'{is_classed}")
    if handled := layer.GetFeatureCount():
        raise MarsDEMError(f"{path} holds {handled:,} craters that were drawn or reviewed: choose another output.")
    if not overwrite:
        raise MarsDEMError(
            f"{path} has a layer {LAYER_NAME}: choose another output, or pass --overwrite to replace it."
        )


def write_found(
    path: Path,
    wkt: str,
    rims: Sequence[bytes],
    fields: Sequence[str],
    rows: Sequence[Sequence[float | None]],
    search: Search,
) -> None:
    """Write the layer of craters, all unreviewed. ``rows`` has a number for each of the ``fields`` for each rim."""
    with writing_layer(path, LAYER_NAME, wkt, ogr.wkbPolygon) as layer:
        layer.CreateFields([ogr.FieldDefn(name, ogr.OFTReal) for name in fields])
        layer.CreateFields([ogr.FieldDefn(name, ogr.OFTString) for name in (STATUS_FIELD, CLASS_FIELD)])
        layer.SetMetadataItem(SEARCH_KEY, json.dumps(asdict(search)))
        definition = layer.GetLayerDefn()
        for rim, row in zip(rims, rows):
            feature = ogr.Feature(definition)
            feature.SetGeometryDirectly(ogr.CreateGeometryFromWkb(rim))
            for index, value in enumerate([*row, FOUND]):
                if value is not None:
                    feature.SetField(index, value)
            layer.CreateFeature(feature)


def _in_memory(layer: ogr.Layer, file_name: str) -> VectorLayer:
    crs = layer.GetSpatialRef()
    has_crs = crs is not None and not crs.IsLocal() and not crs.GetName().startswith("Undefined")
    features = list(layer)
    shapes = (feature.GetGeometryRef() for feature in features)
    wanted = (
        DIAMETER_FIELD,
        DEPTH_FIELD,
        SCORE_FIELD,
        STATUS_FIELD,
        CLASS_FIELD,
        THEIR_DIAMETER_FIELD,
        THEIR_CLASS_FIELD,
    )
    indices = {name: layer.GetLayerDefn().GetFieldIndex(name) for name in wanted}
    search = layer.GetMetadataItem(SEARCH_KEY)
    try:
        recorded = Search(**json.loads(search)) if search else None
    except (ValueError, TypeError) as error:
        raise MarsDEMError(f"{file_name} has a damaged record of its search: find the craters again.") from error
    return VectorLayer(
        file_name=file_name,
        name=layer.GetName(),
        wkt=wkt_of(crs) if has_crs else "",
        geometries=[None if shape is None else bytes(shape.ExportToIsoWkb()) for shape in shapes],
        columns={name: [each.GetField(index) for each in features] for name, index in indices.items() if index >= 0},
        search=recorded,
    )
