"""What the study asks its models to predict from a patch."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.geo.derivatives import Derivatives
from marsdem.geo.mars import CTX_PIXEL_M
from marsdem.models.features import sobel
from marsdem_training.data.patch import Patch

FOREST_TARGETS = ("relief", "mean_height", "slope_direction")


def relative_elevation(patch: Patch) -> np.ndarray:
    """Heights about the mean of all pixels, valid or not."""
    return patch.elevation_m - np.float32(patch.elevation_m.mean(dtype=np.float64))


def label_maps(patch: Patch, count: int = 3) -> np.ndarray:
    """The first ``count`` of relative elevation (m), slope (degrees) and roughness (m), stacked."""
    elevation = relative_elevation(patch)
    if count == 1:
        return elevation[None]
    derivatives = Derivatives((CTX_PIXEL_M, CTX_PIXEL_M), correlate=_study_filter)
    slope = derivatives.slope_deg(elevation, CTX_PIXEL_M * np.eye(2)[None])
    return np.stack([elevation, slope, derivatives.roughness_m(elevation)][:count])


def _study_filter(values: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """With the edges mirrored as by scipy, which the study uses."""
    return cv2.sepFilter2D(values, -1, across, down, borderType=cv2.BORDER_REFLECT)


def forest_targets(patch: Patch) -> np.ndarray:
    """Over valid pixels: the heights' standard deviation and mean, and the dominant gradient's axis (0-180)."""
    elevation = relative_elevation(patch)
    heights = elevation[patch.valid].astype(np.float64)
    along_columns, along_rows = (derivative[patch.valid] for derivative in sobel(elevation))
    gradient = along_columns + 1j * along_rows
    # Squaring doubles the angle, so that opposite slopes add up; the division leaves the magnitude as the weight.
    doubled = np.sum(gradient * gradient / np.maximum(np.abs(gradient), 1e-12), dtype=np.complex128)
    return np.array([heights.std(), heights.mean(), np.degrees(np.angle(doubled)) / 2 % 180], np.float32)
