"""``marsdem:predict``."""

from __future__ import annotations

import html
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingUtils,
)

from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable
from marsdem.layers.geotiff import move_layer
from marsdem.models.store.catalogue import list_models
from marsdem.options import BUNDLED_MODEL, DECLARATIONS, Options

from ..child import engine
from ..predict.sources import bounds_of, source_of
from ..project import results, styles
from ..text import tr
from .base import Algorithm, Values

MAPS, PATCHES = ("elevation", "slope", "roughness", "confidence"), ("patch_relief", "patch_slope_direction")
#: The options that become a parameter just as they are declared.
PLAIN = [name for name in DECLARATIONS if name not in ("model", "reference", "bounds", "overwrite")]


def choice(name: str, label: str, names: list[str], default: str) -> QgsProcessingParameterEnum:
    """A parameter that takes one of some names."""
    return QgsProcessingParameterEnum(name, label, names, defaultValue=default, usesStaticStrings=True)


def _parameter(name: str) -> QgsProcessingParameterDefinition:
    declared, default = DECLARATIONS[name], getattr(Options(), name)
    key, label = name.upper(), tr(declared.label)
    if declared.choices:
        return choice(key, label, list(declared.choices), default)
    if declared.kind is bool:
        return QgsProcessingParameterBoolean(key, label, default)
    if declared.limits:
        kinds = QgsProcessingParameterNumber.Type
        kind = kinds.Integer if declared.kind is int else kinds.Double
        return QgsProcessingParameterNumber(key, label, kind, None, True, *declared.limits)
    return QgsProcessingParameterFile(key, label, optional=True)


def check_geotiff(path: str) -> None:
    """Refuse a name that promises another format."""
    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise MarsDEMError(tr("{} is not a GeoTIFF's name: end it in .tif.").format(path))


class Predict(Algorithm):
    """The Predict DEM click, for batches, models and ``qgis_process``."""

    def displayName(self) -> str:
        return tr("Predict DEM")

    def shortHelpString(self) -> str:
        models = (
            f"<p><b>{model.name}</b>: {html.escape(f'{model.title}. {model.details}')}</p>" for model in list_models()
        )
        return tr("Predicts elevation, slope, roughness and confidence from one map-projected Mars image.") + "".join(
            models
        )

    def initAlgorithm(self, _configuration: Any = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("INPUT", tr("Image")))
        self.add(QgsProcessingParameterRasterLayer("REFERENCE", tr("Reference DEM, in place of MOLA"), optional=True))
        self.add(
            choice("GLOBAL_REFERENCE", tr("Otherwise anchor to"), ["auto", "mola", "hrsc", "none"], "auto"),
            tr("auto is MOLA, or relative heights for an image with no CRS"),
        )
        self.add(choice("MODEL", tr("Model"), [model.name for model in list_models()], BUNDLED_MODEL))
        self.add(
            QgsProcessingParameterFile("MODEL_FILE", tr("Model file (.onnx or .pt)"), optional=True), advanced=True
        )
        self.add(QgsProcessingParameterExtent("EXTENT", tr("Area"), optional=True))
        for name in PLAIN:
            self.add(_parameter(name), tr(DECLARATIONS[name].help), advanced=name not in ("sun_azimuth", "incidence"))
        for role in MAPS + PATCHES:
            label = styles.title(role)
            self.add(
                QgsProcessingParameterRasterDestination(role.upper(), label, None, role != "elevation", role in MAPS)
            )

    def _options(self, values: Values, context: QgsProcessingContext, image: Any) -> Options:
        readers = {float: self.parameterAsDouble, int: self.parameterAsInt, bool: self.parameterAsBoolean}
        chosen: dict[str, Any] = {}
        for name in PLAIN:
            declared = DECLARATIONS[name]
            if self.parameterAsString(values, name.upper(), context):
                text = self.parameterAsEnumString if declared.choices else self.parameterAsFile
                chosen[name] = readers.get(declared.kind, text)(values, name.upper(), context)  # type: ignore[call-overload]
        planet = self.parameterAsEnumString(values, "GLOBAL_REFERENCE", context)
        area = self.parameterAsExtent(values, "EXTENT", context, image.crs())
        return Options(
            model=self.parameterAsFile(values, "MODEL_FILE", context)
            or self.parameterAsEnumString(values, "MODEL", context),
            reference=self.raster_path(values, "REFERENCE", context) or (None if planet == "auto" else planet),
            bounds=None if area.isNull() else bounds_of(area),
            **chosen,
        )

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        image = self.parameterAsRasterLayer(values, "INPUT", context)
        source, options = source_of(image), self._options(values, context, image)
        paths = {role: self.parameterAsOutputLayer(values, role.upper(), context) for role in MAPS + PATCHES}
        wanted = {role: path for role, path in paths.items() if path}
        for path in wanted.values():
            check_geotiff(path)
        if len(set(wanted.values())) < len(wanted):
            raise MarsDEMError(tr("Two outputs have the same file: give each its own."))
        check_replaceable(map(Path, wanted.values()), True, [source.uri, options.reference or ""])

        def log(event: engine.Event) -> None:
            if event["event"] == "start":
                feedback.pushInfo(f"{engine.describe_device(event)} {engine.describe_sun(event)}")
            elif event["event"] == "note":
                feedback.pushWarning(event["message"])

        for note in source.notes:
            feedback.pushWarning(note)
        beside = Path(wanted["elevation"]).absolute().parent
        beside.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=beside, prefix=".marsdem") as scratch:
            path = source.fetch(Path(scratch), options.bounds, feedback)
            done = engine.predict(path, scratch, options, feedback, log)
            if "elevation" not in done["layers"]:
                wanted = self._patch_outputs(wanted, done, context, feedback)
            delivered = {role: path for role, path in wanted.items() if role in done["layers"]}
            for role, path in delivered.items():
                move_layer(Path(done["layers"][role]), Path(path))
                self.style_when_loaded(path, role, results.provenance_of(done).is_relative, context)
        unmade = set(paths.values()) - set(delivered.values())
        context.setLayersToLoadOnCompletion(
            {path: how for path, how in context.layersToLoadOnCompletion().items() if path not in unmade}
        )
        return {role.upper(): path for role, path in delivered.items()}

    def _patch_outputs(
        self, wanted: dict[str, str], done: engine.Event, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, str]:
        """A forest gives other layers than were asked for by default: they take the elevation's place."""
        feedback.pushWarning(tr("This model gives relief and slope direction for each patch, and no elevation."))
        paths = {
            role: wanted.get(role) or QgsProcessingUtils.generateTempFilename(f"{role}.tif") for role in done["layers"]
        }
        if context.willLoadLayerOnCompletion(wanted["elevation"]):
            for role, path in paths.items():
                context.addLayerToLoadOnCompletion(
                    path, QgsProcessingContext.LayerDetails(role, context.project(), role.upper())
                )
        return paths
