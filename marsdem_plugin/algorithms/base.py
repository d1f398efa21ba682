"""What MarsDEM's algorithms share."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProcessingParameterDefinition,
)
from qgis.PyQt.QtGui import QIcon

from marsdem.errors import MarsDEMError

from .. import ICON
from ..child.process import Cancelled
from ..project import roles, styles
from ..project.layer_files import gdal_path

Values = dict[str, Any]


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, role: str) -> None:
        super().__init__()
        self._role = role

    def postProcessLayer(
        self, layer: QgsMapLayer, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> None:
        layer.setCustomProperty(roles.ROLE, self._role)
        styles.colour(layer, self._role)


class Algorithm(QgsProcessingAlgorithm):
    """Subclasses implement ``work``, and may raise ``MarsDEMError`` from it."""

    def name(self) -> str:
        return type(self).__name__.lower()

    def createInstance(self) -> Algorithm:
        return type(self)()

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        """Do the job and return its outputs."""
        raise NotImplementedError

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        try:
            return self.work(values, context, feedback)
        except Cancelled:
            return {}
        except (MarsDEMError, OSError) as error:
            message = str(error)
        raise QgsProcessingException(message)

    def add(self, parameter: QgsProcessingParameterDefinition, text: str = "", advanced: bool = False) -> None:
        """Declare a parameter with its help."""
        parameter.setHelp(text)
        if advanced:
            parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        self.addParameter(parameter)

    def raster_path(self, values: Values, name: str, context: QgsProcessingContext) -> str | None:
        """The file of a raster parameter, or None where it was left empty."""
        layer = self.parameterAsRasterLayer(values, name, context)
        return None if layer is None else gdal_path(layer)

    def style_when_loaded(self, path: str, role: str, is_relative: bool, context: QgsProcessingContext) -> None:
        """Name and colour an output, if Processing is going to load it."""
        if context.willLoadLayerOnCompletion(path):
            details = context.layerToLoadOnCompletionDetails(path)
            details.name, details.forceName = styles.title(role, is_relative), True
            details.setPostProcessor(_STYLERS.setdefault(f"{path}|{role}", _Styler(role)))


#: Python must keep each one alive until Processing has loaded its layer.
_STYLERS: dict[str, _Styler] = {}
