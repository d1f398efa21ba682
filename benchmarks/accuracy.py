"""Score a model on the real sites: ``python -m benchmarks.accuracy [MODEL] [FOLDER]``. Needs ``MARSDEM_TEST_DATA``."""

from __future__ import annotations

import json
import os
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import marsdem
from marsdem.geo.cells import cell_means
from marsdem.options import BUNDLED_MODEL

DATA = Path(os.environ.get("MARSDEM_TEST_DATA", "../shared"))
CELL_PX = 16


def error_by_confidence(elevation: np.ndarray, truth: np.ndarray, confidence: np.ndarray) -> dict[str, object]:
    """Slope errors over 48 m, in cells sorted into quarters by confidence, the least confident first."""
    error, true = (np.hypot(*np.gradient(cell_means(z, 4), 24.0)) for z in (elevation - truth, truth))
    error, true, trust = cell_means(error, 4), cell_means(true, 4), cell_means(confidence, CELL_PX)
    known = np.isfinite(error + trust)
    quarters = np.array_split(np.argsort(trust[known]), 4)
    return {
        "slope_error_deg": [round(float(np.degrees(np.arctan(error[known][part].mean()))), 2) for part in quarters],
        "over_true_slope": [round(float(error[known][part].mean() / true[known][part].mean()), 2) for part in quarters],
    }


def scores(model: str, folder: Path, data: Path = DATA) -> Iterator[tuple[str, dict[str, object]]]:
    """Each stereo site with each of its references and with none, then the craters pooled."""
    tool = runpy.run_path(str(data / "tools" / "score.py"))
    for site in sorted((data / "mars" / "stereo").iterdir()):
        facts = json.loads((site / "site.json").read_text())
        sun = {"sun_azimuth": facts["sun_azimuth"], "incidence": facts["incidence"]}
        for name in "reference", "reference_tracks", "none":
            reference = None if name == "none" else site / f"{name}.tif"
            options = {"model": model, "reference": reference or "none", "overwrite": True, **sun}
            layers = marsdem.predict(site / "image.tif", folder / site.name / name, **options).layers
            elevation = tool["read"](layers["elevation"])
            result = {key: round(float(value), 3) for key, value in tool["stereo"](site, elevation, reference).items()}
            if reference is None:
                result = {key: result[key] for key in ("shape_r", "relative_rmse_m", "flat_rmse_m") if key in result}
            elif name == "reference":
                result |= error_by_confidence(
                    elevation, tool["read"](site / "truth.tif"), tool["read"](layers["confidence"])
                )
            yield f"{site.name} {name}", result
    scenes = []
    for image in sorted((data / "mars" / "craters").glob("*.png")):
        layers = marsdem.predict(image, folder / "craters", model=model, overwrite=True).layers
        scenes.append((image.with_suffix(".csv"), tool["read"](layers["elevation"])))
    yield "craters", {key: round(float(value), 3) for key, value in tool["craters"](scenes).items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for row, values in scores((sys.argv[1:] or [BUNDLED_MODEL])[0], Path((sys.argv[2:] or [scratch])[0])):
            print(row, json.dumps(values), flush=True)
