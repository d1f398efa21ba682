"""One surface's errors, gathered tile by tile: their size, their slopes and their wavelengths."""

from __future__ import annotations

from collections import defaultdict

import cv2
import numpy as np

from marsdem.geo.box import Box

#: A Laplacian pyramid's finest band responds most to waves of about this many cells, and each next to twice that.
FIRST_WAVELENGTH_CELLS = 4


class Errors:
    """Short wavelengths are measured in each tile, and long ones on a reduced copy of the whole error map.

    Args:
        whole: The whole grid.
        levels: How often that copy is halved. Tiles' corners are multiples of ``2 ** levels``.
    """

    def __init__(self, whole: Box, levels: int) -> None:
        self.levels = levels
        self.halo = 4 << levels
        self._cells = self._total = self._absolute = self._squared = self._slope_cells = self._slope = 0.0
        self._bands: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self._reduced_box = whole.coarser(1 << levels)
        self._reduced = np.zeros((*self._reduced_box.shape, 2), np.float32)

    def add(self, tile: Box, error: np.ndarray, slope_error: np.ndarray) -> None:
        """Take in a tile's errors, given with ``halo`` cells around it."""
        core = np.s_[self.halo : -self.halo, self.halo : -self.halo]
        known = np.isfinite(error)
        values = error[core][known[core]].astype(np.float64)
        self._cells += values.size
        self._total += values.sum()
        self._absolute += np.abs(values).sum()
        self._squared += np.square(values).sum()
        slopes = slope_error[core][known[core] & np.isfinite(slope_error[core])]
        self._slope_cells += slopes.size
        self._slope += np.abs(slopes).sum(dtype=np.float64)
        weighted = np.dstack([np.where(known, error, 0), known]).astype(np.float32)
        for level in range(self.levels):
            weighted = self._halve(weighted, level, self.halo >> level)
        margin = self.halo >> self.levels
        self._reduced[tile.coarser(1 << self.levels).within(self._reduced_box)] = weighted[
            margin:-margin, margin:-margin
        ]

    def scores(self) -> dict[str, float | None]:
        """Empty if no cell had a value. The relative RMSE is what is left once the bias is removed."""
        if not self._cells:
            return {}
        bias, mean_square = float(self._total / self._cells), float(self._squared / self._cells)
        return {
            "cells": int(self._cells),
            "bias_m": bias,
            "rmse_m": mean_square**0.5,
            "mae_m": float(self._absolute / self._cells),
            "relative_rmse_m": max(mean_square - bias**2, 0) ** 0.5,
            "slope_mae_deg": float(self._slope / self._slope_cells) if self._slope_cells else None,
        }

    def by_wavelength(self) -> dict[int, float]:
        """The RMS error in each octave band, by its wavelength in cells. Call it once, after the last tile."""
        weighted, level = self._reduced, self.levels
        while FIRST_WAVELENGTH_CELLS << level <= min(self._reduced.shape[:2]) << self.levels:
            weighted = self._halve(np.pad(weighted, ((4, 4), (4, 4), (0, 0))), level, 1)
            level += 1
        return {
            FIRST_WAVELENGTH_CELLS << level: float(np.sqrt(squares / weight))
            for level, (squares, weight) in sorted(self._bands.items())
            if weight > 0
        }

    def _halve(self, weighted: np.ndarray, level: int, margin: int) -> np.ndarray:
        """Record the band that halving removes from (error x weight, weight) maps."""
        half = cv2.pyrDown(weighted)
        core = np.s_[margin:-margin, margin:-margin]
        (sums, weights), (smooth_sums, cover) = (
            cv2.split(maps[core]) for maps in (weighted, cv2.pyrUp(half, dstsize=weighted.shape[1::-1]))
        )
        band = sums / np.maximum(weights, 1e-6) - smooth_sums / np.maximum(cover, 1e-6)
        # Beside an edge or a hole the smoothing is lopsided, and a plain tilt would pass for short waves.
        trust = weights * np.square(np.square(np.square(np.square(cover, dtype=np.float64))))
        self._bands[level] += (trust * band * band).sum(), trust.sum()
        return half
