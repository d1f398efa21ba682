"""``marsdem:measure``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsField,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from marsdem.analysis.measurements import as_rows, coverage_note, free_names, measure
from marsdem.analysis.tables.diameters import METRES, diameter_field, parse_diameters
from marsdem.analysis.tables.text import write_diam
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable

from ..child.process import check_cancelled
from ..project.features import plain, shapes_of
from ..project.layer_files import gdal_path
from ..text import tr
from .base import Algorithm, Values
from .predict import choice

DOUBLE = QMetaType.Type.Double if Qgis.QGIS_VERSION_INT >= 33800 else QVariant.Double


class Measure(Algorithm):
    """``marsdem measure``. It needs only numpy and GDAL, so it runs inside QGIS, on any layer."""

    def displayName(self) -> str:
        return tr("Measure terrain")

    def shortHelpString(self) -> str:
        return tr(
            "Copies a layer and adds measurements in true ground units: elevation, slope and roughness for points; "
            "length, relief and gradients for lines; area and statistics for polygons; and diameter, depth, rim height "
            "and volume for craters."
        )

    def initAlgorithm(self, _configuration: Any = None) -> None:
        number = QgsProcessingParameterNumber
        self.add(QgsProcessingParameterRasterLayer("ELEVATION", tr("Elevation")))
        self.add(QgsProcessingParameterFeatureSource("INPUT", tr("Features")))
        self.add(QgsProcessingParameterBoolean("CRATERS", tr("The features are craters"), False))
        self.add(
            QgsProcessingParameterField(
                "DIAMETER_FIELD", tr("Diameter field, for points"), None, "INPUT", optional=True
            )
        )
        self.add(
            choice("DIAMETER_UNIT", tr("Diameter unit"), ["auto", *METRES], "auto"),
            tr("auto reads _m or _km from the field's name"),
        )
        self.add(
            QgsProcessingParameterRasterLayer("CONFIDENCE", tr("Confidence"), optional=True),
            tr("by default the file beside the elevation"),
            advanced=True,
        )
        self.add(
            number("PIXEL_SIZE", tr("Pixel size (m), for a DEM with no CRS"), number.Type.Double, None, True, 0),
            advanced=True,
        )
        self.add(
            number("AREA_KM2", tr("Counting area (km²); by default the DEM's"), number.Type.Double, None, True, 0),
            advanced=True,
        )
        self.add(QgsProcessingParameterFeatureSink("OUTPUT", tr("Measured")))
        self.add(
            QgsProcessingParameterFileDestination(
                "DIAM", tr("Craterstats count"), "Craterstats (*.diam)", None, True, False
            )
        )

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        elevation, source = (
            self.parameterAsRasterLayer(values, "ELEVATION", context),
            self.parameterAsSource(values, "INPUT", context),
        )
        self._protect_input(values, context)
        pixel_size_m = self.parameterAsDouble(values, "PIXEL_SIZE", context)
        terrain = Terrain(gdal_path(elevation), self.raster_path(values, "CONFIDENCE", context), pixel_size_m)
        source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
        features, fields = list(source.getFeatures()), source.fields()
        shapes = shapes_of(terrain, elevation.crs(), [feature.geometry() for feature in features], source.sourceCrs())
        count_path = self.parameterAsFileOutput(values, "DIAM", context)
        as_craters, diameters_m = self.parameterAsBoolean(values, "CRATERS", context) or bool(count_path), None
        if as_craters and any(shape and shape.kind == "point" for shape in shapes):
            unit = self.parameterAsEnumString(values, "DIAMETER_UNIT", context)
            chosen = self.parameterAsString(values, "DIAMETER_FIELD", context)
            field, metres = diameter_field(fields.names(), chosen, None if unit == "auto" else unit)
            diameters_m = parse_diameters((plain(feature[field]) for feature in features), field, metres)

        def progress(fraction: float) -> None:
            check_cancelled(feedback)
            feedback.setProgress(90 * fraction)

        columns, outputs = measure(terrain, shapes, as_craters, diameters_m, progress), {}
        if note := coverage_note(columns):
            feedback.pushWarning(note)
        if count_path:
            write_diam(Path(count_path), terrain, columns, self.parameterAsDouble(values, "AREA_KM2", context) or None)
            outputs["DIAM"] = count_path
        for name in free_names(columns, fields.names()):
            fields.append(QgsField(name, DOUBLE))
        sink, outputs["OUTPUT"] = self.parameterAsSink(
            values, "OUTPUT", context, fields, source.wkbType(), source.sourceCrs()
        )
        for feature, row in zip(features, as_rows(columns)):
            feature.setAttributes(feature.attributes() + row)
        if sink is None or not sink.addFeatures(features, QgsFeatureSink.Flag.FastInsert):
            raise MarsDEMError(tr("The measured layer could not be written: check the folder and the free disk."))
        return outputs

    def _protect_input(self, values: Values, context: QgsProcessingContext) -> None:
        layer = self.parameterAsVectorLayer(values, "INPUT", context)
        # Reading the destination through Processing would register it to be loaded a second time.
        output = getattr(values.get("OUTPUT"), "sink", None)
        path = output.staticValue() if output else values.get("OUTPUT")
        if layer is not None and isinstance(path, str) and Path(path).suffix:
            check_replaceable([Path(path)], True, [layer.source().split("|")[0]])
