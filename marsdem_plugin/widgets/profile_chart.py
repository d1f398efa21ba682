"""A profile's chart, painted the same way on screen and into files."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from qgis.PyQt.QtCore import QPointF, QRectF, QSize, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPen, QPolygonF

from marsdem.analysis.morphometry.profile import LOW_CONFIDENCE, Profile
from marsdem.analysis.products.contours import round_step

from ..text import tr

ELEVATION_COLOUR = QColor("#d9541e")
REFERENCE_COLOUR = QColor("#3d8fd1")
BAND_COLOUR = QColor(217, 84, 30, 60)
DOUBT_COLOUR = QColor(140, 140, 140, 80)
GRID_ALPHA = 35
#: Left, top, right and bottom, in lines of text.
MARGINS = (5, 1.8, 1, 2.8)
#: The room above and below the curves: a share of their relief, and at least some metres.
HEADROOM_SHARE = 0.06
LEAST_HEADROOM_M = 0.5
DISTANCE_TICKS_APART_PX = 90
HEIGHT_TICKS_APART_PX = 25
LONGEST_IN_METRES_M = 3000
SWATCH_PX = 20
KEY_GAP_PX = 6


@dataclass(frozen=True)
class Curve:
    """``heights_m`` has one value for each of the profile's samples."""

    name: str
    heights_m: np.ndarray
    pen: QPen


class Chart:
    """One painting of a profile, as height against true distance.

    Attributes:
        area: The pixels inside the axes.
    """

    def __init__(
        self, painter: QPainter, size: QSize, ink: QColor, profile: Profile, reference_m: np.ndarray | None
    ) -> None:
        self._painter = painter
        self._ink = ink
        self._line_px = painter.fontMetrics().height()
        left, top, right, bottom = (margin * self._line_px for margin in MARGINS)
        self.area = QRectF(0, 0, size.width(), size.height()).adjusted(left, top, -right, -bottom)

        self._curves = [Curve(tr("Elevation"), profile.elevation_m, QPen(ELEVATION_COLOUR, 2))]
        if reference_m is not None:
            dashes = QPen(REFERENCE_COLOUR, 1.5, Qt.PenStyle.DashLine)
            self._curves.insert(0, Curve(tr("Reference DEM"), reference_m, dashes))
        self._doubtful = _stretches(profile.confidence < LOW_CONFIDENCE)
        self._band_m = profile.elevation_m + np.outer([-1, 1], profile.sigma_m)
        self._banded = _stretches(np.isfinite(self._band_m[0]))

        heights_m = np.concatenate([*self._band_m, *(curve.heights_m for curve in self._curves)])
        headroom_m = max(HEADROOM_SHARE * (np.nanmax(heights_m) - np.nanmin(heights_m)), LEAST_HEADROOM_M)
        self._low_m = np.nanmin(heights_m) - headroom_m
        self._high_m = np.nanmax(heights_m) + headroom_m
        self._length_m = profile.distance_m[-1]
        self._px_per_m_along = self.area.width() / self._length_m
        self._px_per_m_up = self.area.height() / (self._high_m - self._low_m)
        self._x = self.area.left() + profile.distance_m * self._px_per_m_along

    def paint(self, is_relative: bool) -> None:
        """Paint all but the background."""
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for start, end in self._doubtful:
            self._fill_column(self._x[start], max(self._x[end - 1] - self._x[start], 1), DOUBT_COLOUR)
        self._paint_distance_axis()
        self._paint_height_axis(tr("Relative height (m)") if is_relative else tr("Elevation (m)"))
        self._paint_band()
        for curve in self._curves:
            self._paint_curve(curve)
        self._paint_key(tr("± 1 sigma of local relief") if is_relative else tr("± 1 sigma"))
        self._painter.setPen(self._ink)
        self._painter.drawRect(self.area)

    def paint_cursor(self, index: int) -> None:
        """Mark one sample."""
        self._fill_column(self._x[index], 1, self._ink)

    def _paint_distance_axis(self) -> None:
        unit, unit_m = ("km", 1000) if self._length_m > LONGEST_IN_METRES_M else ("m", 1)
        for tick_m in _ticks(0, self._length_m, self.area.width() / DISTANCE_TICKS_APART_PX):
            x = self.area.left() + tick_m * self._px_per_m_along
            self._fill_column(x, 1, self._grid_colour())
            self._write(f"{tick_m / unit_m:g}", x, self.area.bottom() + 0.2 * self._line_px)
        exaggeration = self._px_per_m_up / self._px_per_m_along
        title = tr("Distance on the ground ({}); vertical exaggeration {:.1f}\u00d7").format(unit, exaggeration)
        self._write(title, self.area.center().x(), self.area.bottom() + 1.4 * self._line_px)

    def _paint_height_axis(self, title: str) -> None:
        for tick_m in _ticks(self._low_m, self._high_m, self.area.height() / HEIGHT_TICKS_APART_PX):
            y = float(self._y(tick_m))
            self._painter.fillRect(QRectF(self.area.left(), y, self.area.width(), 1), self._grid_colour())
            words = f"{tick_m:g}"
            self._write(words, self.area.left() - self._width_px(f"{words}  ") / 2, y - self._line_px / 2)
        self._painter.save()
        self._painter.rotate(-90)
        self._write(title, -self.area.center().y(), 0.3 * self._line_px)
        self._painter.restore()

    def _y(self, heights_m: np.ndarray) -> np.ndarray:
        return self.area.bottom() - (heights_m - self._low_m) * self._px_per_m_up

    def _paint_band(self) -> None:
        self._painter.save()
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(BAND_COLOUR)
        for start, end in self._banded:
            x = self._x[start:end]
            lower, upper = self._y(self._band_m[:, start:end])
            outline = [*zip(x, lower), *zip(x[::-1], upper[::-1])]
            self._painter.drawPolygon(QPolygonF([QPointF(*point) for point in outline]))
        self._painter.restore()

    def _paint_curve(self, curve: Curve) -> None:
        self._painter.setPen(curve.pen)
        y = self._y(curve.heights_m)
        for start, end in _stretches(np.isfinite(y)):
            points = [QPointF(*point) for point in zip(self._x[start:end], y[start:end])]
            self._painter.drawPolyline(QPolygonF(points))

    def _paint_key(self, band_name: str) -> None:
        swatch = QRectF(self.area.left(), 0.5 * self._line_px, SWATCH_PX, 0.8 * self._line_px)
        middle = swatch.center().y()
        for curve in self._curves:
            self._painter.setPen(curve.pen)
            self._painter.drawLine(QPointF(swatch.left(), middle), QPointF(swatch.right(), middle))
            self._name_swatch(swatch, curve.name)
        if self._banded.size:
            self._painter.fillRect(swatch, BAND_COLOUR)
            self._name_swatch(swatch, band_name)
        if self._doubtful.size:
            self._painter.fillRect(swatch, DOUBT_COLOUR)
            self._name_swatch(swatch, tr("Confidence under {:g}").format(LOW_CONFIDENCE))

    def _name_swatch(self, swatch: QRectF, name: str) -> None:
        """Write beside it, and move it on to the next place in the key."""
        self._write(name, swatch.right() + KEY_GAP_PX + self._width_px(name) / 2, 0.4 * self._line_px)
        swatch.moveLeft(swatch.right() + self._width_px(name) + 4 * KEY_GAP_PX)

    def _fill_column(self, left: float, width: float, colour: QColor) -> None:
        self._painter.fillRect(QRectF(left, self.area.top(), width, self.area.height()), colour)

    def _grid_colour(self) -> QColor:
        return QColor(self._ink.red(), self._ink.green(), self._ink.blue(), GRID_ALPHA)

    def _width_px(self, words: str) -> float:
        return float(self._painter.fontMetrics().horizontalAdvance(words))

    def _write(self, words: str, centre_x: float, top: float) -> None:
        baseline = top + self._painter.fontMetrics().ascent()
        self._painter.setPen(self._ink)
        self._painter.drawText(QPointF(centre_x - self._width_px(words) / 2, baseline), words)


def _stretches(chosen: np.ndarray) -> np.ndarray:
    """The start and the end (n, 2) of each stretch of True."""
    return np.flatnonzero(np.diff(chosen, prepend=False, append=False)).reshape(-1, 2)


def _ticks(low: float, high: float, count: float) -> np.ndarray:
    step = round_step((high - low) / max(count, 2))
    ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step
    return ticks + 0.0  # Which turns -0 into 0.
