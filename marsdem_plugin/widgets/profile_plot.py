"""The widget that shows a profile, with a cursor, and exports it."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from qgis.PyQt.QtCore import QEvent, QPoint, QRect, QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPaintDevice, QPainter, QPalette
from qgis.PyQt.QtSvg import QSvgGenerator
from qgis.PyQt.QtWidgets import QWidget

from marsdem.analysis.measurements import as_rows
from marsdem.analysis.morphometry.profile import Profile
from marsdem.analysis.tables.text import write_csv
from marsdem.errors import MarsDEMError
from marsdem.files import publishing

from ..text import tr
from .profile_chart import Chart

NO_CURSOR = -1
#: An arrow key crosses the profile in this many steps.
KEY_STEPS = 100
MID_LIGHTNESS = 127
FIGURE_PX = QSize(900, 360)
FIGURE_FONT_PX = 14
#: A PNG has this many pixels for each of the figure's, which is enough for print.
PNG_SCALE = 3
#: Under a centimetre, even in degrees.
COORDINATE_DECIMALS = 7


class ProfilePlot(QWidget):
    """The pointer or the arrow keys move a cursor along the chart."""

    #: The index of the sample under the cursor, or ``NO_CURSOR``.
    moved = pyqtSignal(int)

    def __init__(self) -> None:
        super().__init__()
        self.profile: Profile | None = None
        self.reference_m: np.ndarray | None = None
        self._is_relative = False
        self._cursor = NO_CURSOR
        self._area = QRectF()
        self.setMouseTracking(True)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(320, 190)
        self.setAccessibleName(tr("Elevation profile"))

    def show_profile(
        self, profile: Profile | None, is_relative: bool = False, reference_m: np.ndarray | None = None
    ) -> None:
        """Replace what is plotted. ``reference_m`` has a height for each of the profile's samples."""
        self.profile = profile
        self.reference_m = reference_m
        self._is_relative = is_relative
        self.set_cursor(NO_CURSOR)

    def set_cursor(self, index: int) -> None:
        """Move the cursor to a sample."""
        self._cursor = index
        self.moved.emit(index)
        self.update()

    def export(self, path: Path) -> None:
        """Write the samples as CSV, or the chart as PNG or SVG on white."""
        writers = {".csv": self._write_csv, ".png": self._write_png, ".svg": self._write_svg}
        write = writers.get(path.suffix.lower())
        if self.profile is None or write is None:
            message = tr("{} cannot be written: draw a profile, and end the name in .png, .svg or .csv.")
            raise MarsDEMError(message.format(path.name))
        write(self.profile, path)

    def paintEvent(self, _event: QEvent) -> None:
        paper = self.palette().color(QPalette.ColorRole.Window)
        # QGIS's themes do not all set the palette's text colour.
        ink = QColor("black" if paper.lightness() > MID_LIGHTNESS else "#e6e6e6")
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), paper)
            painter.setPen(ink)
            if self.profile is None:
                hint = tr("Click along a line on the map, then right-click to finish.")
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, hint)
                return
            chart = Chart(painter, self.size(), ink, self.profile, self.reference_m)
            chart.paint(self._is_relative)
            if self._cursor != NO_CURSOR:
                chart.paint_cursor(self._cursor)
            self._area = chart.area

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.profile is not None and self._area.width() > 0:
            distance_m = self.profile.distance_m
            share = (event.pos().x() - self._area.left()) / self._area.width()
            self.set_cursor(int(np.abs(distance_m - share * distance_m[-1]).argmin()))

    def leaveEvent(self, _event: QEvent) -> None:
        self.set_cursor(NO_CURSOR)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        direction = {Qt.Key.Key_Left: -1, Qt.Key.Key_Right: 1}.get(event.key())
        if direction is None or self.profile is None:
            super().keyPressEvent(event)
            return
        count = self.profile.distance_m.size
        step = max(1, count // KEY_STEPS)
        self.set_cursor(int(np.clip(self._cursor + direction * step, 0, count - 1)))

    def _write_csv(self, profile: Profile, path: Path) -> None:
        columns = {
            "distance_m": profile.distance_m,
            "elevation_m": profile.elevation_m,
            "confidence": profile.confidence,
        }
        if self.reference_m is not None:
            columns["reference_m"] = self.reference_m
        points = profile.points.round(COORDINATE_DECIMALS).tolist()
        rows = ([*row, *point] for row, point in zip(as_rows(columns), points))
        write_csv(path, [*columns, "x", "y"], rows)

    def _write_png(self, profile: Profile, path: Path) -> None:
        picture = QImage(FIGURE_PX * PNG_SCALE, QImage.Format.Format_RGB32)
        picture.setDevicePixelRatio(PNG_SCALE)
        with publishing(path) as draft:
            if not (self._paint_figure(profile, picture) and picture.save(str(draft))):
                raise _not_written(path)

    def _write_svg(self, profile: Profile, path: Path) -> None:
        drawing = QSvgGenerator()
        drawing.setSize(FIGURE_PX)
        drawing.setViewBox(QRect(QPoint(), FIGURE_PX))
        with publishing(path) as draft:
            drawing.setFileName(str(draft))
            if not self._paint_figure(profile, drawing):
                raise _not_written(path)

    def _paint_figure(self, profile: Profile, device: QPaintDevice) -> bool:
        """Whether the device took it."""
        font = self.font()
        font.setPixelSize(FIGURE_FONT_PX)
        painter = QPainter(device)
        painter.setFont(font)
        painter.fillRect(QRect(QPoint(), FIGURE_PX), QColor("white"))
        Chart(painter, FIGURE_PX, QColor("black"), profile, self.reference_m).paint(self._is_relative)
        return bool(painter.end())


def _not_written(path: Path) -> MarsDEMError:
    return MarsDEMError(tr("{} could not be written: choose another folder.").format(path))
