"""Cells: squares of pixels, each holding their mean."""

from __future__ import annotations

import numpy as np

#: Models meet the reference on cells of this many of their own pixels a side.
CELL_PX = 8


def cell_means(values: np.ndarray, cell_px: int) -> np.ndarray:
    """The mean of the finite values in each cell. The last row and column of cells may be narrower.

    Args:
        values: A map (rows, columns), with NaN for nodata.
        cell_px: The side of a cell.
    """
    padding = [(0, -extent % cell_px) for extent in values.shape]
    if np.any(padding):
        values = np.pad(values, padding, constant_values=np.nan)
    totals = _cell_sums(values, cell_px)
    if not np.isnan(totals).any():
        return totals / cell_px**2
    is_missing = np.isnan(values)
    totals = _cell_sums(np.where(is_missing, np.float32(0), values), cell_px)
    with np.errstate(invalid="ignore"):
        return totals / _cell_sums(~is_missing, cell_px)


def _cell_sums(values: np.ndarray, cell_px: int) -> np.ndarray:
    row_sums = values.reshape(-1, cell_px, values.shape[1]).sum(1, dtype=np.float32)
    # Adding strided columns is several times faster than a sum over a short last axis.
    return np.asarray(sum(row_sums[:, offset::cell_px] for offset in range(cell_px)))
