"""A rectangle of terrain layers in memory, read on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from marsdem.geo.box import Box
from marsdem.rasters.raster import Raster

if TYPE_CHECKING:
    from marsdem.analysis.terrain import Terrain

ROUGHNESS_SIGMA_PX = 2.5
BLUR_REACH_PX = 10
SCALE_CELL_PX = 32


class Layer(Raster):
    """A raster that can be read at any size."""

    def read_as(self, box: Box, shape: tuple[int, int]) -> np.ndarray:
        """A box inside the raster, from overviews where it has them."""
        return self._read_file(box, shape)


class Window:
    """The raster's pixels within a box, reduced by ``step``. Positions are columns and rows of the whole raster."""

    def __init__(self, terrain: Terrain, box: np.ndarray, step: int) -> None:
        self._terrain = terrain
        size = np.array(terrain.size)
        margin = 1 if {"slope", "roughness"} <= terrain.companions.keys() else BLUR_REACH_PX + 1
        self.corner = np.clip((np.floor(box[:2] / step) - margin) * step, 0, size - 1).astype(int)
        end = np.clip((np.ceil(box[2:] / step) + margin) * step, self.corner + 1, size).astype(int)
        self.size = -((self.corner - end) // step)
        self.step = (end - self.corner) / self.size
        self._box, self._shape = Box(*self.corner.tolist(), *end.tolist()), (int(self.size[1]), int(self.size[0]))
        self._layers: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        """A layer, NaN where it has no data. Slope and roughness are derived where the DEM came without them."""
        if name not in self._layers:
            if layer := self._terrain.layer(name):
                self._layers[name] = layer.read_as(self._box, self._shape)
            elif name == "slope":
                self._layers[name] = self._slope_deg()
            elif name == "roughness":
                self._layers[name] = self._roughness_m()
            else:
                self._layers[name] = np.full(self._shape, np.nan, np.float32)
        return self._layers[name]

    def sample(self, name: str, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Bilinear values; the pixel's own value beside a hole, and NaN off the raster."""
        x, y = (
            ((at - corner) / step).astype(np.float32)
            for at, corner, step in zip((columns, rows), self.corner, self.step)
        )
        return self.sample_cells(name, x, y)

    def sample_cells(self, name: str, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """The same, at Float32 positions counted in this window's own cells."""
        layer = self[name].ravel()
        height, width = self._shape
        x, y = np.clip(across - 0.5, 0, width - 1), np.clip(down - 0.5, 0, height - 1)
        left, top = np.minimum(np.floor(x), max(width - 2, 0)), np.minimum(np.floor(y), max(height - 2, 0))
        index = top.astype(np.intp) * width + left.astype(np.intp)
        right, below = int(width > 1), width * (height > 1)
        x -= left
        y -= top
        upper, lower = layer.take(index), layer[below:].take(index)
        upper += x * (layer[right:].take(index) - upper)
        lower += x * (layer[below + right :].take(index) - lower)
        values = upper + y * (lower - upper)
        holes = np.isnan(values)
        if holes.any():
            values[holes] = layer[index[holes] + right * (x[holes] >= 0.5) + below * (y[holes] >= 0.5)]
        values[(across < 0) | (across > width) | (down < 0) | (down > height)] = np.nan
        return values

    def _padded_heights(self, reach: int) -> np.ndarray:
        """Heights continued past the edges along their slope."""
        return np.pad(self["elevation"].astype(float), reach, mode="reflect", reflect_type="odd")

    def _slope_deg(self) -> np.ndarray:
        """The Sobel gradient, in true ground units."""
        heights = self._padded_heights(1)
        across, down = heights[:, 2:] - heights[:, :-2], heights[2:] - heights[:-2]
        by_column = (across[:-2] + 2 * across[1:-1] + across[2:]) / (8 * self.step[0])
        by_row = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / (8 * self.step[1])
        cells = [np.arange(side) // SCALE_CELL_PX for side in self.size]
        centres = [
            corner + step * np.bincount(cell, np.arange(cell.size) + 0.5) / np.bincount(cell)
            for corner, step, cell in zip(self.corner, self.step, cells)
        ]
        pixels_per_m = np.linalg.inv(self._terrain.metres_per_pixel(np.stack(np.meshgrid(*centres), -1)))
        east, north = (
            by_column * pixels_per_m[..., 0, axis][cells[1]][:, cells[0]]
            + by_row * pixels_per_m[..., 1, axis][cells[1]][:, cells[0]]
            for axis in range(2)
        )
        return np.degrees(np.arctan(np.hypot(east, north))).astype(np.float32)

    def _roughness_m(self) -> np.ndarray:
        """The distance from a Gaussian blur of the heights, as in MarsDEMNet."""
        weights = np.exp(-0.5 * (np.arange(-BLUR_REACH_PX, BLUR_REACH_PX + 1) / ROUGHNESS_SIGMA_PX) ** 2)
        blurred = self._padded_heights(BLUR_REACH_PX)
        for axis in range(2):
            blurred = np.lib.stride_tricks.sliding_window_view(blurred, weights.size, axis) @ (weights / weights.sum())
        return np.abs(self["elevation"] - blurred).astype(np.float32)
