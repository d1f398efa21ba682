"""Coarse DEMs made from true heights, with the flaws of real ones."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.reference.spline import coefficient_matrix, taps
from marsdem_training.simulator.canvas import blur

MOLA_CELL_M = 463.0


def _between_tracks(heights: np.ndarray, spacing_px: float, random: np.random.Generator) -> np.ndarray:
    """Keep only unevenly spaced north-south profiles, and join them with straight lines."""
    rows, columns = heights.shape
    gaps = spacing_px * random.gamma(shape := random.uniform(1.5, 20), 1 / shape, int(3 * columns / spacing_px) + 6)
    tracks = np.cumsum(np.maximum(gaps, 1)) - gaps[0] * (1 + random.random())
    if np.count_nonzero((tracks > 0) & (tracks < columns)) < 2:
        tracks = np.linspace(0.1, 0.9, 2) * columns
    column = np.arange(columns)
    drift = (np.arange(rows)[:, None] - rows / 2) * random.uniform(-0.1, 0.1)
    tracks = tracks[(tracks >= 0) & (tracks < columns)]
    if random.random() < 0.7:  # Tracks beyond the edges hold them too.
        tracks = np.r_[-1e-3, tracks, columns]
    right = np.clip(np.searchsorted(tracks, column - drift), 1, len(tracks) - 1)
    share = np.clip((column - drift - tracks[right - 1]) / (tracks[right] - tracks[right - 1]), 0, 1)
    profiles = np.take_along_axis(heights, np.clip(np.rint(tracks + drift).astype(int), 0, columns - 1), 1)
    ends = np.take_along_axis(profiles, right - 1, 1), np.take_along_axis(profiles, right, 1)
    return (ends[0] * (1 - share) + ends[1] * share).astype(np.float32)


def _through_cells(pixels: int, cell_px: float, random: np.random.Generator) -> np.ndarray:
    """The matrix that averages one axis into cells and enlarges them as the backend does."""
    cells = max(1, round(pixels / cell_px + random.uniform(-0.2, 0.2)))
    edges = np.linspace(0, pixels, cells + 1)[:, None]
    overlap = np.clip(np.minimum(edges[1:], np.arange(pixels) + 1) - np.maximum(edges[:-1], np.arange(pixels)), 0, 1)
    first, weights = taps((np.arange(pixels) + 0.5) * cells / pixels, cells)
    enlarger = sum(weights[tap][:, None] * coefficient_matrix(cells)[first + tap] for tap in range(5))
    return enlarger @ overlap * (cells / pixels)


def degrade(heights: np.ndarray, pixel_size_m: float, random: np.random.Generator) -> tuple[np.ndarray, float]:
    """A reference on the grid of ``heights``, and its cell size in metres: exact, MOLA-like or like coarse stereo."""
    is_mola = random.random() < 0.8
    cell_m = MOLA_CELL_M * random.uniform(0.9, 1.25) if is_mola else np.exp(random.uniform(np.log(60), np.log(900)))
    if random.random() < 0.7:
        if random.random() < 0.8:
            shift = np.c_[np.eye(2), random.normal(0, random.uniform(0.05, 0.3) * min(cell_m, 500), 2) / pixel_size_m]
            margin = 12
            wider = np.pad(heights, margin, "reflect", reflect_type="odd")
            heights = cv2.warpAffine(wider, shift, wider.shape[::-1], borderMode=cv2.BORDER_REPLICATE)[
                margin:-margin, margin:-margin
            ]
        if is_mola and random.random() < 0.85:
            spacing_px, heights = random.uniform(500, 2000) / pixel_size_m, blur(heights, 60 / pixel_size_m)
            is_turned = random.random() < 0.15
            heights = (
                _between_tracks(heights.T, spacing_px, random).T
                if is_turned
                else _between_tracks(heights, spacing_px, random)
            )
        elif not is_mola:
            heights = blur(heights, random.uniform(0.1, 0.8) * cell_m / pixel_size_m)
    rows, columns = (_through_cells(pixels, cell_m / pixel_size_m, random) for pixels in heights.shape)
    return (rows @ heights @ columns.T).astype(np.float32), float(cell_m)
