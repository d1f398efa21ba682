"""The MarsDEM panel."""

from __future__ import annotations

from qgis.core import QgsRasterLayer
from qgis.gui import QgsDockWidget, QgsScrollArea
from qgis.PyQt.QtWidgets import QFrame, QHBoxLayout, QProgressBar, QPushButton, QTabWidget, QVBoxLayout, QWidget

from ..child import engine
from ..predict.predictor import Predictor
from ..project import results
from ..text import duration, tr
from ..widgets.tasks import TaskRunner
from .map_tab import MapTab
from .predict_tab import PredictTab


class Dock(QgsDockWidget):
    """Two tabs, over the progress of whatever is running."""

    def __init__(self, runner: TaskRunner, predictor: Predictor) -> None:
        super().__init__("MarsDEM")
        self.setObjectName("MarsDEMDock")
        self._runner, self._left = runner, ""
        self.predict_tab, self.map_tab, self.tabs = PredictTab(runner, predictor), MapTab(runner), QTabWidget()
        for title, tab in {tr("Predict"): self.predict_tab, tr("Map"): self.map_tab}.items():
            scroller = QgsScrollArea()
            scroller.setFrameShape(QFrame.Shape.NoFrame)
            scroller.setWidget(tab)
            scroller.setWidgetResizable(True)
            scroller.setVerticalOnly(True)
            self.tabs.addTab(scroller, title)
        self.tabs.setMinimumWidth(58 * self.fontMetrics().averageCharWidth())
        self._running, self._bar, cancel = QWidget(visible=False), QProgressBar(), QPushButton(tr("Cancel"))
        row = QHBoxLayout(self._running)
        row.addWidget(self._bar)
        row.addWidget(cancel)
        self.setWidget(QWidget())
        column = QVBoxLayout(self.widget())
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.tabs)
        column.addWidget(self._running)
        cancel.clicked.connect(runner.cancel)
        runner.changed.connect(self._show_progress)
        predictor.told.connect(self._note_time_left)
        predictor.predicted.connect(self._offer_tools)

    def _note_time_left(self, _image_id: str, event: engine.Event) -> None:
        self._left = tr(", {} left").format(duration(event["seconds_left"])) if event["event"] == "progress" else ""

    def _show_progress(self) -> None:
        self._running.setVisible(bool(self._runner.tasks))
        for task in self._runner.tasks[-1:]:
            self._bar.setValue(int(task.progress()))
            self._bar.setFormat(f"{task.title}: %p%{self._left}" if task.progress() else f"{task.title}…")

    def _offer_tools(self, layer: QgsRasterLayer) -> None:
        if results.is_elevation(layer):
            self.map_tab.layers.setLayer(layer)
