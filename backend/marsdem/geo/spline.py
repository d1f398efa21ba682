"""The smoothest surface that has a coarse DEM's cell means: a quartic spline with free ends."""

from __future__ import annotations

from functools import lru_cache

import numpy as np


@lru_cache(maxsize=32)
def coefficient_matrix(cells: int) -> np.ndarray:
    """Turns ``cells`` means into the ``cells + 4`` B-spline coefficients of one axis."""
    if cells == 1:
        return np.ones((5, 1))
    means = sum(weight / 120 * np.eye(cells, cells + 4, at) for at, weight in enumerate((1, 26, 66, 26, 1)))
    bends = np.diff(np.eye(cells + 4), 2, axis=0)[[0, 1, -2, -1]]
    return np.linalg.inv(np.vstack([means, bends]))[:, :cells]


def taps(position: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The first of the five coefficients that bear on each position (0 to ``cells``), and their weights (5, ...)."""
    position = np.clip(position, -1, cells + 1)
    first = np.clip(position.astype(int), 0, cells - 1)
    t = position - first
    u = 1 - t
    before, after = 1 + u * (4 + u * (6 + u * (4 - 4 * u))), 1 + t * (4 + t * (6 + t * (4 - 4 * t)))
    far_before, far_after = (u * u) ** 2, (t * t) ** 2
    return first, np.stack([far_before, before, 24 - far_before - before - after - far_after, after, far_after]) / 24


def _coefficients(means: np.ndarray) -> np.ndarray:
    """``coefficient_matrix`` applied down the rows, in overlapping pieces: its entries die out within 32 cells."""
    result = np.empty((len(means) + 4, means.shape[1]))
    for start in range(0, len(means), 128):
        first, last = max(0, start - 32), min(len(means), start + 160)
        result[start : last + 4] = (coefficient_matrix(last - first) @ means[first:last])[start - first :]
    return result


class Spline:
    """A surface through a grid of cell means, with no voids."""

    def __init__(self, means: np.ndarray) -> None:
        self.shape = means.shape
        self._coefficients = _coefficients(_coefficients(means.T).T)

    def at(self, column: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Heights at positions in cells, where the first cell spans 0 to 1. It runs one cell past its edges."""
        (top, down), (left, across) = taps(row, self.shape[0]), taps(column, self.shape[1])
        flat, width = self._coefficients.ravel(), self._coefficients.shape[1]
        corner = top * width + left
        heights = np.zeros(corner.shape)
        for i in range(5):
            heights += down[i] * sum(across[j] * flat[i * width + j :].take(corner) for j in range(5))
        return heights


def through_cells(positions: np.ndarray) -> np.ndarray:
    """The matrix that shows what a reference can hold: it averages samples into cells, then enlarges them again.

    ``positions`` are the samples' evenly spaced centres, in cells. Cells that they barely reach are left out.
    """
    half = abs(positions[-1] - positions[0]) / max(2 * (len(positions) - 1), 1)
    first = np.floor(positions.min() - half + 0.4)
    cells = max(1, int(np.ceil(positions.max() + half - 0.4) - first))
    positions, edges = positions - first, np.arange(cells)[:, None]
    overlap = np.maximum(np.minimum(edges + 1, positions + half) - np.maximum(edges, positions - half), 1e-9)
    start, weights = taps(positions, cells)
    enlarger = sum(weights[tap][:, None] * coefficient_matrix(cells)[start + tap] for tap in range(5))
    return (enlarger @ (overlap / overlap.sum(1, keepdims=True))).astype(np.float32)


def through_any_cells(samples: int, cell_samples: float) -> np.ndarray:
    """``through_cells`` averaged over where the cells might start, for cells that lie askew."""
    return np.mean([through_cells(np.arange(samples) / cell_samples + phase / 4) for phase in range(4)], 0)
