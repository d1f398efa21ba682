"""Where the plugin writes, without ever replacing anything."""

from __future__ import annotations

import itertools
from pathlib import Path

from qgis.core import QgsProject, QgsSettings
from qgis.PyQt.QtCore import QStandardPaths

OUTPUT_KEY = "marsdem/output"


def default_output() -> Path:
    """Beside the project once it is saved, and otherwise in the user's documents."""
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    return Path(QgsProject.instance().homePath() or documents, "MarsDEM")


def output_folder() -> Path:
    """The folder that holds every result."""
    return Path(QgsSettings().value(OUTPUT_KEY, "") or default_output()).expanduser().absolute()


def unused(stem: str, suffix: str = "") -> Path:
    """The first of ``stem_1``, ``stem_2`` and so on that is not yet in the output folder."""
    root = output_folder()
    return next(path for number in itertools.count(1) if not (path := root / f"{stem}_{number}{suffix}").exists())
