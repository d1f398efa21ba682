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

from marsdem.models.store.published import PUBLISHED

from ..child import engine
from ..text import tr
from .base import Algorithm, Values
from .predict import choice


class Export(Algorithm):
    """``marsdem export``."""

    def displayName(self) -> str:
        return tr("Export ONNX")

    def shortHelpString(self) -> str:
        return tr(
            "Turns a PyTorch checkpoint, or a published MarsDEMNet model, into an ONNX file that is checked against it."
        )

    def initAlgorithm(self, _configuration: Any = None) -> None:
        self.add(QgsProcessingParameterFile("CHECKPOINT", tr("Checkpoint (.pt)"), optional=True))
        self.add(choice("MODEL", tr("Otherwise this published model"), list(PUBLISHED), list(PUBLISHED)[-1]))
        self.add(QgsProcessingParameterBoolean("FP16", tr("Half precision, for a GPU"), False))
        self.add(QgsProcessingParameterFileDestination("OUTPUT", tr("ONNX model"), "ONNX (*.onnx)"))

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        model = self.parameterAsFile(values, "CHECKPOINT", context) or self.parameterAsEnumString(
            values, "MODEL", context
        )
        words = ["export", f"--output={self.parameterAsFileOutput(values, 'OUTPUT', context)}", "--overwrite"]
        words += ["--fp16"] * self.parameterAsBoolean(values, "FP16", context)
        return {"OUTPUT": engine.call([*words, "--", model], feedback)["path"]}
