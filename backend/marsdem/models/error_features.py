"""What a window tells of the error of its predicted heights, as maps on coarse cells.

The error grows with the relief that the image shows, with the reference's slope and curvature, and with what the
network had to mend in the reference. It shrinks where the two agree.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from marsdem.geo.shading import local_agreement
from marsdem.models.kinds import View

ERROR_CELL_PX = 16
#: The blurs over which sizes are taken, in those cells: a landform, its surroundings, and the whole neighbourhood.
NEAR = 1.5
AROUND = 3
WIDE = 10
#: Added before a logarithm, so that blank ground gives a number: for heights in pixels, and for z-scores or confidence.
LEAST_HEIGHT_PX = 0.002
LEAST_SCORE = 0.03


@dataclass(frozen=True)
class ErrorFeatures:
    """Maps on a window's cells of ``ERROR_CELL_PX``.

    Attributes:
        log_scale: The logarithm of a typical height there, in pixels. The error is predicted as a multiple of it.
        maps: The features by name. Heights among them are logarithms, relative to that scale.
    """

    log_scale: np.ndarray
    maps: dict[str, np.ndarray]


class _Neighbourhoods:
    """Means and root mean squares over the cells that show ground."""

    def __init__(self, cover: np.ndarray) -> None:
        self._weights = cover + np.float32(1e-3)  # A hole takes the values around it, and a blank window its own.
        self._totals = {sigma: _blur(self._weights, sigma) for sigma in (NEAR, AROUND, WIDE)}

    def mean(self, values: np.ndarray, sigma: float) -> np.ndarray:
        return _blur(values * self._weights, sigma) / self._totals[sigma]

    def size(self, values: np.ndarray, sigma: float, least: float = LEAST_HEIGHT_PX) -> np.ndarray:
        return np.sqrt(self.mean(values * values, sigma) + np.float32(least**2))


def error_features(view: View, detail_px: np.ndarray, confidence: np.ndarray) -> ErrorFeatures:
    """Describe one window.

    Args:
        view: What the model was shown.
        detail_px: Its heights above the reference, in pixels, at any resolution.
        confidence: Its own confidence, at any resolution.
    """
    shape = view.scores.shape[0] // ERROR_CELL_PX, view.scores.shape[1] // ERROR_CELL_PX
    cover = _on_cells(view.valid[::4, ::4].astype(np.float32), shape)
    over = _Neighbourhoods(cover)
    detail, texture = _mean_and_spread(detail_px, shape)
    brightness, contrast = _mean_and_spread(view.scores[::2, ::2], shape)
    broad = over.mean(detail, AROUND)
    heights = {
        "texture_near": over.size(texture, NEAR),
        "texture_wide": over.size(texture, WIDE),
        "relief_near": over.size(detail - broad, NEAR),
        "relief_wide": over.size(detail - broad, WIDE),
        "broad_relief_around": over.size(broad, AROUND),
        "broad_relief_wide": over.size(broad, WIDE),
    }
    confidence = _on_cells(confidence, shape)
    patchiness = over.size(brightness - over.mean(brightness, WIDE), AROUND, LEAST_SCORE)
    near_contrast = over.size(contrast, NEAR, LEAST_SCORE)
    others = {
        "confidence_near": np.log(over.mean(confidence, NEAR) + LEAST_SCORE),
        "confidence_wide": np.log(over.mean(confidence, WIDE) + LEAST_SCORE),
        "patchiness": np.log(patchiness / near_contrast),
        "contrast": np.log(near_contrast / over.size(contrast, WIDE, LEAST_SCORE)),
        "darkness": np.clip(-brightness - 1, 0, 3) / (1 + contrast / LEAST_SCORE) ** 0.5,
        "cover": _blur(cover, NEAR),
        "incidence": np.full(shape, np.log(np.tan(np.radians(view.incidence_deg))), np.float32),
    }
    scale = heights["texture_wide"] + heights["relief_wide"]
    if view.reference:
        reference = _on_cells(view.reference.heights_px, shape)
        reference_cell = view.reference.cell_px / ERROR_CELL_PX
        reference_heights, grain = _reference_shape(reference, reference_cell, over)
        heights |= reference_heights
        scale = scale + heights["curvature_wide"]
        seen = np.where(cover > 0.5, brightness, np.nan)
        others["reference_grain"] = grain
        others["reference_cell"] = np.full(shape, np.log(reference_cell), np.float32)
        others["agreement"] = local_agreement(seen, reference, view.grid_azimuth_deg, reference_cell, WIDE)
    log_scale = np.log(scale)
    relative_heights = {name: np.log(values) - log_scale for name, values in heights.items()}
    return ErrorFeatures(log_scale, {**relative_heights, **others, "scale": log_scale})


def _reference_shape(
    reference: np.ndarray, reference_cell: float, over: _Neighbourhoods
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Its slope and curvature as heights, and how much more it bends one way than the other, as between tracks."""
    down, across = np.gradient(reference)
    bend_down, twist = np.gradient(down)
    bend_across = np.gradient(across, axis=1)
    slope = np.hypot(across, down)
    curvature = np.sqrt(bend_across**2 + bend_down**2 + 2 * twist**2) * reference_cell
    heights = {
        "slope_near": over.size(slope, NEAR),
        "slope_wide": over.size(slope, WIDE),
        "curvature_around": over.size(curvature, AROUND),
        "curvature_wide": over.size(curvature, WIDE),
    }
    return heights, np.abs(np.log(over.size(bend_across, WIDE) / over.size(bend_down, WIDE)))


def _blur(values: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), sigma)


def _on_cells(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(values, np.float32), shape[::-1], interpolation=cv2.INTER_AREA)


def _mean_and_spread(values: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    values = np.ascontiguousarray(values, np.float32)
    mean = _on_cells(values, shape)
    return mean, np.sqrt(np.maximum(_on_cells(values * values, shape) - mean * mean, 0))
