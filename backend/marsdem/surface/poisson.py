"""Screened Poisson solves with free edges, by the cosine transform."""

from __future__ import annotations

import cv2
import numpy as np


def _even(values: np.ndarray) -> np.ndarray:
    """Mirror a map out to sizes that OpenCV transforms quickly."""
    return np.pad(values, [(0, 2 * cv2.getOptimalDFTSize((n + 1) // 2) - n) for n in values.shape], "symmetric")


def _squared_frequencies(shape: tuple[int, ...]) -> np.ndarray:
    down, across = ((2 - 2 * np.cos(np.pi * np.arange(n) / n)).astype(np.float32) for n in shape)
    return down[:, None] + across


def divergence(across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Of differences between neighbouring columns (H, W - 1) and rows (H - 1, W), with none across the edges."""
    return np.diff(np.pad(across, ((0, 0), (1, 1))), axis=1) + np.diff(np.pad(down, ((1, 1), (0, 0))), axis=0)


def solve(source: np.ndarray, reach_px: float) -> np.ndarray:
    """The heights whose Laplacian is ``source``, pulled to zero over ``reach_px``."""
    spectrum = cv2.dct(_even(source))
    spectrum /= -(_squared_frequencies(spectrum.shape) + reach_px**-2)
    return cv2.idct(spectrum)[: source.shape[0], : source.shape[1]]


def low_pass(values: np.ndarray, sigma_px: float) -> np.ndarray:
    """A Gaussian blur whose cost does not grow with its width."""
    spectrum = cv2.dct(_even(values))
    spectrum *= np.exp(np.maximum(_squared_frequencies(spectrum.shape) * (-0.5 * sigma_px**2), -40))
    return cv2.idct(spectrum)[: values.shape[0], : values.shape[1]]


def integrate(gradients: np.ndarray) -> np.ndarray:
    """Heights in pixels from gradients (2, H, W) along columns and rows."""
    across, down = gradients
    return solve(divergence(across[:, 1:] + across[:, :-1], down[1:] + down[:-1]) / 2, 10.0 * max(across.shape))
