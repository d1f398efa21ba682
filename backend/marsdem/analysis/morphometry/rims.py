"""Craters' rims as ellipses on a terrain's grid, which is what circles on the ground become there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marsdem.analysis.geometry import Shape, ring_area
from marsdem.analysis.terrain import Terrain

#: Pieces of an outline that come this near each other are one rim.
WIDEST_CUT_PX = 1


class Rims(NamedTuple):
    """Of n craters. All are NaN for an outline with no area, and all but the centre for a point with no diameter.

    Attributes:
        centres: Columns and rows (n, 2).
        axes: The matrices (n, 2, 2) that map the unit circle onto each rim, in pixels from its centre.
        diameters_m: Of the circles with the same true areas (n,).
    """

    centres: np.ndarray
    axes: np.ndarray
    diameters_m: np.ndarray


def fit_rims(terrain: Terrain, shapes: Sequence[Shape]) -> Rims:
    """A polygon gives its own size, and a point has a ``diameter_m``."""
    centres = np.array([shape.parts[0][0] for shape in shapes])
    diameters_m = np.array([shape.diameter_m for shape in shapes])
    axes = np.empty((len(shapes), 2, 2))
    is_outline = np.array([shape.kind == "polygon" for shape in shapes])
    is_point = ~is_outline
    if is_outline.any():
        outlines = [_rim_rings(shape) for shape in shapes if shape.kind == "polygon"]
        centres[is_outline], axes[is_outline] = _fit_ellipses(outlines)
    to_ground = terrain.metres_per_pixel(centres)
    axes[is_point] = np.linalg.inv(to_ground[is_point]) * diameters_m[is_point, None, None] / 2
    diameters_m[is_outline] = 2 * np.sqrt(np.abs(np.linalg.det(to_ground[is_outline] @ axes[is_outline])))
    return Rims(centres, axes, diameters_m)


def _rim_rings(shape: Shape) -> list[np.ndarray]:
    """The largest outer ring, and any that were cut from it, as at a map's edge. Holes and islands are no rim."""
    outer = [ring for ring, is_hole in zip(shape.parts, shape.holes) if not is_hole]
    if len(outer) == 1:
        return outer
    largest = max(outer, key=ring_area)
    low = largest.min(0)
    high = largest.max(0)

    def is_cut_from_largest(ring: np.ndarray) -> bool:
        touches = (ring.min(0) <= high + WIDEST_CUT_PX).all() and (ring.max(0) >= low - WIDEST_CUT_PX).all()
        lies_within = (ring.min(0) >= low).all() and (ring.max(0) <= high).all()
        return bool(touches and not lies_within)

    return [largest, *filter(is_cut_from_largest, outer)]


def _fit_ellipses(outlines: Sequence[Sequence[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The centres and axes of the ellipses that have the outlines' areas, centroids and second moments."""
    origins = np.array([rings[0][0] for rings in outlines])  # Moments about a distant origin would lose their digits.
    area, sum_x, sum_y, sum_xx, sum_xy, sum_yy = _moments(outlines, origins)
    mean_x = sum_x / area
    mean_y = sum_y / area
    xx = sum_xx / area - mean_x * mean_x
    xy = sum_xy / area - mean_x * mean_y
    yy = sum_yy / area - mean_y * mean_y
    # The square root of a symmetric 2 x 2 matrix is, up to scale, itself plus the root of its determinant.
    root = np.sqrt(xx * yy - xy * xy)
    axes = np.stack([xx + root, xy, xy, yy + root], 1).reshape(-1, 2, 2)
    axes *= np.sqrt(area / (np.pi * np.linalg.det(axes)))[:, None, None]
    return origins + np.stack([mean_x, mean_y], 1), axes


def _moments(outlines: Sequence[Sequence[np.ndarray]], origins: np.ndarray) -> list[np.ndarray]:
    """The integrals of 1, x, y, xx, xy and yy over each outline, summed edge by edge (Green's theorem)."""
    rings = [ring for outline in outlines for ring in outline]
    owners = np.repeat(np.arange(len(outlines)), [len(outline) for outline in outlines])
    lengths = np.array([len(ring) for ring in rings])
    ends = np.cumsum(lengths)
    x, y = (np.concatenate(rings) - np.repeat(origins[owners], lengths, axis=0)).T
    next_x = np.roll(x, -1)
    next_y = np.roll(y, -1)
    cross = x * next_y - next_x * y
    cross[ends - 1] = 0  # No edge leads from one ring to the next.
    terms = (
        1 / 2,
        (x + next_x) / 6,
        (y + next_y) / 6,
        (x * x + x * next_x + next_x * next_x) / 12,
        (2 * x * y + x * next_y + next_x * y + 2 * next_x * next_y) / 24,
        (y * y + y * next_y + next_y * next_y) / 12,
    )
    by_ring = [np.add.reduceat(cross * term, ends - lengths) for term in terms]
    direction = np.sign(by_ring[0])
    return [np.bincount(owners, direction * integral) for integral in by_ring]
