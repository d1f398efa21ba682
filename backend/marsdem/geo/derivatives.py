"""Slope and roughness in true ground units. At a baseline of two square pixels they are the study's."""

from __future__ import annotations

import cv2
import numpy as np

#: The study blurs by 2.5 pixels for roughness, and takes slope over 2.
ROUGHNESS_SIGMA_BASELINES = 1.25


def _spread_taps(reach_px: float, weights: tuple[float, float, float]) -> np.ndarray:
    """Three taps, the outer ones ``reach_px`` from the middle and shared between the pixels around them."""
    offsets = np.arange(-np.ceil(reach_px - 1e-6), np.ceil(reach_px - 1e-6) + 1)
    return np.asarray(sum(w * np.maximum(1 - np.abs(offsets - at * reach_px), 0) for at, w in zip((-1, 0, 1), weights)))


def halo_px(baseline_m: float, spacing_m: np.ndarray) -> tuple[int, int]:
    """The columns and rows around a block that its roughness depends on."""
    across, down = (int(4 * ROUGHNESS_SIGMA_BASELINES * baseline_m / side + 0.5) for side in spacing_m)
    return across, down


def slope_deg(elevation_m: np.ndarray, to_ground: np.ndarray, baseline_m: float, spacing_m: np.ndarray) -> np.ndarray:
    """Sobel slope. ``to_ground`` holds one matrix a row, from (column, row) steps to metres."""
    reaches = np.maximum(baseline_m / 2 / spacing_m, 1)
    differences = [_spread_taps(reach, (-0.5 / reach, 0, 0.5 / reach)) for reach in reaches]
    means = [_spread_taps(reach, (0.25, 0.5, 0.25)) for reach in reaches]
    across = cv2.sepFilter2D(elevation_m, -1, differences[0], means[1])
    down = cv2.sepFilter2D(elevation_m, -1, means[0], differences[1])
    # Turned so that the rows run along x, which leaves three terms.
    width = np.hypot(to_ground[:, 0, 0], to_ground[:, 1, 0])
    lean = (to_ground[..., 0] * to_ground[..., 1]).sum(-1) / width
    height = np.abs(np.linalg.det(to_ground)) / width
    across /= width.astype(np.float32)[:, None]
    down -= across * lean.astype(np.float32)[:, None]
    down /= height.astype(np.float32)[:, None]
    steepness = np.sqrt(np.square(across, out=across) + np.square(down, out=down), out=across)
    return np.arctan(steepness, out=steepness) * np.float32(180 / np.pi)


def roughness_m(elevation_m: np.ndarray, baseline_m: float, spacing_m: np.ndarray) -> np.ndarray:
    """The distance from a Gaussian blur of the surface."""
    across, down = ROUGHNESS_SIGMA_BASELINES * baseline_m / spacing_m
    size = tuple(2 * reach + 1 for reach in halo_px(baseline_m, spacing_m))
    return cv2.absdiff(elevation_m, cv2.GaussianBlur(elevation_m, size, sigmaX=across, sigmaY=down))
