"""What the study asks its models to predict from a patch."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.models.features import magnitude, sobel
from marsdem.models.preprocess import PIXEL_SIZE_M
from marsdem_training.data.patch import Patch

ROUGHNESS_SIGMA_PX = 2.5
ROUGHNESS_KERNEL_PX = 21  # scipy's default: four sigmas to each side.
FOREST_TARGETS = ("relief", "mean_height", "slope_direction")


def relative_elevation(patch: Patch) -> np.ndarray:
    """Heights about the mean of all pixels, valid or not."""
    return patch.elevation_m - np.float32(patch.elevation_m.mean(dtype=np.float64))


def label_maps(patch: Patch, count: int = 3) -> np.ndarray:
    """The first ``count`` of relative elevation (m), slope (degrees) and roughness (m), stacked."""
    elevation = relative_elevation(patch)
    if count == 1:
        return elevation[None]
    slope = np.degrees(np.arctan(magnitude(*sobel(elevation)) / np.float32(8 * PIXEL_SIZE_M)))
    size = ROUGHNESS_KERNEL_PX, ROUGHNESS_KERNEL_PX
    smooth = cv2.GaussianBlur(elevation, size, ROUGHNESS_SIGMA_PX, borderType=cv2.BORDER_REFLECT)
    return np.stack([elevation, slope, cv2.absdiff(elevation, smooth)][:count])


def forest_targets(patch: Patch) -> np.ndarray:
    """Over valid pixels: the heights' standard deviation and mean, and the dominant gradient's axis (0-180)."""
    elevation = relative_elevation(patch)
    heights = elevation[patch.valid].astype(np.float64)
    along_columns, along_rows = (derivative[patch.valid] for derivative in sobel(elevation))
    gradient = along_columns + 1j * along_rows
    # Squaring doubles the angle, so that opposite slopes add up; the division leaves the magnitude as the weight.
    doubled = np.sum(gradient * gradient / np.maximum(np.abs(gradient), 1e-12), dtype=np.complex128)
    return np.array([heights.std(), heights.mean(), np.degrees(np.angle(doubled)) / 2 % 180], np.float32)
