"""Where ``marsdem export`` runs when a prediction needs it: by default in a child, so that PyTorch stays out."""

from __future__ import annotations

import json
import os
import platform
import subprocess  # nosec B404
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from marsdem.errors import MarsDEMError

EXPORT_TIMEOUT_S = 2 * 3600  # The largest checkpoint on a very slow line.
#: Runs the ``marsdem`` command with some words, and raises its error.
CommandRunner = Callable[[Sequence[str]], None]


def check_torch_exists() -> None:
    """Refuse where no PyTorch that can export was ever built."""
    if sys.platform == "darwin" and platform.machine() == "x86_64":
        raise MarsDEMError(
            "Converting a model needs PyTorch 2.6, which does not exist for Intel Macs or Intel builds of QGIS: run "
            "'marsdem export' on another computer, and choose the .onnx file that it writes, which works here."
        )


def export(source: str, path: Path) -> None:
    """Write a published model or a checkpoint as an ONNX file."""
    _runner.get()(["export", source, "-o", str(path), "--overwrite", "--json"])


@contextmanager
def exporting_with(runner: CommandRunner) -> Iterator[None]:
    """Have this thread's exports run another way, for a host whose children cannot load PyTorch."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def _run_in_child(words: Sequence[str]) -> None:
    # The plugin's private packages are on this process's path, wherever they came from.
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    with subprocess.Popen(  # nosec B603
        [sys.executable, "-m", "marsdem", *words],
        env={**os.environ, "PYTHONSAFEPATH": "1", "PYTHONPATH": path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as child:
        try:
            output, log = child.communicate(timeout=EXPORT_TIMEOUT_S)
        except subprocess.TimeoutExpired as error:
            raise MarsDEMError("Preparing the model took over two hours: check the connection.") from error
        finally:
            child.terminate()  # On cancel, the child removes its own partial file.
    if child.returncode == 0:
        return
    events = [json.loads(line) for line in output.splitlines() if line.startswith('{"event"')]
    if events and "message" in events[-1]:
        raise MarsDEMError(events[-1]["message"])
    cause = log.strip().splitlines()[-1] if log.strip() else f"status {child.returncode}"
    raise MarsDEMError(f"The exporter stopped ({cause}): run 'marsdem export' on the model to see why.")


_runner: ContextVar[CommandRunner] = ContextVar("export runner", default=_run_in_child)
