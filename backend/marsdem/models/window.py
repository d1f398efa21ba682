"""The inputs of a sun-aware model: a z-scored window, turned so that the sun is always in one octant."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

OUTLIER_SIGMAS = 12.0


@dataclass(frozen=True)
class Octant:
    """The flips and transpose that bring the sun between left and upper left. They move no pixel off its grid."""

    flip_columns: bool
    flip_rows: bool
    transpose: bool
    #: The angle left over, clockwise from the left.
    offset_rad: float

    @classmethod
    def of(cls, grid_azimuth_deg: float) -> Octant:
        """The octant of a sun at this angle clockwise from the window's up."""
        angle = np.radians(grid_azimuth_deg)
        # Rounding keeps a sun that lies on an axis in one octant, whatever the last bits say.
        across, down = round(float(np.sin(angle)), 3), round(float(-np.cos(angle)), 3)
        small, large = sorted((abs(across), abs(down)))
        return cls(across > 0, down > 0, abs(down) > abs(across), float(np.arctan2(small, large)))

    def _flip(self, maps: np.ndarray) -> np.ndarray:
        return maps[..., :: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def turn(self, maps: np.ndarray) -> np.ndarray:
        """From the window's frame to the model's."""
        flipped = self._flip(maps)
        return flipped.swapaxes(-1, -2) if self.transpose else flipped

    def turn_back(self, maps: np.ndarray) -> np.ndarray:
        """From the model's frame to the window's."""
        return self._flip(maps.swapaxes(-1, -2) if self.transpose else maps)


def standardise(pixels: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, float]:
    """The valid pixels as z-scores and the rest as zero, with their contrast (deviation over mean)."""
    sample = pixels[::4, ::4][valid[::4, ::4]]
    sample = (sample if sample.size > 1000 else pixels[valid]).astype(np.float64)
    if not sample.size:
        return np.zeros(pixels.shape, np.float32), 0.0
    # Hot pixels and stray fill values must not set the scale.
    low, high = np.percentile(sample, [1, 99])
    if high > low:
        sample = sample[(sample >= 2 * low - high) & (sample <= 2 * high - low)]
    mean, deviation = float(sample.mean()), float(sample.std())
    if deviation <= 1e-6 * abs(mean):
        return np.zeros(pixels.shape, np.float32), 0.0
    reach = OUTLIER_SIGMAS * deviation
    scores = np.clip(pixels, mean - reach, mean + reach, dtype=np.float32)
    scores -= mean
    scores *= 1 / deviation
    scores[~valid] = 0
    return scores, deviation / mean if mean > 0 else 0.0


def conditions(octant: Octant, incidence_deg: float, contrast: float, reference_cell_px: float) -> np.ndarray:
    """The ``conditions`` input. A contrast of 0 means uncalibrated, and a cell of 0 means no reference."""
    return np.array([octant.offset_rad, np.radians(incidence_deg), contrast, reference_cell_px], np.float32)
