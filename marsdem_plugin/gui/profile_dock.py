"""The profile panel, and its line and cursor on the map."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsFeedback,
    QgsGeometry,
    QgsPointXY,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtCore import QEvent
from qgis.PyQt.QtWidgets import QHBoxLayout, QPushButton, QVBoxLayout, QWidget

from marsdem.analysis.morphometry.profile import Profile, trace
from marsdem.analysis.rounding import plus_minus
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError, ReferenceUnreachableError
from marsdem.options import GLOBAL_REFERENCES
from marsdem.rasters.locations import is_remote
from marsdem.reference.patch import reference_at

from ..project.features import shapes_of
from ..project.stored_paths import find_stored
from ..project.terrains import terrain_of
from ..text import tr, unreachable
from ..widgets.click_tool import ClickTool, Sketch
from ..widgets.dialogs import ask_file, plain_label
from ..widgets.figure_files import figure_formats
from ..widgets.profile_plot import NO_CURSOR, ProfilePlot
from ..widgets.tasks import TaskRunner

#: The cursor follows the pointer on the map while it is this near the line.
NEAR_PX = 25


class ProfileDock(QgsDockWidget):
    """Profiles of whichever layer ``elevation`` returns."""

    def __init__(self, runner: TaskRunner, elevation: Callable[[], QgsRasterLayer]) -> None:
        super().__init__(tr("MarsDEM profile"))
        self.setObjectName("MarsDEMProfile")
        self._runner = runner
        self._elevation = elevation
        self._canvas = runner.iface.mapCanvas()
        #: The profile's samples (n, 2), in the canvas's CRS.
        self._on_canvas = np.empty((0, 2))
        self.plot = ProfilePlot()
        self.readout = plain_label()
        self.tool = ClickTool(self._canvas)
        self.sketch = Sketch(self._canvas)
        self._lay_out()
        self.tool.finished.connect(self._profile_clicks)
        self.plot.moved.connect(self._show_cursor)
        self._canvas.xyCoordinates.connect(self._follow_pointer)
        self._canvas.destinationCrsChanged.connect(self.clear)

    def start(self) -> None:
        """Profile the selected line if there is one, and otherwise let the user draw one."""
        layer = self._runner.iface.activeLayer()
        has_lines = isinstance(layer, QgsVectorLayer) and layer.geometryType() == Qgis.GeometryType.Line
        if not (has_lines and layer.selectedFeatureCount()):
            self.draw()
            return
        line = layer.selectedFeatures()[0].geometry()
        self._show_profile(line.mergeLines() if line.isMultipart() else line, layer.crs())

    def draw(self) -> None:
        """Let the user draw a line."""
        self._elevation()  # This raises now, and not after the drawing, if there is none.
        self.setUserVisible(True)
        self._canvas.setMapTool(self.tool)

    def clear(self) -> None:
        """Remove the profile from the panel and the map."""
        self._on_canvas = np.empty((0, 2))
        self.plot.show_profile(None)
        self.sketch.show_line([])

    def closeEvent(self, event: QEvent) -> None:
        self.clear()
        self._canvas.unsetMapTool(self.tool)
        super().closeEvent(event)

    def _lay_out(self) -> None:
        row = QHBoxLayout()
        row.addWidget(self.readout, 1)
        for label, action in {tr("Draw another"): self.draw, tr("Export…"): self._export}.items():
            button = QPushButton(label)
            button.clicked.connect(self._runner.guarded(action))
            row.addWidget(button)
        self.setWidget(QWidget())
        column = QVBoxLayout(self.widget())
        column.addWidget(self.plot, 1)
        column.addLayout(row)

    def _profile_clicks(self, clicks: list[QgsPointXY]) -> None:
        with self._runner.reporting():
            elevation = self._elevation()
            view = self._canvas.mapSettings()
            line = QgsGeometry.fromPolylineXY([view.mapToLayerCoordinates(elevation, click) for click in clicks])
            self._show_profile(line, elevation.crs())

    def _show_profile(self, line: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> None:
        elevation = self._elevation()
        terrain = terrain_of(elevation)
        profile = _trace_line(elevation, line, crs)
        view = self._canvas.mapSettings()
        points = [view.layerToMapCoordinates(elevation, QgsPointXY(x, y)) for x, y in profile.points]
        self._on_canvas = np.array([[point.x(), point.y()] for point in points])
        self.sketch.show_line(points)
        self.plot.show_profile(profile, terrain.is_relative)
        self.setUserVisible(True)
        self._add_reference(terrain, profile, download=False)

    def _add_reference(self, terrain: Terrain, profile: Profile, download: bool) -> None:
        """A layer may come from anyone, so the reference that it names is downloaded only when the user asks."""
        reference = _reference_of(terrain)
        if reference is None:
            return

        def read(_feedback: QgsFeedback) -> np.ndarray | None:
            x, y = profile.points.T
            try:
                return reference_at(reference, terrain.crs, x, y, download=download)
            except ReferenceUnreachableError:
                return None

        def show(heights_m: np.ndarray | None) -> None:
            if self.plot.profile is not profile:
                return
            if heights_m is not None:
                self.plot.show_profile(profile, reference_m=heights_m)
            elif download:
                raise MarsDEMError(unreachable(reference))
            else:
                text = tr("{} is not stored here, so the profile does not show it.").format(reference.upper())
                offer = {tr("Download it"): lambda: self._add_reference(terrain, profile, download=True)}
                self._runner.say(text, Qgis.MessageLevel.Info, offer)

        self._runner.start(tr("Reading the reference"), read, show)

    def _follow_pointer(self, pointer: QgsPointXY) -> None:
        if not self._on_canvas.size:
            return
        distances = np.linalg.norm(self._on_canvas - [pointer.x(), pointer.y()], axis=1)
        is_near = distances.min() < NEAR_PX * self._canvas.mapUnitsPerPixel()
        self.plot.set_cursor(int(distances.argmin()) if is_near else NO_CURSOR)

    def _show_cursor(self, index: int) -> None:
        profile = self.plot.profile
        self.sketch.show_points([])
        if profile is None:
            self.readout.clear()
        elif index == NO_CURSOR:
            self.readout.setText(_describe_profile(profile))
        else:
            self.sketch.show_points([QgsPointXY(*self._on_canvas[index])])
            self.readout.setText(_describe_sample(profile, index))

    def _export(self) -> None:
        def write(path: Path) -> None:
            with self._runner.reporting():
                self.plot.export(path)
                self._runner.say(tr("Wrote {}.").format(path.name))

        if self.plot.profile is None:
            raise MarsDEMError(tr("There is no profile to export: draw a line first."))
        formats = {**figure_formats(), ".csv": tr("CSV table")}
        ask_file(self, tr("Export the profile"), "profile", formats, write)


def _reference_of(terrain: Terrain) -> str | None:
    """What a prediction was anchored to: ``mola``, ``hrsc``, or a file that is on this computer."""
    provenance = terrain.provenance
    if provenance is None or not provenance.has_reference or not terrain.wkt:
        return None
    if provenance.reference in GLOBAL_REFERENCES:
        return provenance.reference
    path = find_stored(provenance.reference, Path(terrain.path).parent)
    return None if path is None or is_remote(path) else path


def _trace_line(elevation: QgsRasterLayer, line: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> Profile:
    terrain = terrain_of(elevation)
    (shape,) = shapes_of(terrain, elevation.crs(), [line], crs)
    if shape and len(shape.parts) > 1:
        raise MarsDEMError(tr("The line has separate parts: split it with Multipart to Singleparts, and select one."))
    profile = trace(terrain, shape.parts[0]) if shape else None
    if profile is None or not np.isfinite(profile.elevation_m).any() or not profile.distance_m[-1] > 0:
        raise MarsDEMError(tr("The line crosses no heights: draw it on {}.").format(elevation.name()))
    return profile


def _describe_profile(profile: Profile) -> str:
    relief_m = np.nanmax(profile.elevation_m) - np.nanmin(profile.elevation_m)
    return tr("{:,.0f} m long, with {:,.1f} m of relief").format(profile.distance_m[-1], relief_m)


def _describe_sample(profile: Profile, index: int) -> str:
    height_m = profile.elevation_m[index]
    confidence = profile.confidence[index]
    phrases = [tr("At {:,.0f} m").format(profile.distance_m[index])]
    if np.isfinite(height_m):
        phrases.append(tr("height {}").format(plus_minus(height_m, profile.sigma_m[index])))
    else:
        phrases.append(tr("no data"))
    if np.isfinite(confidence):
        phrases.append(tr("confidence {:.2f}").format(confidence))
    return ", ".join(phrases)
