"""The 63 texture features that the study's Random Forest takes from a patch."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np

from marsdem.errors import MissingExtraError
from marsdem.models.preprocess import MIN_SPREAD, clip_patch

FEATURE_COUNT = 63
TEXTURE_PX = 256
PATTERN_POINTS = 24
PATTERN_RADIUS_PX = 3
GABOR_WAVELENGTHS_PX = (4, 8, 16)
GABOR_ANGLES_DEG = (0, 45, 90, 135)
ORIENTATION_BINS = 9


def patch_features(patch: np.ndarray) -> np.ndarray:
    """Local binary patterns (26), Gabor means and variances (24), edge orientations (9) and moments (4).

    Args:
        patch: Grey values of any type, with holes as 0.
    """
    try:
        from PIL import Image
        from skimage.feature import local_binary_pattern
    except ImportError as error:
        raise MissingExtraError("forest", "The Random Forest") from error
    texture = np.asarray(Image.fromarray(_stretch(patch)).resize((TEXTURE_PX, TEXTURE_PX), Image.Resampling.BILINEAR))
    patterns = local_binary_pattern(texture.copy(), PATTERN_POINTS, PATTERN_RADIUS_PX, method="uniform")
    shares = np.bincount(patterns.astype(np.intp).ravel(), minlength=PATTERN_POINTS + 2) / patterns.size
    grey = texture.astype(np.float32)
    return np.concatenate([shares, _gabor(grey), _orientations(grey), _moments(grey)]).astype(np.float32)


def sobel(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unscaled Sobel derivatives along columns and along rows, with edges as scipy's ``reflect``."""
    along_columns = cv2.Sobel(values, -1, 1, 0, borderType=cv2.BORDER_REFLECT)
    return along_columns, cv2.Sobel(values, -1, 0, 1, borderType=cv2.BORDER_REFLECT)


def magnitude(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Faster than ``np.hypot``. OpenCV's own rounds by where the arrays lie in memory, so no two runs would agree."""
    return np.sqrt(x * x + y * y)


def _stretch(patch: np.ndarray) -> np.ndarray:
    values = clip_patch(patch)
    low = values.min()
    high = values.max()
    if high - low < MIN_SPREAD:
        return np.zeros(patch.shape, np.uint8)
    return ((values - low) / (high - low) * 255).astype(np.uint8)


@cache
def _gabor_factors() -> list[tuple[np.ndarray, np.ndarray]]:
    """Each kernel's envelope is round, so the kernel is the product of its middle row and middle column."""
    from skimage.filters import gabor_kernel

    kernels = [
        gabor_kernel(1 / wavelength, theta=np.radians(angle))
        for wavelength in GABOR_WAVELENGTHS_PX
        for angle in GABOR_ANGLES_DEG
    ]
    rows = [kernel[len(kernel) // 2] for kernel in kernels]
    return [(row, kernel[:, len(row) // 2] / row[len(row) // 2]) for row, kernel in zip(rows, kernels)]


def _gabor(grey: np.ndarray) -> np.ndarray:
    def filtered(row: np.ndarray, column: np.ndarray) -> np.ndarray:
        if min(np.abs(row).max(), np.abs(column).max()) < 1e-12:  # Along an axis, one factor is real.
            return np.zeros_like(grey)
        return cv2.sepFilter2D(grey, -1, row, column, borderType=cv2.BORDER_REFLECT_101)

    statistics = []
    for row, column in _gabor_factors():
        real = filtered(row.real, column.real) - filtered(row.imag, column.imag)
        imaginary = filtered(row.real, column.imag) + filtered(row.imag, column.real)
        mean, spread = cv2.meanStdDev(magnitude(real, imaginary))
        statistics.append((mean.item(), spread.item() ** 2))
    return np.array(statistics).T.ravel()


def _orientations(grey: np.ndarray) -> np.ndarray:
    along_columns, along_rows = sobel(grey.astype(np.float64))
    angle_deg = np.degrees(np.arctan2(along_rows, along_columns)) % 180
    weights = np.histogram(angle_deg, ORIENTATION_BINS, (0, 180), weights=magnitude(along_columns, along_rows))[0]
    return weights / max(weights.sum(), MIN_SPREAD) * ORIENTATION_BINS / 180


def _moments(grey: np.ndarray) -> np.ndarray:
    mean = grey.mean(dtype=np.float64)
    spread = grey.std(dtype=np.float64)
    if spread < MIN_SPREAD:
        return np.array([mean, 0, 0, 0])
    scores = (grey - mean) / spread
    squares = scores * scores
    return np.array([mean, spread, (squares * scores).mean(), (squares * squares).mean() - 3])
