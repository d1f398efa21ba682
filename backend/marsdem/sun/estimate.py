"""The sun's azimuth from the pixels, for images that do not record it."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.sun.ephemeris import TYPICAL_AZIMUTH_DEG

PRIOR_SIGMA_DEG = 27.0
CANDIDATES = np.radians(np.arange(360))


def _texture_axis(scores: np.ndarray, valid: np.ndarray) -> complex:
    """Brightness changes fastest along the sun. The result's angle is twice that axis, and its size is 0 to 1."""
    size = scores.shape[1] // 4, scores.shape[0] // 4
    small = cv2.resize(scores, size, interpolation=cv2.INTER_AREA)
    is_clear = (
        cv2.erode(cv2.resize(valid.view(np.uint8) * 255, size, interpolation=cv2.INTER_AREA), np.ones((3, 3))) == 255
    )
    across, down = cv2.Scharr(small, -1, 1, 0) * is_clear, cv2.Scharr(small, -1, 0, 1) * is_clear
    across -= across.mean(0)  # The detector's stripes.
    down -= down.mean(1, keepdims=True)
    power, straight, diagonal = across * across + down * down, across * across - down * down, 2 * across * down
    near_power, near_straight, near_diagonal = (cv2.blur(terms, (7, 7)) for terms in (power, straight, diagonal))
    # Scarps and streaks have a grain of their own, so the vote goes to round things such as craters and knobs.
    roundness = np.clip(1 - (near_straight**2 + near_diagonal**2) / (near_power**2 + 1e-12), 0, 1)
    weight = roundness * roundness * roundness / (near_power + 2 * power.mean() + 1e-12)
    return complex((weight * straight).sum(), (weight * diagonal).sum()) / float((weight * power).sum() + 1e-12)


def _band(values: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), 4) - cv2.GaussianBlur(values, (0, 0), 12)


def estimate_azimuth_deg(
    scores: np.ndarray, valid: np.ndarray, reference: np.ndarray | None, to_ground: np.ndarray
) -> float:
    """Weigh MRO's usual afternoon sun, the grain of the shading, and its match with the reference's slopes.

    Args:
        scores: A window of the image as z-scores.
        valid: Where it has data.
        reference: Heights over the window on coarser cells, if there are any.
        to_ground: The matrix from a step in (column, row) to (east, north).
    """
    if min(scores.shape) < 32:
        return TYPICAL_AZIMUTH_DEG
    offset_deg = (np.degrees(CANDIDATES) - TYPICAL_AZIMUTH_DEG + 180) % 360 - 180
    belief = np.log(np.exp(-0.5 * (offset_deg / PRIOR_SIGMA_DEG) ** 2) + 1e-3)
    across, down = np.linalg.solve(to_ground, [np.sin(CANDIDATES), np.cos(CANDIDATES)])
    angles = np.arctan2(down, across)
    axis = _texture_axis(scores, valid)
    # On simulated scenes a grain of 0.12 is next to worthless, and one of 0.22 is good to 10 degrees.
    belief += min(400 * abs(axis) ** 3, 10) * np.cos(2 * angles - np.angle(axis))
    if reference is not None and min(reference.shape) >= 32:
        size = reference.shape[::-1]
        brightness = _band(cv2.resize(scores, size, interpolation=cv2.INTER_AREA)).ravel()
        gradients = np.stack([_band(part).ravel() for part in np.gradient(reference)[::-1]])
        directions = np.stack([np.cos(angles), np.sin(angles)], 1)
        spread = ((directions @ (gradients @ gradients.T)) * directions).sum(1) * (brightness @ brightness)
        match = np.clip(-directions @ (gradients @ brightness) / np.sqrt(spread + 1e-12), 0, 0.95)
        belief -= min(reference.size / 600, 15) * np.log(1 - match**2)
    return float(np.argmax(belief))
