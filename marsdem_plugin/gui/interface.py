"""Everything that the plugin adds to QGIS's window."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qgis.core import QgsApplication, QgsExpression, QgsProject
from qgis.gui import QgisInterface
from qgis.PyQt import sip
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QAction

from .. import ICON
from ..annotation import live
from ..predict.predictor import Predictor
from ..project import results
from ..text import tr
from ..widgets.tasks import TaskRunner
from .dock import Dock

MENU = "&MarsDEM"


def _open_algorithm(name: str) -> None:
    import processing  # One of QGIS's own plugins, which may load after this one.

    processing.execAlgorithmDialog(f"marsdem:{name}")


class Interface:
    """The toolbar, the Raster menu's entries and the two panels."""

    def __init__(self, iface: QgisInterface) -> None:
        self._iface, self.runner = iface, TaskRunner(iface)
        self.predictor = Predictor(self.runner)
        self.dock, self._function = Dock(self.runner, self.predictor), live.MeasureFunction()
        self.profile = self.dock.map_tab.profile
        QgsExpression.registerFunction(self._function)
        iface.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.dock)
        iface.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, self.profile)
        self.dock.hide()
        self.profile.hide()

        self.actions: dict[str, QAction] = {}
        self._add("predict", tr("Predict DEM"), lambda: self.dock.predict_tab.predict(iface.activeLayer()), QIcon(ICON))
        panel = self._add("panel", tr("MarsDEM panel"), None, QgsApplication.getThemeIcon("mActionOptions.svg"))
        self.dock.setToggleVisibilityAction(panel)
        self._add("annotate", tr("Annotate"), self._annotate)
        self._add("sample", tr("Load sample"), self._load_sample)
        dialogs = {
            "measure": tr("Measure terrain…"),
            "compare": tr("Compare with a stereo DTM…"),
            "export": tr("Export ONNX…"),
            "install": tr("Install packages…"),
        }
        for name, label in dialogs.items():
            self._add(name, label, partial(_open_algorithm, name))
        self._toolbar = iface.addToolBar("MarsDEM")
        self._toolbar.setObjectName("MarsDEMToolbar")
        self._toolbar.addActions([self.actions["predict"], panel])
        self._toolbar.widgetForAction(self.actions["predict"]).setToolButtonStyle(
            Qt.ToolButtonStyle.ToolButtonTextBesideIcon
        )
        QgsProject.instance().cleared.connect(self.profile.clear)
        QgsProject.instance().layersRemoved.connect(results.forget_terrains)

    def _add(self, name: str, label: str, slot: Callable[[], object] | None, icon: QIcon | None = None) -> QAction:
        self.actions[name] = action = QAction(icon or QIcon(), label, self._iface.mainWindow())
        action.setObjectName(f"marsdem_{name}")
        if slot:
            action.triggered.connect(self.runner.guarded(slot))
        self._iface.addPluginToRasterMenu(MENU, action)
        self._iface.registerMainWindowAction(action, "")
        return action

    def _show_tab(self, index: int) -> None:
        self.dock.tabs.setCurrentIndex(index)
        self.dock.setUserVisible(True)

    def _annotate(self) -> None:
        self.dock.map_tab.annotator.annotate()
        self._show_tab(1)

    def _load_sample(self) -> None:
        self.predictor.load_sample()
        self._show_tab(0)

    def remove(self) -> None:
        """Leave QGIS as it was found."""
        canvas, tools = self._iface.mapCanvas(), (self.profile.tool, self.dock.map_tab.annotator.crater_tool)
        self.runner.close()
        QgsProject.instance().layersRemoved.disconnect(results.forget_terrains)
        results.forget_terrains()
        QgsExpression.unregisterFunction(live.FUNCTION)
        for tool in tools:
            canvas.unsetMapTool(tool)
        for owner in (*tools, self.profile):
            for band in owner.bands:
                canvas.scene().removeItem(band)
        for action in self.actions.values():
            self._iface.removePluginRasterMenu(MENU, action)
            self._iface.unregisterMainWindowAction(action)
        for dock in (self.dock, self.profile):
            self._iface.removeDockWidget(dock)
        for part in (self.dock, self.profile, self._toolbar, *tools, *self.actions.values()):
            sip.delete(part)
