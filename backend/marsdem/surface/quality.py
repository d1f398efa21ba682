"""What lowers confidence whatever the model says."""

from __future__ import annotations

import cv2
import numpy as np

TRAINED_INCIDENCE_DEG = (30.0, 82.0)
UNANCHORED = 0.25


def image_quality(scores: np.ndarray, valid: np.ndarray, cells_shape: tuple[int, ...]) -> np.ndarray:
    """0 to 1 on coarse cells: low near holes, where the image is clipped or blank, and in cast shadow."""

    def on_cells(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, cells_shape[::-1], interpolation=cv2.INTER_AREA)

    sample = scores[::2, ::2].copy()
    darkest, brightest = sample.min(), sample.max()
    usable = on_cells((valid[::2, ::2] & (sample > darkest) & (sample < brightest)).astype(np.float32))
    mean = on_cells(sample)
    spread = np.sqrt(np.maximum(on_cells(sample * sample) - mean * mean, 0))
    # Haze alone lights a shadow, so it is level, and at the floor of the histogram.
    floor = np.percentile(mean, 0.2)
    in_shadow = np.clip(2 - (mean - floor) / 0.2, 0, 1) * np.clip(-mean - 1, 0, 1) * np.clip(2 - spread / 0.15, 0, 1)
    return cv2.GaussianBlur(usable * (1 - 0.9 * in_shadow) * np.minimum(spread / 0.005, 1), (0, 0), 0.8)


def sun_quality(incidence_deg: float) -> float:
    """A high sun shows little relief, and a grazing one hides it in shadow."""
    low, high = TRAINED_INCIDENCE_DEG
    return float(np.interp(incidence_deg, [5, low, high, 90], [0.1, 1, 1, 0.2]))


def seam_quality(shares: list[np.ndarray]) -> np.ndarray:
    """Low where source images meet."""
    return np.clip(1 - 1.6 * (1 - sum(share * share for share in shares)), 0.1, 1)
