"""Stands in for QGIS on a Python that has none: it calls the plugin's own installer, and starts children as it does.

Usage: ``as_plugin.py PLUGINS PACKAGES_ROOT ACTION [WORD ...]``, where the action is a function below.
"""

import ctypes
import os
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])

from marsdem_plugin import BACKEND
from marsdem_plugin.child import installer, packages, process

ROOT = Path(sys.argv[2])
LONGEST_WINDOWS_PATH = 259
SAVING_EVERY_BLOCK = "from marsdem import cli; from marsdem.layers import draft; draft.CHECKPOINT_S = 0; cli.main()"


class Feedback:
    def __init__(self, is_cancelled=lambda: False):
        self.isCanceled = is_cancelled

    def setProgress(self, percent):
        pass


def refuse_long_paths(event, arguments):
    """Wine has no such limit, so this imitates it."""
    if event in ("open", "os.mkdir", "os.rmdir", "os.remove"):
        path = str(arguments[0])
        if len(path) > LONGEST_WINDOWS_PATH and not path.startswith("\\\\?\\"):
            raise FileNotFoundError(f"The path is too long: {path}")


def run_python(words, feedback):
    variables = process.python_variables(os.environ, [BACKEND, *packages.installed_folders(ROOT)])
    return process.run([process.python(), *words], variables, feedback, print)


def interpreter():
    print(process.python())


def install(group):
    if os.name == "nt":
        sys.addaudithook(refuse_long_paths)
    installer.install(group, ROOT, os.environ, Feedback())


def marsdem(*words):
    return run_python(["-m", "marsdem", *words], Feedback())


def interrupt(folder, *words):
    """Cancel a prediction into ``folder`` once it has saved a block. On Windows that kills it outright."""
    feedback = Feedback(lambda: any(Path(folder).glob(".*.partial/[!.]*.json")))
    try:
        run_python(["-c", SAVING_EVERY_BLOCK, *words], feedback)
    except process.Cancelled:
        return 0
    return "The run ended before it was cancelled."


if os.name == "nt":
    # Wine starts its desktop on first use. If a child did that, the desktop would hold the child's output open.
    ctypes.windll.user32.GetDesktopWindow()
sys.stdout.reconfigure(encoding="utf-8")
sys.exit(globals()[sys.argv[3]](*sys.argv[4:]))
