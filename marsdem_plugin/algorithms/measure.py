"""``marsdem:measure``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsFeatureSink,
    QgsField,
    QgsFields,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from marsdem.analysis.craters.count_files import is_count_file
from marsdem.analysis.tables.diameters import METRES
from marsdem.analysis.tables.features import Features
from marsdem.analysis.tables.text import as_spreadsheet_text
from marsdem.analysis.terrain import Terrain
from marsdem.analysis.workflow import AsCraters, Measured, measure_features
from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable

from ..child.process import check_cancelled
from ..project.features import plain, wkb_of, wkt_on
from ..project.layer_files import gdal_path
from ..text import tr
from .base import Algorithm, Values
from .destination import Destination, SourceFile
from .options import choice

DOUBLE = QMetaType.Type.Double if Qgis.QGIS_VERSION_INT >= 33800 else QVariant.Double
#: Writing takes the rest.
MEASURING_PERCENT = 90
AUTO = "auto"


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
        self.add(QgsProcessingParameterRasterLayer("ELEVATION", tr("Elevation")))
        self.add(QgsProcessingParameterFeatureSource("INPUT", tr("Features")))
        self.add(QgsProcessingParameterBoolean("CRATERS", tr("The features are craters"), False))
        self.add(
            QgsProcessingParameterField(
                "DIAMETER_FIELD", tr("Diameter field, for points"), parentLayerParameterName="INPUT", optional=True
            )
        )
        self.add(
            choice("DIAMETER_UNIT", tr("Diameter unit"), [AUTO, *METRES], AUTO),
            tr("auto reads _m or _km from the field's name"),
        )
        self.add(
            QgsProcessingParameterRasterLayer("CONFIDENCE", tr("Confidence"), optional=True),
            tr("by default the file beside the elevation"),
            advanced=True,
        )
        self.add(_optional_size("PIXEL_SIZE", tr("Pixel size (m), for a DEM with no CRS")), advanced=True)
        self.add(_optional_size("AREA_KM2", tr("Counting area (km²); by default the DEM's")), advanced=True)
        self.add(QgsProcessingParameterFeatureSink("OUTPUT", tr("Measured")))
        self.add(
            QgsProcessingParameterFileDestination(
                "DIAM",
                tr("Craterstats count"),
                "Craterstats (*.diam);;Craterstats, spatial (*.scc)",
                optional=True,
                createByDefault=False,
            )
        )

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        elevation = self.parameterAsRasterLayer(values, "ELEVATION", context)
        confidence = self.raster_path(values, "CONFIDENCE", context)
        terrain = Terrain(gdal_path(elevation), confidence, self.parameterAsDouble(values, "PIXEL_SIZE", context))
        source_file = SourceFile.of(self._input_layer(values, context))
        destination = Destination(values.get("OUTPUT"), context)
        destination.check_spares(source_file, terrain.files())
        count_path = self.parameterAsFileOutput(values, "DIAM", context)
        if count_path:
            _check_count_path(Path(count_path), [*source_file.files, *terrain.files()])

        source = self.parameterAsSource(values, "INPUT", context)
        source.setInvalidGeometryCheck(QgsFeatureRequest.InvalidGeometryCheck.GeometryNoCheck)
        originals = list(source.getFeatures())
        features = Features(
            name=source.sourceName(),
            fields=source.fields().names(),
            rows=[[plain(value) for value in feature.attributes()] for feature in originals],
            geometries=[wkb_of(feature.geometry()) for feature in originals],
            wkt=wkt_on(terrain, elevation.crs(), source.sourceCrs()),
        )
        as_craters = self.parameterAsBoolean(values, "CRATERS", context) or bool(count_path)

        def report_progress(fraction: float) -> None:
            check_cancelled(feedback)
            feedback.setProgress(MEASURING_PERCENT * fraction)

        craters = self._crater_options(values, context) if as_craters else None
        measured = measure_features(terrain, features, craters, report_progress)
        for note in measured.notes:
            feedback.pushWarning(note)
        if destination.path:
            measured.check_may_replace(destination.path)
        outputs = {}
        if count_path:
            area_km2 = self.parameterAsDouble(values, "AREA_KM2", context) or None
            for note in measured.write_count(Path(count_path), area_km2).notes:
                feedback.pushWarning(note)
            outputs["DIAM"] = count_path
        outputs["OUTPUT"] = self._write(source, originals, measured, destination, context)
        return outputs

    def _input_layer(self, values: Values, context: QgsProcessingContext) -> QgsVectorLayer | None:
        """A choice of only the selected features wraps the layer."""
        given = values["INPUT"]
        layer = given.source if isinstance(given, QgsProcessingFeatureSourceDefinition) else given
        return self.parameterAsVectorLayer({"INPUT": layer}, "INPUT", context)

    def _crater_options(self, values: Values, context: QgsProcessingContext) -> AsCraters:
        field = self.parameterAsString(values, "DIAMETER_FIELD", context)
        unit = self.parameterAsEnumString(values, "DIAMETER_UNIT", context)
        return AsCraters(field or None, None if unit == AUTO else unit)

    def _write(
        self,
        source: QgsProcessingFeatureSource,
        originals: list[QgsFeature],
        measured: Measured,
        destination: Destination,
        context: QgsProcessingContext,
    ) -> str:
        """Write the copy, and return Processing's name for it."""
        as_cell = as_spreadsheet_text if destination.is_csv else lambda value: value
        fields = QgsFields()
        for field in [*source.fields(), *(QgsField(name, DOUBLE) for name in measured.names)]:
            field.setName(as_cell(field.name()))
            fields.append(field)
        crs = source.sourceCrs()
        if not crs.isValid():
            crs = QgsCoordinateReferenceSystem.fromWkt(measured.features.wkt)
        for feature, row in zip(originals, measured.rows):
            feature.setAttributes([*map(as_cell, feature.attributes()), *row])
        values = {"OUTPUT": destination.value}
        sink, name = self.parameterAsSink(values, "OUTPUT", context, fields, source.wkbType(), crs)
        if sink is None or not sink.addFeatures(originals, QgsFeatureSink.Flag.FastInsert):
            raise MarsDEMError(tr("The measured layer could not be written: check the folder and the free disk."))
        return name


def _optional_size(name: str, label: str) -> QgsProcessingParameterNumber:
    return QgsProcessingParameterNumber(name, label, QgsProcessingParameterNumber.Type.Double, None, True, 0)


def _check_count_path(path: Path, inputs: list[Path]) -> None:
    check_replaceable([path], True, inputs)
    if not is_count_file(path):
        raise MarsDEMError(tr("{} is not a count's name: end it in .diam or .scc.").format(path))
