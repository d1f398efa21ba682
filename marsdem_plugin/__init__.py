"""MarsDEM for QGIS."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent
#: The zip holds the backend inside the plugin, and a checkout beside it.
BACKEND = FOLDER / "backend" if (FOLDER / "backend").is_dir() else FOLDER.parent / "backend"
ICON = str(FOLDER / "icon.svg")
if str(BACKEND) not in sys.path:
    sys.path.insert(0, str(BACKEND))


def classFactory(iface: Any) -> Any:
    """QGIS's entry point. ``iface`` is None under ``qgis_process``."""
    from .plugin import Plugin

    return Plugin(iface)
