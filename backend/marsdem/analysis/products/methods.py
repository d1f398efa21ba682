"""A paper's methods paragraph, made from a layer's provenance."""

from __future__ import annotations

import numpy as np

from marsdem.analysis.morphometry.craters import FLOOR_PERCENTILE, RIM_PERCENTILE
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.rasters.provenance import recorded_file_name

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


def caption(terrain: Terrain) -> str:
    """Where the heights came from, in two sentences."""
    provenance = terrain.provenance
    if not provenance:
        return f"Heights are from {recorded_file_name(terrain.path)}."
    reference = REFERENCES.get(provenance.reference, f"the reference DEM {recorded_file_name(provenance.reference)}")
    level = (
        f"Long wavelengths and the absolute level come from {reference}."
        if provenance.heights == "absolute"
        else "No reference DEM was used, so heights are relative and kilometre-scale relief is not constrained."
    )
    image = recorded_file_name(provenance.image)
    return f"Elevation was predicted from the single image {image} with MarsDEM {provenance.version}. {level}"


def methods_text(terrain: Terrain) -> str:
    """The paragraph, followed by the works that it cites."""
    provenance = terrain.provenance
    if not provenance:
        raise MarsDEMError(f"{terrain.path} was not made by MarsDEM, so its methods are unknown: choose a prediction.")
    across_m, down_m = np.linalg.norm(terrain.metres_per_pixel(np.divide(terrain.size, 2)), axis=0)
    credit = f"; {provenance.model_credit}" if provenance.model_credit else ""
    sentences = [
        caption(terrain),
        f"The model was {provenance.model} (SHA-256 {provenance.model_sha256[:12]}{credit}).",
        f"The sun was taken at azimuth {provenance.sun_azimuth_deg}° and incidence {provenance.incidence_deg}° "
        f"(source: {provenance.sun_source}).",
        f"Pixels measure {across_m:.3g} m by {down_m:.3g} m on the ground; the effective resolution is coarser.",
        f"Slope and roughness ({provenance.slope_source}) have a baseline of {provenance.baseline_m} m and follow the "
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
