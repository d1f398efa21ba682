"""The ``marsdem`` command, run as a child so that no library of its own enters QGIS."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Sequence

from qgis.core import QgsFeedback, QgsMessageLog

from marsdem import events
from marsdem.errors import MarsDEMError, ReferenceUnreachableError
from marsdem.events import Event
from marsdem.options import Options

from .. import BACKEND
from ..text import tr
from . import installer, process


class MissingPackages(MarsDEMError):
    """The backend needs a group of ``installer.DOWNLOAD_MB``."""

    def __init__(self, group: str) -> None:
        advice = tr(
            "MarsDEM needs its '{}' packages: choose Raster > MarsDEM > Install packages, or run marsdem:install."
        )
        super().__init__(advice.format(group))
        self.group = group


def call(words: Sequence[str], feedback: QgsFeedback, on_event: Callable[[Event], None] | None = None) -> Event:
    """Run a command with ``--json``, and return its last event."""
    last: Event = {}
    chatter = deque([""], maxlen=60)

    def read(line: str) -> None:
        nonlocal last
        try:
            last = dict(json.loads(line))
        except (ValueError, TypeError):
            chatter.append(line)
            return
        if last.get("event") == "progress":
            feedback.setProgress(100 * last["fraction"])
        if on_event:
            on_event(last)

    command = [process.python(), "-m", "marsdem", words[0], "--json", *words[1:]]
    status = process.run(command, process.environment([BACKEND, *installer.installed_folders()]), feedback, read)
    if last.get("event") == "done" or "checks" in last:
        return last
    if last.get("extra") in installer.DOWNLOAD_MB:
        raise MissingPackages(last["extra"])
    if last.get("code") == ReferenceUnreachableError.code:
        raise ReferenceUnreachableError(last["message"])
    if "message" in last and last["event"] != "note":
        raise MarsDEMError(last["message"])
    QgsMessageLog.logMessage("\n".join(chatter), "MarsDEM")
    if chatter[-1].startswith(("ModuleNotFoundError", "ImportError")):
        raise MissingPackages("cpu")
    message = tr(
        "The backend stopped unexpectedly (status {}), perhaps for lack of memory: try again or choose a smaller area; "
        "the MarsDEM tab of the log has the details."
    )
    raise MarsDEMError(message.format(status))


def predict(
    image: str, folder: object, options: Options, feedback: QgsFeedback, on_event: Callable[[Event], None] | None = None
) -> Event:
    """Run ``marsdem predict``."""
    return call(["predict", f"--output={folder}", *options.arguments(), "--", image], feedback, on_event)


def compare(prediction: str, truth: str, folder: object, feedback: QgsFeedback, *flags: str) -> Event:
    """Run ``marsdem compare``."""
    return call(["compare", f"--output={folder}", *flags, "--", prediction, truth], feedback)


def describe_sun(start: Event) -> str:
    """The sun of a start event, with its source."""
    if start["sun_azimuth"] is None:
        return ""
    return tr("Sun: {}.").format(events.describe_sun(start))


def describe_device(event: Event) -> str:
    """The device of a start event or of ``doctor``, with its reason."""
    return tr("Runs on the {}, as {}.").format("GPU" if event["device"] == "cuda" else "CPU", event["device_reason"])
