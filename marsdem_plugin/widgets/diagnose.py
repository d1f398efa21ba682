"""The Diagnose entry."""

from __future__ import annotations

from functools import partial

from ..child.diagnosis import diagnose
from ..project.folders import output_folder
from ..text import tr
from .dialogs import show_text
from .tasks import TaskRunner


def show_diagnosis(runner: TaskRunner) -> None:
    """Check the installation in the background, then show text to paste into a bug report."""
    title = tr("Paste this into a bug report. Your home folder, user name and passwords are left out.")
    runner.start(
        tr("Diagnosing"),
        partial(diagnose, output_folder()),
        lambda text: show_text(runner.iface.mainWindow(), title, text),
    )
