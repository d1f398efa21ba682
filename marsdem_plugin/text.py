"""Words for users."""

from __future__ import annotations

import re

from qgis.PyQt.QtCore import QCoreApplication


def tr(text: str) -> str:
    """Translate, in the context where ``pylupdate`` files a bare ``tr`` call."""
    return QCoreApplication.translate("@default", text)


def duration(seconds: float) -> str:
    """A rough length of time."""
    if seconds < 90:
        return tr("{} s").format(max(1, round(seconds)))
    return tr("{} min").format(round(seconds / 60)) if seconds < 5400 else tr("{:.1f} h").format(seconds / 3600)


def file_stem(name: str) -> str:
    """A layer's name, made safe for a file."""
    return re.sub(r"[^\w+-]+", "_", name).strip("_")[:80] or "image"
