"""The errors of the prediction and of its two baselines, gathered into one set of scores."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from marsdem.analysis.compare.errors import Errors
from marsdem.analysis.compare.grid import SharedGrid
from marsdem.analysis.compare.tiles import Heights
from marsdem.geo.box import Box
from marsdem.geo.derivatives import Derivatives

#: Bounds the memory of the reduced error maps on which long wavelengths are measured.
MAX_REDUCED_CELLS = 2_000_000
#: A bias over both of these suggests two vertical datums.
LARGE_BIAS_M = 100
LARGE_BIAS_SCATTERS = 3
#: A reference that covers less of the ground than this is said to.
FULL_COVER = 0.99
#: The keys of the shares of errors within so many sigmas.
WITHIN_SIGMAS = {"within_1_sigma": 1, "within_2_sigma": 2}


class Contender(NamedTuple):
    """One of the things scored: what its keys start with, and how the report shows it."""

    prefix: str
    title: str
    colour: str


PREDICTION = Contender("", "Prediction", "C3")
REFERENCE = Contender("reference_", "Reference alone", "C0")
FLAT = Contender("flat_", "Flat ground", "C7")
SURFACES = (PREDICTION, REFERENCE, FLAT)


def scored_surfaces(scores: dict[str, Any]) -> list[Contender]:
    """The reference is missing where it could not be had."""
    return [surface for surface in SURFACES if f"{surface.prefix}cells" in scores]


def coverage_sentences(scores: dict[str, Any]) -> list[str]:
    """How the errors compare with the uncertainty layer; empty if there was none to compare with."""
    if scores["within_1_sigma"] is None:
        return []
    return [
        f"{scores['within_1_sigma']:.0%} of the errors are within one sigma and {scores['within_2_sigma']:.0%} within "
        "two. Normal errors would give 68% and 95%."
    ]


class Scorer:
    """Takes in tiles, then gives the scores. ``levels`` and ``halo`` are those of ``Errors``."""

    def __init__(self, grid: SharedGrid) -> None:
        self._grid = grid
        self.levels = max(math.ceil(math.log(grid.box.area / MAX_REDUCED_CELLS, 4)), 0)
        self._errors = {surface: Errors(grid.box, self.levels) for surface in SURFACES}
        self.halo = self._errors[PREDICTION].halo
        self._derivatives = Derivatives((grid.cell_m, grid.cell_m))
        self._cells_with_sigma = 0
        self._cells_within = dict.fromkeys(WITHIN_SIGMAS, 0)

    def add(self, tile: Box, heights: Heights, flat_level_m: float) -> None:
        """Take in a tile's heights, given with ``halo`` cells around it."""
        # Near zero, Float32 keeps more of a slope's digits.
        predicted_m, true_m, reference_m = (surface - np.float32(flat_level_m) for surface in heights)
        to_ground = self._grid.metres_per_cell(tile.grown(self.halo))
        true_slope_deg = self._derivatives.slope_deg(true_m, to_ground)
        self._errors[FLAT].add(tile, -true_m, -true_slope_deg)
        for surface, surface_m in (PREDICTION, predicted_m), (REFERENCE, reference_m):
            if np.isfinite(surface_m).any():
                slope_deg = self._derivatives.slope_deg(surface_m, to_ground)
                self._errors[surface].add(tile, surface_m - true_m, slope_deg - true_slope_deg)

    def add_coverage(self, tile: Box, error_m: np.ndarray) -> None:
        """Hold a tile's errors against their sigmas. Those of relative heights leave out the long waves."""
        if self._grid.prediction.is_relative or not np.isfinite(error_m).any():
            return
        sigma_m = self._grid.predicted_sigma(tile)
        self._cells_with_sigma += int(np.isfinite(error_m + sigma_m).sum())
        for key, count in WITHIN_SIGMAS.items():
            self._cells_within[key] += int((np.abs(error_m) <= count * sigma_m).sum())

    def scores(self, reference_trouble: str) -> dict[str, Any]:
        """Plain values, ready for JSON. Call it once, after the last tile."""
        is_relative = self._grid.prediction.is_relative
        cell_m = self._grid.cell_m
        scores: dict[str, Any] = {"heights": "relative" if is_relative else "absolute", "cell_m": cell_m}
        bands: dict[int, dict[str, float]] = {}
        for surface, errors in self._errors.items():
            scores.update({surface.prefix + name: value for name, value in errors.scores().items()})
            for wavelength_cells, rms_m in errors.by_wavelength().items():
                band = bands.setdefault(wavelength_cells, {"wavelength_m": wavelength_cells * cell_m})
                band[f"{surface.prefix}rms_m"] = rms_m
        if is_relative:
            scores["bias_m"] = None
        for key, cells in self._cells_within.items():
            scores[key] = cells / self._cells_with_sigma if self._cells_with_sigma else None
        return {**scores, "by_wavelength": list(bands.values()), "notes": _notes(scores, reference_trouble)}


def _notes(scores: dict[str, Any], reference_trouble: str) -> list[str]:
    notes = []
    if scores["heights"] == "relative":
        notes.append("The prediction's heights are relative, so it was first moved to the DTM's mean level.")
    elif abs(scores["bias_m"]) > max(LARGE_BIAS_M, LARGE_BIAS_SCATTERS * scores["relative_rmse_m"]):
        notes.append(
            "The bias is large: check that both rasters give heights above the areoid, as MOLA does, not a sphere."
        )
    cover = scores.get("reference_cells", 0) / scores["cells"]
    if 0 < cover < FULL_COVER:
        notes.append(f"The reference covers {cover:.0%} of the compared ground, and is scored only there.")
    elif not cover and reference_trouble:
        notes.append(f"The reference alone is not scored. {reference_trouble}")
    return notes
