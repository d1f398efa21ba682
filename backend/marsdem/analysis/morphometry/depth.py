"""The one rule for a crater's depth. It needs only numpy, so that models are scored by it too.

The percentiles are those of Breton et al. (2019), MethodsX 6, 2293-2304. They are taken once the plane of the rim has
been subtracted, or else a circle on a bare hillside would have a depth.
"""

from __future__ import annotations

import numpy as np

RIM_PERCENTILE = 60
FLOOR_PERCENTILE = 3
#: Keeps the fit of a plane solvable where the rim has under three heights, and is too small to bend any other.
RIDGE = 1e-9


def crater_depth_m(rim_xy: np.ndarray, rim_m: np.ndarray, inside_xy: np.ndarray, inside_m: np.ndarray) -> np.ndarray:
    """The depth of one crater, or of many that share a pattern of samples.

    Args:
        rim_xy: Where the rim was sampled (m, 2), in any flat coordinates, such as pixels or crater radii.
        rim_m: The heights there (..., m), with NaN for nodata.
        inside_xy: Where the interior was sampled (n, 2), evenly and in the same coordinates.
        inside_m: The heights there (..., n).

    Returns:
        Depths (...), NaN where the rim or the interior has no heights.
    """
    plane = rim_plane(rim_xy, rim_m)
    rim_level_m = row_percentile(above_plane(plane, rim_xy, rim_m), RIM_PERCENTILE)
    floor_level_m = row_percentile(above_plane(plane, inside_xy, inside_m), FLOOR_PERCENTILE)
    return rim_level_m - floor_level_m


def rim_plane(rim_xy: np.ndarray, rim_m: np.ndarray) -> np.ndarray:
    """The least-squares plane through heights (..., m) at points (m, 2), as a, b and c (..., 3) of ax + by + c."""
    terms = _plane_terms(rim_xy).astype(float)
    is_known = np.isfinite(rim_m)
    products = (terms[:, :, None] * terms[:, None, :]).reshape(-1, 9)
    normal_matrix = (is_known @ products).reshape(*rim_m.shape[:-1], 3, 3) + RIDGE * np.eye(3)
    right_side = np.where(is_known, rim_m, 0) @ terms
    return np.linalg.solve(normal_matrix, right_side[..., None])[..., 0]


def above_plane(plane: np.ndarray, xy: np.ndarray, heights_m: np.ndarray) -> np.ndarray:
    """Heights (..., n) at points (n, 2), less the planes (..., 3) of ``rim_plane``."""
    return heights_m - plane.astype(heights_m.dtype) @ _plane_terms(xy).astype(heights_m.dtype).T


def row_percentile(values: np.ndarray, percent: float) -> np.ndarray:
    """``np.nanpercentile`` along the last axis, which numpy computes one row at a time."""
    ordered = np.sort(values)  # NaNs come last.
    last = np.maximum(np.isfinite(ordered).sum(-1, keepdims=True) - 1, 0)
    position = last * percent / 100
    below = np.take_along_axis(ordered, np.floor(position).astype(int), -1)
    above = np.take_along_axis(ordered, np.ceil(position).astype(int), -1)
    return (below + (above - below) * (position % 1))[..., 0]


def _plane_terms(xy: np.ndarray) -> np.ndarray:
    return np.column_stack([xy, np.ones(len(xy), xy.dtype)])
