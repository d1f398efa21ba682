"""The map tool of a review: two clicks across a crater, a right-click on one, and keys."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from qgis.core import QgsPointXY
from qgis.gui import QgsMapCanvas, QgsMapMouseEvent
from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal

from ..widgets.click_tool import ClickTool, Points

ACROSS_CLICKS = 2
#: With these a key is one of QGIS's own shortcuts. Shift is not among them, as many keyboards need it for + or 1.
SHORTCUT_MODIFIERS = (
    Qt.KeyboardModifier.ControlModifier,
    Qt.KeyboardModifier.AltModifier,
    Qt.KeyboardModifier.MetaModifier,
)


class ReviewTool(ClickTool):
    """While it is the map's tool, the keys that ``actions`` returns come to it before QGIS's shortcuts see them."""

    #: A right-click, in the canvas's CRS.
    picked = pyqtSignal(QgsPointXY)

    def __init__(
        self,
        canvas: QgsMapCanvas,
        preview: Callable[[Points], Points],
        actions: Callable[[], Mapping[Qt.Key, Callable[[], None]]],
    ) -> None:
        super().__init__(canvas, preview, ACROSS_CLICKS)
        self._actions = actions

    def activate(self) -> None:
        super().activate()
        self.canvas().installEventFilter(self)

    def deactivate(self) -> None:
        self.canvas().removeEventFilter(self)
        super().deactivate()

    def canvasReleaseEvent(self, event: QgsMapMouseEvent) -> None:
        super().canvasReleaseEvent(event)
        if event.button() == Qt.MouseButton.RightButton:
            self.picked.emit(event.mapPoint())

    def eventFilter(self, _canvas: QObject, event: QEvent) -> bool:
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        action = self._actions().get(event.key())
        if action is None or any(event.modifiers() & modifier for modifier in SHORTCUT_MODIFIERS):
            return False
        event.accept()
        if event.type() == QEvent.Type.KeyPress:
            action()
        return True
