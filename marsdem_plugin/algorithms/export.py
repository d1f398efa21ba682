"""``marsdem:export``."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
)

from marsdem.models.store.catalogue import list_models

from ..child import engine
from ..text import tr
from .base import Algorithm, Values
from .options import choice


class Export(Algorithm):
    """``marsdem export``."""

    def displayName(self) -> str:
        return tr("Export ONNX")

    def shortHelpString(self) -> str:
        return tr(
            "Turns a PyTorch checkpoint, or a published MarsDEMNet model, into an ONNX file that is checked against "
            "it. The bundled model is copied as it is."
        )

    def initAlgorithm(self, _configuration: Any = None) -> None:
        names = [entry.name for entry in list_models()]
        self.add(QgsProcessingParameterFile("CHECKPOINT", tr("Checkpoint (.pt)"), optional=True))
        self.add(choice("MODEL", tr("Otherwise this model"), names, names[-1]))
        self.add(QgsProcessingParameterBoolean("FP16", tr("Half precision, for a GPU"), False))
        self.add(
            QgsProcessingParameterBoolean("DEEPNESS", tr("Fixed sides, for the Deepness plugin"), False),
            tr("For U-Nets only. The file takes square tiles of the size it was trained on, and normalises them."),
        )
        self.add(QgsProcessingParameterFileDestination("OUTPUT", tr("ONNX model"), "ONNX (*.onnx)"))

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        model = self.parameterAsFile(values, "CHECKPOINT", context)
        if not model:
            model = self.parameterAsEnumString(values, "MODEL", context)
        words = ["export", f"--output={self.parameterAsFileOutput(values, 'OUTPUT', context)}", "--overwrite"]
        if self.parameterAsBoolean(values, "FP16", context):
            words.append("--fp16")
        if self.parameterAsBoolean(values, "DEEPNESS", context):
            words.append("--deepness")
        return {"OUTPUT": engine.call([*words, "--", model], feedback)["path"]}
