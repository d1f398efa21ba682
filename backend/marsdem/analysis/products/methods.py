"""A paper's methods paragraph, made from a layer's provenance."""

from __future__ import annotations

from pathlib import PureWindowsPath

import numpy as np

from marsdem.analysis.morphometry.craters import FLOOR_PERCENTILE, RIM_PERCENTILE
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError

SOURCES = {
    "Breton et al., 2019": "Breton, S., Quantin-Nataf, C., Bodin, T., Loizeau, D., Volat, M. and Lozac'h, L. (2019). "
    "Semi-automated crater depth measurements. MethodsX 6, 2293-2304. doi:10.1016/j.mex.2019.08.007",
    "Fergason et al., 2018": "Fergason, R. L., Hare, T. M. and Laura, J. (2018). HRSC and MOLA Blended Digital "
    "Elevation Model at 200m v2. Astrogeology PDS Annex, U.S. Geological Survey.",
    "Kethavath, 2026": "Kethavath, H. (2026). MarsDEMNet: Classical and Deep Learning Approaches for Single-Image "
    "Digital Elevation Model Prediction from Mars CTX Imagery. https://github.com/harshithkethavath/MarsDEMNet",
    "Smith et al., 2001": "Smith, D. E., et al. (2001). Mars Orbiter Laser Altimeter: Experiment summary after the "
    "first year of global mapping of Mars. J. Geophys. Res. 106(E10), 23689-23722. doi:10.1029/2000JE001364",
}
REFERENCES = {
    "mola": "the MOLA 463 m DEM (Smith et al., 2001)",
    "hrsc": "the HRSC and MOLA blended 200 m DEM (Fergason et al., 2018)",
}


def _file_name(path: str) -> str:
    return PureWindowsPath(path).name  # It splits at either kind of slash.


def provenance(terrain: Terrain) -> dict[str, str]:
    """The metadata that MarsDEM wrote, without its prefix; empty for any other DEM."""
    return {key[8:]: value for key, value in terrain.metadata.items() if key.startswith("MARSDEM_")}


def caption(terrain: Terrain) -> str:
    """Where the heights came from, in two sentences."""
    facts = provenance(terrain)
    if not facts:
        return f"Heights are from {_file_name(terrain.path)}."
    reference = REFERENCES.get(facts["REFERENCE"], f"the reference DEM {_file_name(facts['REFERENCE'])}")
    level = (
        f"Long wavelengths and the absolute level come from {reference}."
        if facts["HEIGHTS"] == "absolute"
        else "No reference DEM was used, so heights are relative and kilometre-scale relief is not constrained."
    )
    image = _file_name(facts["IMAGE"])
    return f"Elevation was predicted from the single image {image} with MarsDEM {facts['VERSION']}. {level}"


def methods_text(terrain: Terrain) -> str:
    """The paragraph, followed by the works that it cites."""
    facts = provenance(terrain)
    if not facts:
        raise MarsDEMError(f"{terrain.path} was not made by MarsDEM, so its methods are unknown: choose a prediction.")
    across_m, down_m = np.linalg.norm(terrain.metres_per_pixel(np.divide(terrain.size, 2)), axis=0)
    credit = f"; {facts['MODEL_CREDIT']}" if facts.get("MODEL_CREDIT") else ""
    sentences = [
        caption(terrain),
        f"The model was {facts['MODEL']} (SHA-256 {facts['MODEL_SHA256'][:12]}{credit}).",
        f"The sun was taken at azimuth {facts['SUN_AZIMUTH']}° and incidence {facts['INCIDENCE']}° "
        f"(source: {facts['SUN_SOURCE']}).",
        f"Pixels measure {across_m:.3g} m by {down_m:.3g} m on the ground; the effective resolution is coarser.",
        f"Slope and roughness ({facts['SLOPE_SOURCE']}) have a baseline of {facts['BASELINE_M']} m and follow the "
        "definitions of MarsDEMNet (Kethavath, 2026).",
        f"Lengths and areas were measured on a sphere of radius {terrain.crs.radius_m / 1000:g} km."
        if terrain.wkt
        else "The image has no map projection, so lengths and areas follow from that pixel size.",
        f"Crater depth is the {RIM_PERCENTILE}th percentile of heights on the rim minus the {FLOOR_PERCENTILE}rd "
        "percentile inside it (Breton et al., 2019).",
        "The heights are inferred from shading, not measured by stereo, and changes of albedo can appear as relief.",
    ]
    paragraph = " ".join(sentences)
    return "\n\n".join([paragraph, *(source for key, source in SOURCES.items() if key in paragraph)])
