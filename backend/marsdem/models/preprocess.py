"""The study's preparation of one image patch, shared by training and prediction."""

from __future__ import annotations

import numpy as np

PATCH_PX = 518
CLIP_PERCENTILES = (2, 98)
MIN_SPREAD = 1e-6


def clip_patch(patch: np.ndarray) -> np.ndarray:
    """A float32 copy of the patch, clipped to its own 2nd and 98th percentiles. Holes are 0, and count."""
    values = patch.astype(np.float32)
    # Sorting is vectorised, which makes it several times faster than the selection that percentile does alone.
    ordered = np.sort(values, axis=None)
    ranks = np.array(CLIP_PERCENTILES) / 100 * (ordered.size - 1)
    below = ordered[np.floor(ranks).astype(int)]
    above = ordered[np.ceil(ranks).astype(int)]
    low, high = (below + (above - below) * (ranks % 1)).astype(np.float32)
    return np.clip(values, low, high, out=values)


def normalise_patch(patch: np.ndarray) -> np.ndarray:
    """The U-Nets' input: a grey patch (rows, columns), clipped, with a mean of 0 and a standard deviation of 1."""
    values = clip_patch(patch)
    values -= np.float32(values.mean(dtype=np.float64))
    spread = values.std()
    if spread >= MIN_SPREAD:
        values /= spread
    return values
