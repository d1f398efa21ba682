"""What lowers confidence whatever the model says. Each function gives a factor from 0 to 1."""

from __future__ import annotations

import cv2
import numpy as np

#: A high sun shows little relief, and a grazing one hides it in shadow. The model was mostly trained between.
INCIDENCES_DEG = (5, 30, 82, 90)
INCIDENCE_QUALITIES = (0.1, 1, 1, 0.2)
#: Shading and the reference's slopes correlate by 0.3 to 0.9 under the right sun, and negatively under a wrong one.
AGREEMENTS = (-0.5, 0, 0.3)
AGREEMENT_QUALITIES = (0.2, 0.7, 1)
UNANCHORED_QUALITY = 0.25
UNANCHORED_FADE_CELLS = 5
#: Haze alone lights a shadow, so it is level, and at the floor of the histogram. Both limits are in z-scores.
FLOOR_PERCENTILE = 0.2
SHADOW_ABOVE_FLOOR = 0.2
SHADOW_SPREAD = 0.15
SHADOW_LOSS = 0.9
#: A cell that varies less than this, in z-scores, is blank.
BLANK_SPREAD = 0.005
SMOOTHING_SIGMA_CELLS = 0.8
#: Where two sources meet with equal shares, this leaves a fifth.
SEAM_LOSS = 1.6
LEAST_SEAM_QUALITY = 0.1


def image_quality(scores: np.ndarray, valid: np.ndarray, cells_shape: tuple[int, ...]) -> np.ndarray:
    """On a window's cells: low near holes, where the image is clipped or blank, and in cast shadow."""

    def on_cells(values: np.ndarray) -> np.ndarray:
        return cv2.resize(values, cells_shape[::-1], interpolation=cv2.INTER_AREA)

    sample = scores[::2, ::2].copy()
    is_unclipped = (sample > sample.min()) & (sample < sample.max())
    usable = on_cells((valid[::2, ::2] & is_unclipped).astype(np.float32))
    mean = on_cells(sample)
    spread = np.sqrt(np.maximum(on_cells(sample * sample) - mean * mean, 0))
    at_floor = np.clip(2 - (mean - np.percentile(mean, FLOOR_PERCENTILE)) / SHADOW_ABOVE_FLOOR, 0, 1)
    dark = np.clip(-mean - 1, 0, 1)
    level = np.clip(2 - spread / SHADOW_SPREAD, 0, 1)
    lit = 1 - SHADOW_LOSS * (at_floor * dark * level)
    textured = np.minimum(spread / BLANK_SPREAD, 1)
    return cv2.GaussianBlur(usable * lit * textured, (0, 0), SMOOTHING_SIGMA_CELLS)


def sun_quality(incidence_deg: float) -> float:
    return float(np.interp(incidence_deg, INCIDENCES_DEG, INCIDENCE_QUALITIES))


def agreement_quality(agreement: float | None) -> float:
    """Low where the shading does not follow the reference: dark sand, a wrong sun, or a wrong place."""
    return 1.0 if agreement is None else float(np.interp(agreement, AGREEMENTS, AGREEMENT_QUALITIES))


def seam_quality(shares: list[np.ndarray]) -> np.ndarray:
    """Low where source images meet. ``shares`` are their weights on the cells."""
    mixing = 1 - sum(share * share for share in shares)
    return np.clip(1 - SEAM_LOSS * mixing, LEAST_SEAM_QUALITY, 1)


def reference_quality(is_known: np.ndarray) -> np.ndarray:
    """Low on the cells where the reference is extended past its data."""
    known_share = cv2.blur(is_known.astype(np.float32), (UNANCHORED_FADE_CELLS, UNANCHORED_FADE_CELLS))
    return UNANCHORED_QUALITY + (1 - UNANCHORED_QUALITY) * known_share
