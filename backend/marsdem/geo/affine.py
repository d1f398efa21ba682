"""GDAL's geotransforms: six numbers that take a column and a row to map coordinates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

#: x0, x a column, x a row, y0, y a column, y a row.
Transform = tuple[float, ...]
#: Where QGIS draws a raster that has none.
NO_TRANSFORM: Transform = (0.0, 1.0, 0.0, 0.0, 0.0, -1.0)


def apply_transform(transform: Sequence[float], column: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of columns and rows of any shape."""
    column = np.asarray(column, float)
    row = np.asarray(row, float)
    x = transform[0] + transform[1] * column + transform[2] * row
    y = transform[3] + transform[4] * column + transform[5] * row
    return x, y


def step_matrix(transform: Sequence[float]) -> np.ndarray:
    """The matrix (2, 2) from a step in (column, row) to one in (x, y)."""
    return np.reshape(transform, (2, 3))[:, 1:]


def scaled(transform: Sequence[float], across: float, down: float) -> Transform:
    """The grid with the same corner, whose pixels are this many of the old ones wide and high."""
    return tuple(np.multiply(transform, (1, across, down, 1, across, down)).tolist())


def starting_at(transform: Sequence[float], column: float, row: float) -> Transform:
    """The same grid, counted from another pixel."""
    x, y = apply_transform(transform, column, row)
    return float(x), transform[1], transform[2], float(y), transform[4], transform[5]


def is_north_up(transform: Sequence[float]) -> bool:
    """Whether rows run along x, from the top down."""
    return transform[2] == transform[4] == 0 and transform[5] < 0
