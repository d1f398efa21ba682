"""What became of each image, and the file that says so."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from marsdem.files import publishing
from marsdem.rasters.provenance import recorded_path

REPORT_NAME = "batch-report.json"
STATUSES = ("done", "skipped", "failed")


@dataclass(frozen=True)
class Outcome:
    """``status`` is one of ``STATUSES``. ``message`` is the error, or the notes."""

    image: str
    status: str
    layers: dict[str, str] = field(default_factory=dict)
    message: str = ""


def counts(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return {status: sum(outcome.status == status for outcome in outcomes) for status in STATUSES}


def read_report(path: Path) -> dict[str, Any] | None:
    """An earlier batch's report; None if there is no such file, or it is someone else's."""
    try:
        report = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return report if isinstance(report, dict) and report.keys() >= {*STATUSES, "mosaics", "images"} else None


def reported_layers(path: Path) -> list[Path]:
    """The layers that earlier batches finished, even if they were stopped before they made a mosaic."""
    return [path.parent / Path(file).name for entry in _earlier_images(path) for file in entry["layers"].values()]


def _earlier_images(path: Path) -> list[dict[str, Any]]:
    earlier = read_report(path) or {}
    return [*earlier.get("earlier_images", ()), *earlier.get("images", ())]


def write_report(
    path: Path,
    outcomes: Sequence[Outcome],
    passed_over: Mapping[str, str],
    mosaics: Sequence[Path],
    notes: Sequence[str],
) -> None:
    """Write this batch's outcomes, and keep those of earlier batches' other images. Paths count from the report."""
    folder = path.parent
    images = [
        {
            "image": recorded_path(outcome.image, folder),
            "status": outcome.status,
            "layers": {layer: Path(file).name for layer, file in outcome.layers.items()},
            "message": outcome.message.replace(f"{folder}{os.sep}", "").replace(f"{Path.home()}{os.sep}", "~/"),
        }
        for outcome in outcomes
    ]
    current = {entry["image"] for entry in images}
    report = {
        **counts(outcomes),
        "mosaics": [mosaic.name for mosaic in mosaics],
        "notes": notes,
        "images": images,
        "passed_over": {recorded_path(file, folder): reason for file, reason in passed_over.items()},
        "earlier_images": [entry for entry in _earlier_images(path) if entry["image"] not in current],
    }
    with publishing(path) as draft:
        draft.write_text(json.dumps(report, indent=1))
