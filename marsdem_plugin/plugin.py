"""What QGIS loads and unloads."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QCoreApplication, QLocale, QTranslator

from . import FOLDER
from .algorithms.provider import Provider


class Plugin:
    """The Processing provider always, and the window's parts where there is a window."""

    def __init__(self, iface: Any) -> None:
        self._iface = iface
        self._translator = QTranslator()
        self.provider: Provider | None = None
        self.interface: Any = None
        if self._translator.load(QLocale(QgsApplication.locale()), "marsdem", "_", str(FOLDER / "i18n")):
            QCoreApplication.installTranslator(self._translator)

    def initProcessing(self) -> None:
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        from .gui.interface import Interface

        self.initProcessing()
        self.interface = Interface(self._iface)

    def unload(self) -> None:
        if self.interface:
            self.interface.remove()
        if self.provider:
            QgsApplication.processingRegistry().removeProvider(self.provider)
        self.provider = None
        self.interface = None
        QCoreApplication.removeTranslator(self._translator)
