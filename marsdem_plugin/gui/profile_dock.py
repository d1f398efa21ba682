"""The profile panel, and its line and cursor on the map."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsGeometry, QgsPointXY, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import QEvent
from qgis.PyQt.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from marsdem.analysis.morphometry.profile import Profile, trace
from marsdem.errors import MarsDEMError
from marsdem.reference.patch import reference_at

from ..project.features import shapes_of
from ..project.results import terrain_of
from ..text import tr
from ..widgets.click_tool import ClickTool, rubber_band
from ..widgets.dialogs import ask_file, plain_label
from ..widgets.profile_plot import ProfilePlot
from ..widgets.tasks import TaskRunner

#: The cursor follows the pointer on the map while it is this near the line.
NEAR_PX = 25


class ProfileDock(QgsDockWidget):
    """Profiles of whichever layer ``elevation`` returns."""

    def __init__(self, runner: TaskRunner, elevation: Callable[[], QgsRasterLayer]) -> None:
        super().__init__(tr("MarsDEM profile"))
        self.setObjectName("MarsDEMProfile")
        self._runner, self._elevation, self._canvas = runner, elevation, runner.iface.mapCanvas()
        self.plot, self.readout, self.tool = ProfilePlot(), plain_label(), ClickTool(self._canvas)
        self.bands = rubber_band(self._canvas), rubber_band(self._canvas, Qgis.GeometryType.Point)
        self._on_canvas = np.empty((0, 2))
        body, row = QWidget(), QHBoxLayout()
        row.addWidget(self.readout, 1)
        for label, action in {tr("Draw another"): self.draw, tr("Export…"): self._export}.items():
            button = QPushButton(label)
            button.clicked.connect(runner.guarded(action))
            row.addWidget(button)
        column = QVBoxLayout(body)
        column.addWidget(self.plot, 1)
        column.addLayout(row)
        self.setWidget(body)
        self.tool.finished.connect(self._drawn)
        self.plot.moved.connect(self._mark)
        self._canvas.xyCoordinates.connect(self._follow)
        self._canvas.destinationCrsChanged.connect(self.clear)

    def start(self) -> None:
        """Profile the selected line if there is one, and otherwise let the user draw one."""
        layer = self._runner.iface.activeLayer()
        if (
            isinstance(layer, QgsVectorLayer)
            and layer.geometryType() == Qgis.GeometryType.Line
            and layer.selectedFeatureCount()
        ):
            line = layer.selectedFeatures()[0].geometry()
            self._profile(line.mergeLines() if line.isMultipart() else line, layer.crs())
        else:
            self.draw()

    def draw(self) -> None:
        """Let the user draw a line."""
        terrain_of(self._elevation())
        self.setUserVisible(True)
        self._canvas.setMapTool(self.tool)

    def clear(self) -> None:
        """Remove the profile from the panel and the map."""
        self._on_canvas = np.empty((0, 2))
        self.plot.show_profile(None)
        self.bands[0].reset()

    def closeEvent(self, event: QEvent) -> None:
        self.clear()
        self._canvas.unsetMapTool(self.tool)
        super().closeEvent(event)

    def _drawn(self, clicks: list[QgsPointXY]) -> None:
        with self._runner.reporting():
            elevation, view = self._elevation(), self._canvas.mapSettings()
            line = QgsGeometry.fromPolylineXY([view.mapToLayerCoordinates(elevation, click) for click in clicks])
            self._profile(line, elevation.crs())

    def _profile(self, line: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        elevation = self._elevation()
        terrain = terrain_of(elevation)
        (shape,) = shapes_of(terrain, elevation.crs(), [line], crs)
        if shape and len(shape.parts) > 1:
            raise MarsDEMError(
                tr("The line has separate parts: split it with Multipart to Singleparts, and select one.")
            )
        profile = trace(terrain, shape.parts[0]) if shape else None
        if profile is None or not (np.isfinite(profile.elevation_m).any() and profile.distance_m[-1] > 0):
            raise MarsDEMError(tr("The line crosses no heights: draw it on {}.").format(elevation.name()))
        view = self._canvas.mapSettings()
        points = [view.layerToMapCoordinates(elevation, QgsPointXY(x, y)) for x, y in profile.points]
        self._on_canvas = np.array([[point.x(), point.y()] for point in points])
        self.bands[0].setToGeometry(QgsGeometry.fromPolylineXY(points))
        self.plot.show_profile(profile, terrain.is_relative)
        self.setUserVisible(True)
        reference = terrain.provenance.find_reference(terrain.path) if terrain.provenance else None
        if terrain.wkt and reference:
            x, y = profile.points.T
            self._runner.start(
                tr("Reading the reference"),
                lambda _: reference_at(reference, terrain.crs, x, y),
                lambda heights: self._add_reference(profile, heights),
            )

    def _add_reference(self, profile: Profile, heights_m: np.ndarray) -> None:
        if self.plot.profile is profile:
            self.plot.show_profile(profile, reference_m=heights_m)

    def _follow(self, pointer: QgsPointXY) -> None:
        if self._on_canvas.size:
            distances = np.hypot(*(self._on_canvas - [pointer.x(), pointer.y()]).T)
            self.plot.set_cursor(
                int(distances.argmin()) if distances.min() < NEAR_PX * self._canvas.mapUnitsPerPixel() else -1
            )

    def _mark(self, index: int) -> None:
        profile = self.plot.profile
        self.bands[1].reset(Qgis.GeometryType.Point)
        if profile is None:
            self.readout.clear()
        elif index < 0:
            relief_m = np.nanmax(profile.elevation_m) - np.nanmin(profile.elevation_m)
            self.readout.setText(
                tr("{:,.0f} m long, with {:,.1f} m of relief").format(profile.distance_m[-1], relief_m)
            )
        else:
            self.bands[1].addPoint(QgsPointXY(*self._on_canvas[index]))
            height_m, confidence = profile.elevation_m[index], profile.confidence[index]
            words = [tr("At {:,.0f} m").format(profile.distance_m[index])]
            words.append(tr("height {:,.1f} m").format(height_m) if np.isfinite(height_m) else tr("no data"))
            if np.isfinite(confidence):
                words.append(tr("confidence {:.2f}").format(confidence))
            self.readout.setText(", ".join(words))

    def _export(self) -> None:
        def write(path: Path) -> None:
            with self._runner.reporting():
                self.plot.export(path)
                self._runner.say(tr("Wrote {}.").format(path.name))

        if self.plot.profile is None:
            raise MarsDEMError(tr("There is no profile to export: draw a line first."))
        formats = {".png": tr("PNG picture"), ".svg": tr("SVG drawing"), ".csv": tr("CSV table")}
        ask_file(self, tr("Export the profile"), "profile", formats, write)
