"""Heights along a line, against true distance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from marsdem.analysis.shapes import resample
from marsdem.analysis.terrain import Terrain, reduction

LOW_CONFIDENCE = 0.3
MOST_SAMPLES = 8192


@dataclass(frozen=True)
class Profile:
    """Samples about a pixel apart. ``points`` are map coordinates (n, 2); gaps in the data are NaN."""

    points: np.ndarray
    distance_m: np.ndarray
    elevation_m: np.ndarray
    confidence: np.ndarray


def trace(terrain: Terrain, line: np.ndarray) -> Profile:
    """Follow a line of columns and rows. A very long one is sampled more sparsely, from overviews."""
    length_px = np.hypot(*np.diff(line, axis=0).T).sum()
    spacing_px = max(1.0, length_px / MOST_SAMPLES)
    pixels = resample(line, spacing_px, keep_vertices=True)
    steps_m = np.linalg.norm(np.diff(terrain.position_m(pixels), axis=0), axis=1)
    step = int(reduction(min(length_px, np.hypot(*terrain.size)) / 4))
    elevation_m, confidence = terrain.sample(["elevation", "confidence"], pixels, step)
    return Profile(terrain.to_map(pixels), np.concatenate([[0], np.cumsum(steps_m)]), elevation_m, confidence)


def gradients_deg(profile: Profile, baseline_m: float) -> np.ndarray:
    """The unsigned gradient of even stretches about ``baseline_m`` long, one starting every half stretch."""
    length_m = profile.distance_m[-1]
    if not length_m > 0:
        return np.empty(0)
    stations = np.linspace(0, length_m, max(3, min(MOST_SAMPLES, round(2 * length_m / baseline_m)) + 1))
    heights = np.interp(stations, profile.distance_m, profile.elevation_m)
    return np.degrees(np.arctan(np.abs(heights[2:] - heights[:-2]) / stations[2]))
