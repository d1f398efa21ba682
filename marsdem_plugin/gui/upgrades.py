"""Bringing layers that an earlier release saved up to date, as they enter the project."""

from __future__ import annotations

from qgis.core import QgsMapLayer, QgsProject
from qgis.PyQt.QtCore import QObject

from ..annotation import layers
from ..predict import preferences
from ..project.roles import kind_of
from ..widgets.tasks import TaskRunner


class Upgrades(QObject):
    """Opening a project changes no file. An annotation table gains its missing fields when it is first edited."""

    def __init__(self, runner: TaskRunner) -> None:
        super().__init__()
        self._runner = runner
        QgsProject.instance().layersAdded.connect(self._adopt)
        self._adopt(list(QgsProject.instance().mapLayers().values()))

    def _adopt(self, added: list[QgsMapLayer]) -> None:
        for layer in added:
            layers.forget_image_path(layer)
            preferences.forget_absolute_paths(layer)
            if kind_of(layer):
                layer.beforeEditingStarted.connect(self._upgrade_table)

    def _upgrade_table(self) -> None:
        with self._runner.reporting():
            layers.upgrade(self.sender())
