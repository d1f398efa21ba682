"""Catmull-Rom interpolation. OpenCV's cubic kernel bends ramps, which would put ripples in the slope layer."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.geo.box import Box


def _along(values: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    index = positions - 0.5
    first = np.floor(index + 1e-6)
    t, first, last = (index - first).astype(np.float32), first.astype(np.intp), values.shape[axis] - 1
    if positions.ndim == 1 and np.abs(t).max() < 1e-5:
        return values.take(first, axis, mode="clip")
    u = 1 - t
    weights = -0.5 * t * u * u, 1 + t * t * (1.5 * t - 2.5), 1 + u * u * (1.5 * u - 2.5), -0.5 * u * t * t
    if positions.ndim == 2:
        starts = np.arange(len(values))[:, None] * values.shape[1]
        taps = (values.take(np.clip(first + tap, 0, last) + starts) for tap in range(-1, 3))
    else:
        taps = (values.take(first + tap, axis, mode="clip") for tap in range(-1, 3))
    total = None
    for weight, term in zip(weights, taps):
        term *= weight[:, None] if axis == 0 else weight
        total = term if total is None else np.add(total, term, out=total)
    return np.asarray(total)


def support(columns: np.ndarray, rows: np.ndarray) -> Box:
    """The pixels that ``resample`` reads for these positions."""
    return Box.around(columns, rows).grown(2)


def resample(values: np.ndarray, box: Box, columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Sample a map that holds ``box``. ``rows`` is a vector; ``columns`` is a vector, or one for each row."""
    columns, rows = columns - box.left, rows - box.top
    if columns.ndim == 1:  # Whole rows are much the quicker to gather.
        return _along(cv2.transpose(_along(cv2.transpose(values), columns, 0)), rows, 0)
    return _along(_along(values, rows, 0), columns, 1)
