"""The widget that shows a profile, with a cursor, and exports it."""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
from qgis.PyQt.QtCore import QEvent, QRectF, QSize, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter
from qgis.PyQt.QtWidgets import QWidget

from marsdem.analysis.measurements import as_rows
from marsdem.analysis.morphometry.profile import Profile
from marsdem.analysis.tables.text import write_csv
from marsdem.errors import MarsDEMError

from ..text import tr
from .figure_files import screen_colours, write_figure
from .profile_chart import Chart

NO_CURSOR = -1
#: An arrow key crosses the profile in this many steps.
KEY_STEPS = 100
FIGURE_PX = QSize(900, 360)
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
        """Write the samples as CSV, or the chart as a figure."""
        if self.profile is None:
            raise MarsDEMError(tr("{} cannot be written: draw a profile first.").format(path.name))
        if path.suffix.lower() == ".csv":
            self._write_csv(self.profile, path)
        else:
            write_figure(path, FIGURE_PX, self.font(), partial(self._paint_figure, self.profile))

    def paintEvent(self, _event: QEvent) -> None:
        paper, ink = screen_colours(self)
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
        # The sigma comes last, so that the columns of release 0.1.0 keep their places.
        sigmas = as_rows({"sigma_m": profile.sigma_m})
        rows = ([*row, *point, *sigma] for row, point, sigma in zip(as_rows(columns), points, sigmas))
        write_csv(path, [*columns, "x", "y", "sigma_m"], rows)

    def _paint_figure(self, profile: Profile, painter: QPainter) -> None:
        Chart(painter, FIGURE_PX, QColor("black"), profile, self.reference_m).paint(self._is_relative)
