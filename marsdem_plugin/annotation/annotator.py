"""The drawing buttons. Points, lines and units use QGIS's own tools; craters take three clicks on the rim."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from qgis.core import Qgis, QgsGeometry, QgsPointXY, QgsProject, QgsRasterLayer, QgsVectorLayer, QgsVectorLayerUtils

from marsdem.analysis.shapes import circle_through
from marsdem.errors import MarsDEMError

from ..project.terrains import terrain_of
from ..text import file_stem, tr
from ..widgets.click_tool import ClickTool
from ..widgets.dialogs import ask_file
from ..widgets.tasks import TaskRunner
from . import export, layers, live


class Annotator:
    """Acts on the annotations of whichever layer ``elevation`` returns."""

    def __init__(self, runner: TaskRunner, elevation: Callable[[], QgsRasterLayer]) -> None:
        self._runner, self._iface, self._elevation = runner, runner.iface, elevation
        self.crater_tool = ClickTool(self._iface.mapCanvas(), self._rim, click_count=3)
        self.crater_tool.finished.connect(self._add_crater)
        self._craters_id = ""

    def annotate(self) -> dict[str, QgsVectorLayer]:
        """The annotation layers, made if there are none."""
        return layers.find(self._elevation()) or layers.create(self._elevation())

    def _existing(self) -> dict[str, QgsVectorLayer]:
        if found := layers.find(self._elevation()):
            return found
        raise MarsDEMError(tr("This image has no annotations yet: draw a point, line, unit or crater first."))

    def draw(self, kind: str) -> None:
        """Start drawing features of a kind."""
        layer = self.annotate().get(kind)
        if layer is None:
            raise MarsDEMError(tr("That layer was removed from the project: add it again from its GeoPackage."))
        layer.setCustomProperty(live.ELEVATION, self._elevation().id())
        QgsProject.instance().layerTreeRoot().findLayer(layer).setItemVisibilityCheckedParentRecursive(True)
        self._iface.setActiveLayer(layer)
        live.start_editing(layer)
        hints = {
            "point": tr("Click to place a point."),
            "crater": tr("Click three places on a crater's rim. Esc starts again."),
        }
        self._iface.statusBarIface().showMessage(
            hints.get(kind, tr("Click each corner, then right-click to finish.")), 15000
        )
        if kind == "crater":
            self._craters_id = layer.id()
            self._iface.mapCanvas().setMapTool(self.crater_tool)
        else:
            self._iface.actionAddFeature().trigger()

    def _circle(self, clicks: list[QgsPointXY]) -> list[QgsPointXY]:
        """The true circle through three places on the canvas, in canvas coordinates."""
        elevation, view = self._elevation(), self._iface.mapCanvas().mapSettings()
        points = [view.mapToLayerCoordinates(elevation, click) for click in clicks]
        ring = circle_through(terrain_of(elevation), np.array([[point.x(), point.y()] for point in points]))
        return [view.layerToMapCoordinates(elevation, QgsPointXY(x, y)) for x, y in ring]

    def _rim(self, clicks: list[QgsPointXY]) -> list[QgsPointXY]:
        try:
            return self._circle(clicks) if len(clicks) == 3 else clicks
        except MarsDEMError:
            return clicks

    def _add_crater(self, clicks: list[QgsPointXY]) -> None:
        with self._runner.reporting():
            layer, view = QgsProject.instance().mapLayer(self._craters_id), self._iface.mapCanvas().mapSettings()
            if layer is None:
                raise MarsDEMError(tr("The crater layer was removed: click Crater again."))
            rim = QgsGeometry.fromPolygonXY(
                [list(map(partial(view.mapToLayerCoordinates, layer), self._circle(clicks)))]
            )
            live.start_editing(layer)
            layer.beginEditCommand(tr("Add crater"))
            layer.addFeature(QgsVectorLayerUtils.createFeature(layer, rim, {}, layer.createExpressionContext()))
            layer.endEditCommand()
            layer.triggerRepaint()

    def refresh(self) -> None:
        """Measure every annotation on the chosen elevation."""
        count = sum(live.refresh(layer, self._elevation()) for layer in self._existing().values())
        self._runner.say(tr("Measured every feature again ({:,}). Save to keep the new values.").format(count))

    def save(self) -> None:
        """Save the edits of every annotation layer."""
        for layer in self._existing().values():
            if layer.isEditable() and not layer.commitChanges():
                raise MarsDEMError(
                    tr("{} could not be saved ({}): check the disk.").format(
                        layer.name(), " ".join(layer.commitErrors())
                    )
                )
        self._iface.actionPan().trigger()
        self._runner.say(tr("The annotations are saved."))

    def export(self) -> None:
        """Write the active layer's table, or the craters' if the active layer is not a vector layer."""
        found, layer = layers.find(self._elevation()), self._iface.activeLayer()
        if not isinstance(layer, QgsVectorLayer):
            layer = found.get("crater")
        if layer is None:
            raise MarsDEMError(tr("There is no table to export: select a vector layer in the Layers panel."))
        formats = {".csv": tr("CSV table")}
        if layer.customProperty(live.KIND) == "crater":
            formats[".diam"] = tr("Craterstats count")

        def write(path: Path) -> None:
            with self._runner.reporting():
                if path.suffix == ".diam":
                    said = export.export_count(layer, found.get("polygon"), self._elevation(), path)
                else:
                    said = export.export_table(layer, path)
                self._runner.say(said, Qgis.MessageLevel.Success)

        ask_file(
            self._iface.mainWindow(),
            tr("Export {}").format(layer.name()),
            file_stem(layer.name()).lower(),
            formats,
            write,
        )
