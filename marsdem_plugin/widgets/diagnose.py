"""The Diagnose entry."""

from __future__ import annotations

from ..child.diagnosis import diagnose
from ..text import tr
from .dialogs import show_text
from .tasks import TaskRunner


def show_diagnosis(runner: TaskRunner) -> None:
    """Check the installation in the background, then show text to paste into a bug report."""
    title = tr("Paste this into a bug report. Your home folder, user name and passwords are left out.")
    runner.start(tr("Diagnosing"), diagnose, lambda text: show_text(runner.iface.mainWindow(), title, text))
