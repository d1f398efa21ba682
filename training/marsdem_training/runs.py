"""A run's folder belongs to one process and one recipe."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from marsdem.errors import MarsDEMError


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Hold the folder, and clear away what a killed run left half written."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise MarsDEMError(f"Another run is writing to {folder}: wait for it, or choose another folder.") from error
    with held:
        for leftover in folder.glob(".*.partial.*"):
            leftover.unlink()
        yield


def check_same_run(saved: Mapping[str, Any], settings: Mapping[str, Any], folder: Path) -> None:
    """Refuse to carry on from work that was done with other settings or data."""
    if changed := [name for name, value in settings.items() if json.dumps(saved.get(name)) != json.dumps(value)]:
        raise MarsDEMError(
            f"{folder} holds a run with different {', '.join(changed).replace('_', ' ')}: "
            "repeat its command to resume it, or choose another folder."
        )
