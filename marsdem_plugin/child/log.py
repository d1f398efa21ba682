"""The details of failures: for QGIS's log panel now, and for a bug report later."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from qgis.core import QgsMessageLog

from marsdem.errors import without_secrets

KEPT_LINES = 60
#: The end of what this session has logged.
recent_lines: deque[str] = deque(maxlen=KEPT_LINES)


def record(lines: Iterable[str]) -> None:
    """Write to the MarsDEM tab of the log."""
    text = without_secrets("\n".join(lines))
    recent_lines.extend(text.splitlines())
    QgsMessageLog.logMessage(text, "MarsDEM")
