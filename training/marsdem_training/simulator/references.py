"""Coarse DEMs made from true heights, with the flaws of real ones."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.geo.spline import through_cells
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


def degrade(
    heights: np.ndarray, pixel_size_m: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """A reference that is exact, like MOLA or like coarse stereo, enlarged to the grid of ``heights``.

    Also returns where that grid lies (2, H, W) in the reference's cells, and their size in metres.
    """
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
    cell, is_flush = cell_m / pixel_size_m, random.random() < 0.5
    rows, columns = (
        (np.arange(extent) + 0.5) * (max(1, round(extent / cell)) / extent if is_flush else 1 / cell)
        + random.random() * (not is_flush)
        for extent in heights.shape
    )
    return through_cells(rows) @ heights @ through_cells(columns).T, np.stack(np.meshgrid(columns, rows)), float(cell_m)
