"""A rectangle of a terrain's layers in memory, and values between its cells."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from marsdem.geo.box import Box


class Excerpt:
    """The layers within a box, each read when it is first asked for, as ``excerpt["slope"]``.

    Args:
        box: The raster's pixels. Its corner is a multiple of ``reduction``.
        reduction: About how many pixels lie along one side of a cell.
        read: Gives a layer by name, as Float32 cells (rows, columns) that fill the box.

    Attributes:
        shape: The rows and columns of cells.
        corner: The column and row of the box's top left.
        cell_px: The exact width and height of a cell, which are under ``reduction`` where the raster ends mid-cell.
    """

    def __init__(self, box: Box, reduction: int, read: Callable[[str], np.ndarray]) -> None:
        self.shape = box.coarser(reduction).shape
        self.corner = np.array([box.left, box.top])
        self.cell_px = np.array([box.width / self.shape[1], box.height / self.shape[0]])
        self._read = read
        self._layers: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        """A layer (rows, columns), NaN where it has no data."""
        if name not in self._layers:
            self._layers[name] = self._read(name)
        return self._layers[name]

    def to_cells(self, pixels: np.ndarray) -> np.ndarray:
        """Columns and rows (..., 2) of the whole raster, as positions among this excerpt's cells."""
        return (pixels - self.corner) / self.cell_px

    def sample(self, name: str, pixels: np.ndarray) -> np.ndarray:
        """A layer's values (n,) at columns and rows (n, 2) of the whole raster, as ``sample_cells`` gives them."""
        across = ((pixels[:, 0] - self.corner[0]) / self.cell_px[0]).astype(np.float32)
        down = ((pixels[:, 1] - self.corner[1]) / self.cell_px[1]).astype(np.float32)
        return self.sample_cells(name, across, down)

    def sample_cells(self, name: str, across: np.ndarray, down: np.ndarray) -> np.ndarray:
        """Bilinear values at Float32 positions among the cells: the nearest cell's beside a hole, and NaN outside."""
        height, width = self.shape
        left, x = _cell_and_fraction(across, width)
        top, y = _cell_and_fraction(down, height)
        # Gathering from a flat array is several times faster than indexing by row and column.
        layer = self[name].ravel()
        index = top * width + left
        right = 1 if width > 1 else 0
        below = width if height > 1 else 0
        upper = layer.take(index)
        upper += x * (layer[right:].take(index) - upper)
        lower = layer[below:].take(index)
        lower += x * (layer[below + right :].take(index) - lower)
        values = upper + y * (lower - upper)
        is_hole = np.isnan(values)
        if is_hole.any():
            values[is_hole] = layer[index[is_hole] + right * (x[is_hole] >= 0.5) + below * (y[is_hole] >= 0.5)]
        values[(across < 0) | (across > width) | (down < 0) | (down > height)] = np.nan
        return values


def _cell_and_fraction(positions: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Along an axis of ``count`` cells: the cell whose centre precedes each position, and how far on it lies."""
    from_first_centre = np.clip(positions - 0.5, 0, count - 1)
    cell = np.minimum(np.floor(from_first_centre), max(count - 2, 0))
    return cell.astype(np.intp), from_first_centre - cell
