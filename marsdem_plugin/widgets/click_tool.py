"""A map tool that collects clicks."""

from __future__ import annotations

from collections.abc import Callable

from qgis.core import Qgis, QgsGeometry, QgsPointXY
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent, QgsMapTool, QgsRubberBand
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QKeyEvent

Points = list[QgsPointXY]


def rubber_band(canvas: QgsMapCanvas, kind: Qgis.GeometryType = Qgis.GeometryType.Line) -> QgsRubberBand:
    """A sketch on the canvas that shows on light and dark ground."""
    band = QgsRubberBand(canvas, kind)
    band.setColor(QColor("#ff3d00"))
    band.setSecondaryStrokeColor(QColor("white"))
    band.setWidth(2)
    band.setIconSize(9)
    return band


class ClickTool(QgsMapTool):
    """Ends after ``clicks`` clicks, or else at a right-click or Enter. Backspace takes one back, and Esc all.

    ``preview`` turns the clicks so far, and the pointer, into the line to sketch.
    """

    finished = pyqtSignal(list)

    def __init__(self, canvas: QgsMapCanvas, preview: Callable[[Points], Points] = list, clicks: int = 0) -> None:
        super().__init__(canvas)
        self._preview, self._clicks = preview, clicks
        self._points: Points = []
        self.bands = rubber_band(canvas), rubber_band(canvas, Qgis.GeometryType.Point)
        self.setCursor(Qt.CursorShape.CrossCursor)

    def _sketch(self, *pointer: QgsPointXY) -> None:
        line = self._preview([*self._points, *pointer]) if self._points else []
        self.bands[0].setToGeometry(QgsGeometry.fromPolylineXY(line) if line[1:] else QgsGeometry())
        self.bands[1].setToGeometry(QgsGeometry.fromMultiPointXY(self._points) if self._points else QgsGeometry())

    def _end(self, accept: bool) -> None:
        points, self._points = self._points, []
        self._sketch()
        if accept and len(points) >= max(self._clicks, 2):
            self.finished.emit(points)

    def canvasMoveEvent(self, event: QgsMapMouseEvent) -> None:
        self._sketch(event.mapPoint())

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self._points.append(event.mapPoint())
            self._sketch()
        if event.button() == Qt.MouseButton.RightButton or 0 < self._clicks == len(self._points):
            self._end(accept=True)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Backspace, Qt.Key.Key_Delete) and self._points:
            self._points.pop()
            self._sketch()
            event.ignore()  # This is how a map tool tells QGIS not to delete the selected features.
        elif event.key() in (Qt.Key.Key_Escape, Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._end(accept=event.key() != Qt.Key.Key_Escape)

    def deactivate(self) -> None:
        self._end(accept=False)
        super().deactivate()
