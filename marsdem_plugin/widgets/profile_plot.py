"""The profile's chart, painted the same way on screen and into files."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from qgis.PyQt.QtCore import QEvent, QPointF, QRect, QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPalette, QPen, QPolygonF
from qgis.PyQt.QtSvg import QSvgGenerator
from qgis.PyQt.QtWidgets import QWidget

from marsdem.analysis.measurements import as_rows
from marsdem.analysis.morphometry.profile import LOW_CONFIDENCE, Profile
from marsdem.analysis.products.contours import round_step
from marsdem.analysis.tables.text import write_csv
from marsdem.errors import MarsDEMError
from marsdem.files import publishing

from ..text import tr

FIGURE, PNG_SCALE = QSize(900, 360), 3
HEIGHTS, REFERENCE, DOUBT = QColor("#d9541e"), QColor("#3d8fd1"), QColor(140, 140, 140, 80)
Align = Qt.AlignmentFlag


def _runs(chosen: np.ndarray) -> np.ndarray:
    """The start and the end of each stretch of True."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def _ticks(low: float, high: float, count: float) -> np.ndarray:
    step = round_step((high - low) / max(count, 2))
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


class ProfilePlot(QWidget):
    """Height against true distance. The pointer or the arrow keys move a cursor along it."""

    #: The index of the sample under the cursor, or -1.
    moved = pyqtSignal(int)

    def __init__(self) -> None:
        super().__init__()
        self.profile: Profile | None = None
        self.reference_m: np.ndarray | None = None
        self._is_relative, self._cursor, self._area = False, -1, QRectF()
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(320, 190)
        self.setAccessibleName(tr("Elevation profile"))

    def show_profile(
        self, profile: Profile | None, is_relative: bool = False, reference_m: np.ndarray | None = None
    ) -> None:
        """Replace what is plotted."""
        self.profile, self._is_relative, self.reference_m = profile, is_relative, reference_m
        self.set_cursor(-1)

    def set_cursor(self, index: int) -> None:
        """Move the cursor to a sample."""
        self._cursor = index
        self.moved.emit(index)
        self.update()

    def _draw(self, painter: QPainter, size: QSize, ink: QColor, profile: Profile) -> QRectF:
        """Paint the chart, and return the area inside its axes."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        line, width_of = painter.fontMetrics().height(), painter.fontMetrics().horizontalAdvance
        area = QRectF(0, 0, size.width(), size.height()).adjusted(5 * line, 1.8 * line, -line, -2.8 * line)
        curves = [(tr("Elevation"), profile.elevation_m, QPen(HEIGHTS, 2))]
        if self.reference_m is not None:
            curves.insert(0, (tr("Reference DEM"), self.reference_m, QPen(REFERENCE, 1.5, Qt.PenStyle.DashLine)))
        heights, length_m = np.concatenate([values for _, values, _ in curves]), profile.distance_m[-1]
        margin_m = max(0.06 * (np.nanmax(heights) - np.nanmin(heights)), 0.5)
        low, high = np.nanmin(heights) - margin_m, np.nanmax(heights) + margin_m
        x_scale, y_scale = area.width() / length_m, area.height() / (high - low)
        x, grid = area.left() + profile.distance_m * x_scale, QColor(ink.red(), ink.green(), ink.blue(), 35)

        def write(words: str, centre_x: float, top: float) -> None:
            painter.setPen(ink)
            painter.drawText(QPointF(centre_x - width_of(words) / 2, top + 0.8 * line), words)

        doubtful = _runs(profile.confidence < LOW_CONFIDENCE)
        for start, end in doubtful:
            painter.fillRect(QRectF(x[start], area.top(), max(x[end - 1] - x[start], 1), area.height()), DOUBT)
        unit_m, unit = (1000, "km") if length_m > 3000 else (1, "m")
        for tick in _ticks(0, length_m, area.width() / 90):
            at = area.left() + tick * x_scale
            painter.fillRect(QRectF(at, area.top(), 1, area.height()), grid)
            write(f"{tick / unit_m:g}", at, area.bottom() + 0.2 * line)
        for tick in _ticks(low, high, area.height() / 25):
            at = area.bottom() - (tick - low) * y_scale
            painter.fillRect(QRectF(area.left(), at, area.width(), 1), grid)
            write(f"{tick:g}", area.left() - width_of(f"{tick:g} ") / 2 - 2, at - line / 2)
        key = area.left()
        for name, values, pen in curves:
            painter.setPen(pen)
            y = area.bottom() - (values - low) * y_scale
            for start, end in _runs(np.isfinite(values)):
                painter.drawPolyline(QPolygonF([QPointF(*point) for point in zip(x[start:end], y[start:end])]))
            painter.drawLine(QPointF(key, 0.9 * line), QPointF(key + 20, 0.9 * line))
            write(name, key + 26 + width_of(name) / 2, 0.4 * line)
            key += 44 + width_of(name)
        if doubtful.size:
            name = tr("Confidence under {:g}").format(LOW_CONFIDENCE)
            painter.fillRect(QRectF(key, 0.5 * line, 20, 0.8 * line), DOUBT)
            write(name, key + 26 + width_of(name) / 2, 0.4 * line)
        axis = tr("Distance on the ground ({}); vertical exaggeration {:.1f}\u00d7").format(unit, y_scale / x_scale)
        write(axis, area.center().x(), area.bottom() + 1.4 * line)
        painter.drawRect(area)
        painter.save()
        painter.rotate(-90)
        write(tr("Relative height (m)") if self._is_relative else tr("Elevation (m)"), -area.center().y(), 0.3 * line)
        painter.restore()
        return area

    def paintEvent(self, _event: QEvent) -> None:
        # QGIS's themes do not all set the palette's text colour.
        painter, paper = QPainter(self), self.palette().color(QPalette.ColorRole.Window)
        ink = QColor("black" if paper.lightness() > 127 else "#e6e6e6")
        painter.fillRect(self.rect(), paper)
        painter.setPen(ink)
        if self.profile is None:
            painter.drawText(
                self.rect(), Align.AlignCenter, tr("Click along a line on the map, then right-click to finish.")
            )
            return
        self._area = area = self._draw(painter, self.size(), ink, self.profile)
        if self._cursor >= 0:
            share = self.profile.distance_m[self._cursor] / self.profile.distance_m[-1]
            painter.fillRect(QRectF(area.left() + share * area.width(), area.top(), 1, area.height()), ink)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.profile is not None and self._area.width() > 0:
            along = self.profile.distance_m
            wanted_m = (event.pos().x() - self._area.left()) / self._area.width() * along[-1]
            self.set_cursor(int(np.abs(along - wanted_m).argmin()))

    def leaveEvent(self, _event: QEvent) -> None:
        self.set_cursor(-1)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        step = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(event.key())
        if step is None or self.profile is None:
            super().keyPressEvent(event)
        else:
            count = self.profile.distance_m.size
            self.set_cursor(int(np.clip(self._cursor + step * max(1, count // 100), 0, count - 1)))

    def export(self, path: Path) -> None:
        """Write the samples as CSV, or the chart as PNG or SVG on white."""
        profile, suffix = self.profile, path.suffix.lower()
        if profile is None or suffix not in (".csv", ".png", ".svg"):
            raise MarsDEMError(
                tr("{} cannot be written: draw a profile, and end the name in .png, .svg or .csv.").format(path.name)
            )
        if suffix == ".csv":
            columns = {
                "distance_m": profile.distance_m,
                "elevation_m": profile.elevation_m,
                "confidence": profile.confidence,
            }
            if self.reference_m is not None:
                columns["reference_m"] = self.reference_m
            rows = zip(as_rows(columns), profile.points.round(7).tolist())
            write_csv(path, [*columns, "x", "y"], ([*row, *point] for row, point in rows))
            return
        with publishing(path) as draft:
            if suffix == ".svg":
                device = QSvgGenerator()
                device.setFileName(str(draft))
                device.setSize(FIGURE)
                device.setViewBox(QRect(0, 0, FIGURE.width(), FIGURE.height()))
            else:
                device = QImage(FIGURE * PNG_SCALE, QImage.Format.Format_RGB32)
                device.setDevicePixelRatio(PNG_SCALE)
            painter, font = QPainter(device), self.font()
            font.setPixelSize(14)
            painter.setFont(font)
            painter.fillRect(0, 0, FIGURE.width(), FIGURE.height(), QColor("white"))
            self._draw(painter, FIGURE, QColor("black"), profile)
            if not painter.end() or (suffix == ".png" and not device.save(str(draft))):
                raise MarsDEMError(tr("{} could not be written: choose another folder.").format(path))
