"""Score a model on real sites: ``python -m benchmarks.accuracy [MODEL] [FOLDER]``.

The data are read from ``MARSDEM_TEST_DATA``. docs/model-card.md gives their layout and sources.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import marsdem
from benchmarks.coverage import Case, coverage_rows
from benchmarks.real_scores import crater_scores, error_by_confidence, read_whole, stereo_scores
from marsdem.options import BUNDLED_MODEL
from marsdem.rasters.companions import layer_path

#: What can be scored of heights that have no level.
RELATIVE_SCORES = ("shape_r", "relative_rmse_m", "flat_rmse_m")
REFERENCES = ("reference", "reference_tracks")
Rows = Iterator[tuple[str, dict[str, Any]]]


def scores(model: str, folder: Path, data: Path) -> Rows:
    """Each stereo site with each of its references and with none, then the error bars, then the craters pooled.

    Args:
        model: A name or a file.
        folder: Receives the layers.
        data: Holds ``mars/stereo``, ``mars/craters`` or both.
    """
    cases = []
    for description in sorted(data.glob("mars/stereo/*/site.json")):
        yield from _site_scores(model, description.parent, folder / description.parent.name)
        cases += _coverage_cases(description.parent, folder / description.parent.name)
    yield from coverage_rows(cases)
    elevations_m = {}
    for image in sorted(data.glob("mars/craters/*.png")):
        layers = marsdem.predict(image, folder / "craters", model=model, overwrite=True).layers
        elevations_m[image.with_suffix(".csv")] = read_whole(layers["elevation"])
    if elevations_m:
        yield "craters", crater_scores(elevations_m)


def _site_scores(model: str, site: Path, folder: Path) -> Rows:
    facts = json.loads((site / "site.json").read_bytes())
    options = {"model": model, "sun_azimuth": facts["sun_azimuth"], "incidence": facts["incidence"], "overwrite": True}
    for name in REFERENCES:
        reference = site / f"{name}.tif"
        layers = marsdem.predict(site / "image.tif", folder / name, reference=reference, **options).layers
        elevation_m = read_whole(layers["elevation"])
        row: dict[str, Any] = stereo_scores(site, elevation_m, reference)
        if name == "reference":
            row |= error_by_confidence(elevation_m, read_whole(site / "truth.tif"), read_whole(layers["confidence"]))
        yield f"{site.name} {name}", row
    layers = marsdem.predict(site / "image.tif", folder / "none", reference="none", **options).layers
    row = stereo_scores(site, read_whole(layers["elevation"]), site / "reference.tif")
    yield f"{site.name} none", {name: row[name] for name in RELATIVE_SCORES if name in row}


def _coverage_cases(site: Path, folder: Path) -> list[Case]:
    """From the layers that ``_site_scores`` left. A site must state its stereo's own error."""
    facts = json.loads((site / "site.json").read_bytes())
    if "stereo_sigma_m" not in facts:
        return []
    cases = []
    for name in REFERENCES:
        error_m = read_whole(layer_path(folder / name, "image", "elevation")) - read_whole(site / "truth.tif")
        sigma_m = read_whole(layer_path(folder / name, "image", "uncertainty"))
        cases.append(Case(site.name, name, error_m, sigma_m, facts["stereo_sigma_m"]))
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=BUNDLED_MODEL, help="by default the bundled one")
    parser.add_argument("folder", nargs="?", type=Path, help="keep the layers here")
    arguments = parser.parse_args()
    data = Path(os.environ.get("MARSDEM_TEST_DATA", "../shared"))
    if not ((data / "mars/stereo").is_dir() or (data / "mars/craters").is_dir()):
        sys.exit(f"{data} holds no real sites: lay them out as docs/model-card.md says, and set MARSDEM_TEST_DATA.")
    with tempfile.TemporaryDirectory() as scratch:
        for name, row in scores(arguments.model, arguments.folder or Path(scratch), data):
            print(name, json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
