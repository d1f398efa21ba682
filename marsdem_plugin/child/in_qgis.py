"""The backend in a thread of QGIS, for systems where a child cannot load its packages.

In QGIS's notarized builds for macOS, only the application itself may load libraries that others have signed.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence

from osgeo import gdal

from marsdem import cli
from marsdem.errors import MarsDEMError, MissingExtraError
from marsdem.events import Event, Listener, ignore
from marsdem.models.store.exporter import exporting_with

from ..text import tr
from . import environment, log, packages
from .failures import MissingPackages, import_failure
from .process import Feedback, check_cancelled


def run(words: Sequence[str], feedback: Feedback, on_event: Listener) -> None:
    """Run the very command that a child would. Cancelling takes effect at its next event."""

    def report(event: Event) -> None:
        if event["event"] != "done":  # By then the files are complete.
            check_cancelled(feedback)
        on_event(event)

    _put_packages_on_path()
    cache_bytes = gdal.GetCacheMax()
    try:
        with exporting_with(lambda export_words: _run_command(export_words, ignore)):
            _run_command(words, report)
    except MissingExtraError as error:
        raise MissingPackages(error.extra) from error
    except ImportError as error:
        log.record([repr(error)])
        raise import_failure(str(error)) from error
    finally:
        gdal.SetCacheMax(cache_bytes)  # A command limits it as if the process were its own.


def _run_command(words: Sequence[str], on_event: Listener) -> None:
    try:
        arguments = cli.parse("marsdem", "marsdem.commands", cli.COMMANDS, words, on_event)
    except SystemExit as error:  # It would end QGIS.
        raise MarsDEMError(tr("'marsdem {}' refused its arguments: check their values.").format(words[0])) from error
    arguments.run(arguments)


def _put_packages_on_path() -> None:
    """Last, so that QGIS and other plugins keep the versions that they had."""
    for folder in map(str, packages.installed_folders(environment.packages_root())):
        if folder not in sys.path:
            sys.path.append(folder)
    importlib.invalidate_caches()
