"""Child processes on QGIS's own Python."""

from __future__ import annotations

import os
import subprocess  # nosec B404
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from marsdem.errors import MarsDEMError

#: Too short for a user to notice.
CANCEL_POLL_S = 0.05


class Feedback(Protocol):
    """The part of ``QgsFeedback`` that long work uses."""

    def isCanceled(self) -> bool: ...

    def setProgress(self, percent: float) -> None: ...


class Cancelled(Exception):
    """The user stopped the work."""


def check_cancelled(feedback: Feedback) -> None:
    """Raise ``Cancelled`` if the user asked for it."""
    if feedback.isCanceled():
        raise Cancelled


def python() -> str:
    """QGIS's interpreter. On Windows and macOS ``sys.executable`` is QGIS itself."""
    prefix = Path(sys.prefix)
    beside_qgis = Path(sys.executable).parent
    folders = [prefix / "bin", prefix, beside_qgis, beside_qgis / "bin"]
    names = [f"python3.{sys.version_info.minor}", "python3", "python"]
    if sys.platform == "win32":
        names = [f"{name}.exe" for name in names]
        if prefix.parent.name.lower() == "apps":
            # OSGeo4W keeps Python in apps\Python312, and a second python3.exe in bin, beside a current C++ runtime.
            # The first would load the system's msvcp140.dll, and ONNX Runtime crashes on an old one.
            folders.insert(0, prefix.parent.parent / "bin")
    for program in (folder / name for folder in folders for name in names):
        if program.is_file() and os.access(program, os.X_OK):
            return str(program)
    raise MarsDEMError(f"QGIS's Python was not found in {prefix}: repair the QGIS installation.")


def python_variables(variables: Mapping[str, str], first_on_path: Sequence[Path]) -> dict[str, str]:
    """Environment variables, completed so that a child finds this Python's library, after some folders of ours."""
    inherited = variables.get("PYTHONPATH", "").split(os.pathsep)
    path = os.pathsep.join(filter(None, [*map(str, first_on_path), *inherited]))
    completed = {**variables, "PYTHONPATH": path, "PYTHONSAFEPATH": "1", "PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8"}
    if sys.platform != "linux" and sys.prefix == sys.base_prefix:
        completed.setdefault("PYTHONHOME", sys.prefix)
    return completed


def run(words: Sequence[str], variables: Mapping[str, str], feedback: Feedback, on_line: Callable[[str], None]) -> int:
    """Run a program to its end.

    Args:
        words: The program and its arguments.
        variables: Its whole environment.
        feedback: Cancelling it ends the program.
        on_line: Gets each line of its standard output and standard error.

    Returns:
        Its exit status.
    """
    check_cancelled(feedback)
    has_ended = threading.Event()
    # The programs are fixed, and get their words as a list, with no shell.
    with subprocess.Popen(  # nosec B603
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=variables,
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as child:
        threading.Thread(target=_end_on_cancel, args=(child, feedback, has_ended), daemon=True).start()
        try:
            for line in child.stdout or ():
                on_line(line.rstrip())
        except BaseException:
            child.terminate()
            raise
        finally:
            has_ended.set()
    if child.returncode:
        check_cancelled(feedback)
    return child.returncode


def _end_on_cancel(child: subprocess.Popen[str], feedback: Feedback, has_ended: threading.Event) -> None:
    while not has_ended.wait(CANCEL_POLL_S):
        if feedback.isCanceled():
            child.terminate()
            return
