"""Where the plugin writes, without ever replacing anything."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from pathlib import Path

from qgis.core import QgsProject, QgsSettings
from qgis.PyQt.QtCore import QStandardPaths

OUTPUT_KEY = "marsdem/output"
SAMPLE_FOLDER = "sample"


def project_folder() -> Path | None:
    """None until the project is saved."""
    home = QgsProject.instance().homePath()
    return Path(home) if home else None


def default_output() -> Path:
    """Beside the project once it is saved, and otherwise in the user's documents."""
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    return Path(project_folder() or documents, "MarsDEM")


def output_folder() -> Path:
    """The folder that holds every result."""
    chosen = QgsSettings().value(OUTPUT_KEY, "")
    return Path(chosen or default_output()).expanduser().absolute()


def unused(stem: str, suffix: str = "", folder: Path | None = None, taken: Collection[Path] = ()) -> Path:
    """The first of ``stem_1``, ``stem_2`` and so on that is not yet in a folder, by default the output folder."""
    parent = folder or output_folder()
    paths = (parent / f"{stem}_{number}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not path.exists() and path not in taken)


def folder_name(path: Path) -> str:
    """The name of a file's folder, to store or to show; empty for the home folder, which names its user."""
    return "" if path.parent == Path.home() else path.parent.name
