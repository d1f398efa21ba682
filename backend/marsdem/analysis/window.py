"""A rectangle of terrain layers in memory, read on demand."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from marsdem.geo.box import Box
from marsdem.geo.derivatives import Derivatives

if TYPE_CHECKING:
    from marsdem.analysis.terrain import Terrain

#: Roughness reaches 10 pixels where they are square, and further along rows where they are narrow.
BLUR_REACH_PX = 40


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
                self._layers[name] = layer.read_resized(self._box, self._shape)
            elif name == "slope":
                self._layers[name] = self._derivatives().slope_deg(self._relief_m(), self._to_ground())
            elif name == "roughness":
                self._layers[name] = self._derivatives().roughness_m(self._relief_m())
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

    def _relief_m(self) -> np.ndarray:
        return self["elevation"].astype(float)

    def _to_ground(self) -> np.ndarray:
        """For each row, the matrix from a step in this window's cells to metres."""
        rows = self.corner[1] + self.step[1] * (np.arange(self.size[1]) + 0.5)
        pixels = np.stack(np.broadcast_arrays(self._box.centre[0], rows), -1)
        return self._terrain.metres_per_pixel(pixels) * self.step

    def _derivatives(self) -> Derivatives:
        to_ground = self._terrain.metres_per_pixel(np.divide(self._terrain.size, 2)) * self.step
        across_m, down_m = np.linalg.norm(to_ground, axis=0)
        return Derivatives((across_m, down_m))
