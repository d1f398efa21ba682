"""The inputs of a sun-aware model: a z-scored window, turned so that the sun is always in one octant."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from marsdem.geo.cells import CELL_PX
from marsdem.geo.spline import through_any_cells, through_cells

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


def clear_of_holes(valid: np.ndarray) -> np.ndarray:
    """The valid pixels less a rim around each hole, which earlier resampling has often mixed with black."""
    if valid.all():
        return valid
    holes = cv2.erode((~valid).view(np.uint8), np.ones((2, 2), np.uint8))  # Lone pixels have no such rim.
    return valid & (cv2.dilate(holes, np.ones((6, 6), np.uint8), anchor=(2, 2)) == 0)


@dataclass(frozen=True)
class ReferenceWindow:
    """The reference on a window's cells of 8 pixels, in pixels, and where those lie (2, H, W) in its own cells."""

    heights_px: np.ndarray
    positions: np.ndarray
    cell_px: float


def _axis_matrix(positions: np.ndarray, cell_px: float) -> np.ndarray:
    """``through_cells`` along the last axis."""
    along = positions[np.argmax(np.ptp(positions[:, 0], axis=-1))]
    if np.abs(along[0] - along[-1]).max() < 0.3:
        return through_cells(along[len(along) // 2])
    return through_any_cells(along.shape[1], cell_px / CELL_PX)


def window_inputs(
    scores: np.ndarray,
    valid: np.ndarray,
    octant: Octant,
    incidence_deg: float,
    contrast: float,
    reference: ReferenceWindow | None,
) -> dict[str, np.ndarray]:
    """The model's inputs by name, with no batch axis. A contrast of 0 means that the image is not calibrated."""
    maps = {"image": octant.turn(scores), "valid": octant.turn(valid)}
    rows, columns = (extent // CELL_PX for extent in maps["image"].shape)
    if reference:
        positions = octant.turn(reference.positions)
        maps["reference"] = octant.turn(reference.heights_px - reference.heights_px.mean())
        maps["reference_rows"] = _axis_matrix(positions.swapaxes(1, 2), reference.cell_px)
        maps["reference_columns"] = _axis_matrix(positions, reference.cell_px)
    else:
        shapes = {"reference": (rows, columns), "reference_rows": (rows, rows), "reference_columns": (columns, columns)}
        maps |= {name: np.zeros(shape) for name, shape in shapes.items()}
    conditions = [
        octant.offset_rad,
        np.radians(incidence_deg),
        contrast,
        min(reference.cell_px, 150) if reference else 0,
    ]
    inputs = {name: np.ascontiguousarray(values, np.float32)[None] for name, values in maps.items()}
    return {**inputs, "conditions": np.array(conditions, np.float32)}
