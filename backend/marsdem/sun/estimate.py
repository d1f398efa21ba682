"""The sun's azimuth from the pixels, for images that do not record it."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.sun.position import TYPICAL_AZIMUTH_DEG

#: Every whole degree, so that an index is an azimuth.
CANDIDATES = np.radians(np.arange(360))
#: CTX's suns lie about this far from the typical one. Strong evidence can still overcome the floor.
PRIOR_SIGMA_DEG = 27.0
PRIOR_FLOOR = 1e-3
#: A smaller window or reference holds no evidence.
LEAST_SIDE = 32
#: The texture is read at a quarter of the resolution, where noise has faded, and judged round over this many pixels.
TEXTURE_REDUCTION = 4
ROUNDNESS_PX = 7
#: On simulated scenes a grain of 0.12 is next to worthless, and one of 0.22 is good to 10 degrees.
GRAIN_WEIGHT = 400
LARGEST_GRAIN_WEIGHT = 10
#: Brightness and the reference are compared between these blurs: what MOLA resolves, and albedo spoils least.
BAND_SIGMAS_CELLS = (4, 12)
#: That band has about one independent sample in this many cells.
CELLS_A_SAMPLE = 600
LARGEST_SAMPLE_COUNT = 15
LARGEST_MATCH = 0.95
TINY = 1e-12


def estimate_azimuth_deg(
    scores: np.ndarray,
    valid: np.ndarray,
    reference: np.ndarray | None,
    to_ground: np.ndarray,
    side_deg: float = TYPICAL_AZIMUTH_DEG,
) -> float:
    """Weigh the usual sun of one side of the sky, the grain of the shading, and its match with the reference's slopes.

    Args:
        scores: A window of the image (rows, columns) as z-scores.
        valid: Where it has data.
        reference: Heights over the window on coarser cells, if there are any.
        to_ground: The matrix (2, 2) from a step in (column, row) to (east, north).
        side_deg: The middle of the half of the sky that the sun is in; by default that of MRO's afternoon.
    """
    if min(scores.shape) < LEAST_SIDE:
        return side_deg
    offset_deg = (np.degrees(CANDIDATES) - side_deg + 180) % 360 - 180
    log_belief = np.log(np.exp(-0.5 * (offset_deg / PRIOR_SIGMA_DEG) ** 2) + PRIOR_FLOOR)
    log_belief[np.abs(offset_deg) > 90] = -np.inf
    across, down = np.linalg.solve(to_ground, [np.sin(CANDIDATES), np.cos(CANDIDATES)])
    grid_angles = np.arctan2(down, across)
    grain = _grain(scores, valid)
    grain_weight = min(GRAIN_WEIGHT * abs(grain) ** 3, LARGEST_GRAIN_WEIGHT)
    log_belief += grain_weight * np.cos(2 * grid_angles - np.angle(grain))
    if reference is not None and min(reference.shape) >= LEAST_SIDE:
        samples = min(reference.size / CELLS_A_SAMPLE, LARGEST_SAMPLE_COUNT)
        log_belief -= samples * np.log(1 - _match(scores, reference, grid_angles) ** 2)
    return float(np.argmax(log_belief))


def _grain(scores: np.ndarray, valid: np.ndarray) -> complex:
    """Brightness changes fastest along the sun. The result's angle is twice that axis, and its size is 0 to 1."""
    size = scores.shape[1] // TEXTURE_REDUCTION, scores.shape[0] // TEXTURE_REDUCTION
    small = cv2.resize(scores, size, interpolation=cv2.INTER_AREA)
    cover = cv2.resize(valid.view(np.uint8) * 255, size, interpolation=cv2.INTER_AREA)
    is_clear = cv2.erode(cover, np.ones((3, 3))) == 255
    across = cv2.Scharr(small, -1, 1, 0) * is_clear
    down = cv2.Scharr(small, -1, 0, 1) * is_clear
    across -= across.mean(0)  # The detector's stripes.
    down -= down.mean(1, keepdims=True)
    power = across * across + down * down
    straight = across * across - down * down
    diagonal = 2 * across * down

    def near(terms: np.ndarray) -> np.ndarray:
        return cv2.blur(terms, (ROUNDNESS_PX, ROUNDNESS_PX))

    # Scarps and streaks have a grain of their own, so the vote goes to round things such as craters and knobs.
    near_power = near(power)
    roundness = np.clip(1 - (near(straight) ** 2 + near(diagonal) ** 2) / (near_power**2 + TINY), 0, 1)
    weight = roundness * roundness * roundness / (near_power + 2 * power.mean() + TINY)
    return complex((weight * straight).sum(), (weight * diagonal).sum()) / float((weight * power).sum() + TINY)


def _match(scores: np.ndarray, reference: np.ndarray, grid_angles: np.ndarray) -> np.ndarray:
    """For each sun, the correlation of brightness with the reference's slope toward it, where that is positive."""
    brightness = _band(cv2.resize(scores, reference.shape[::-1], interpolation=cv2.INTER_AREA))
    down, across = np.gradient(reference)
    gradients = np.stack([_band(across), _band(down)])
    directions = np.stack([np.cos(grid_angles), np.sin(grid_angles)], 1)
    slope_power = ((directions @ (gradients @ gradients.T)) * directions).sum(1)
    covariance = -directions @ (gradients @ brightness)
    return np.clip(covariance / np.sqrt(slope_power * (brightness @ brightness) + TINY), 0, LARGEST_MATCH)


def _band(values: np.ndarray) -> np.ndarray:
    fine, coarse = (cv2.GaussianBlur(values, (0, 0), sigma) for sigma in BAND_SIGMAS_CELLS)
    return (fine - coarse).ravel()
