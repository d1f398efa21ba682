"""The ground that a search covered: the part of its area where the image has data."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from marsdem.geo.box import Box
from marsdem.scene.image import Image

#: Small enough for one scale to hold on all of a block.
BLOCK_PX = 1024


@dataclass(frozen=True)
class Footprint:
    """Its true size, and the columns and rows (n, 2) of a closed, convex outline around it."""

    area_km2: float
    outline: np.ndarray


def footprint_of(image: Image, area: Box, on_progress: Callable[[float], None]) -> Footprint:
    """Reads the whole area, since a strip's collar can be half of it."""
    blocks = list(area.split(BLOCK_PX, BLOCK_PX))
    parts = []
    for block in blocks:
        parts.append(_of_block(image, block))
        on_progress(len(parts) / len(blocks))
    return Footprint(sum(part.area_km2 for part in parts), _hull(np.concatenate([part.outline for part in parts])))


def _of_block(image: Image, block: Box) -> Footprint:
    valid = np.isfinite(image.read(block))
    rows = np.flatnonzero(valid.any(axis=1))
    lefts = valid.argmax(axis=1)[rows]
    rights = block.width - valid[:, ::-1].argmax(axis=1)[rows]
    corners = [np.column_stack([columns, rows + down]) for columns in (lefts, rights) for down in (0, 1)]
    pixel_m2 = abs(np.linalg.det(image.jacobian(*block.centre)))
    outline = _hull(np.concatenate(corners) + np.array([block.left, block.top]))
    return Footprint(float(np.count_nonzero(valid) * pixel_m2 / 1e6), outline)


def _hull(points: np.ndarray) -> np.ndarray:
    if not len(points):
        return points
    hull = cv2.convexHull(points.astype(np.int32))[:, 0]
    return np.vstack([hull, hull[:1]])
