"""``marsdem:compare``."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
)

from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable, publishing
from marsdem.layers.geotiff import move_layer
from marsdem.rasters.raster import Raster

from ..child import engine
from ..project import styles
from ..text import tr
from .base import Algorithm, Values
from .predict import check_geotiff


def _scores() -> dict[str, str]:
    """The scores that are outputs, with their labels."""
    return {
        "bias_m": tr("Bias (m)"),
        "rmse_m": tr("RMSE (m)"),
        "mae_m": tr("MAE (m)"),
        "reference_rmse_m": tr("RMSE of the reference alone (m)"),
        "flat_rmse_m": tr("RMSE of flat ground (m)"),
    }


class Compare(Algorithm):
    """``marsdem compare``."""

    def displayName(self) -> str:
        return tr("Compare with a stereo DTM")

    def shortHelpString(self) -> str:
        return tr("Scores a predicted elevation against a stereo DTM, beside flat ground and the reference alone.")

    def initAlgorithm(self, _configuration: Any = None) -> None:
        self.add(QgsProcessingParameterRasterLayer("PREDICTION", tr("Predicted elevation")))
        self.add(QgsProcessingParameterRasterLayer("TRUTH", tr("Stereo DTM")))
        self.add(
            QgsProcessingParameterRasterLayer("REFERENCE", tr("Reference DEM"), optional=True),
            tr("by default the one that the prediction was anchored to"),
        )
        self.add(QgsProcessingParameterRasterDestination("DIFFERENCE", styles.title("difference")))
        self.add(QgsProcessingParameterFileDestination("REPORT", tr("Report"), "HTML (*.html)"))
        for name, label in _scores().items():
            self.addOutput(QgsProcessingOutputNumber(name.upper(), label))

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        prediction = self.raster_path(values, "PREDICTION", context) or ""
        truth = self.raster_path(values, "TRUTH", context) or ""
        reference = self.raster_path(values, "REFERENCE", context)
        difference = self.parameterAsOutputLayer(values, "DIFFERENCE", context)
        report = self.parameterAsFileOutput(values, "REPORT", context)
        check_geotiff(difference)
        if Path(report).suffix.lower() not in (".html", ".htm"):
            raise MarsDEMError(tr("{} is not a web page's name: end it in .html.").format(report))
        inputs = [file for path in (prediction, truth, reference) if path for file in Raster(path).files()]
        check_replaceable([Path(difference), Path(report)], True, inputs)
        with tempfile.TemporaryDirectory() as scratch:
            flags = [f"--reference={reference}"] if reference else []
            done = engine.compare(prediction, truth, scratch, feedback, *flags)
            move_layer(Path(done["difference"]), Path(difference))
            with publishing(Path(report)) as draft:
                shutil.move(done["report"], draft)
        scores = done["scores"]
        for note in scores["notes"]:
            feedback.pushWarning(note)
        self.style_when_loaded(difference, "difference", False, context)
        return {"DIFFERENCE": difference, "REPORT": report, **{name.upper(): scores.get(name) for name in _scores()}}
