"""The margin around a map-projected image, where the file does not declare it as nodata."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from marsdem.geo.box import Box

THUMBNAIL_PX = 1024
#: A region of one value is a collar if it runs along this share of an edge. Otherwise it is shadow or glare.
LEAST_EDGE_SHARE = 0.1
LEAST_EDGE_PX = 3
#: A collar's thin tips vanish from a thumbnail, so it is widened by a square of this side.
WIDENING_PX = 25


class Collar:
    """Where one stored value forms a collar.

    Args:
        fill: The value.
        whole: The file's pixels.
        read: Gives a box of the file's stored values, sampled to a shape.
    """

    def __init__(self, fill: float, whole: Box, read: Callable[[Box, tuple[int, int]], np.ndarray]) -> None:
        self._whole = whole
        thumbnail = read(whole, (min(whole.height, THUMBNAIL_PX), min(whole.width, THUMBNAIL_PX)))
        count, regions = cv2.connectedComponents((thumbnail == fill).astype(np.uint8))
        is_collar = np.zeros(count, bool)
        is_shown = np.isfinite(thumbnail) & (thumbnail != 0) if fill else np.ones(thumbnail.shape, bool)
        for edge in _outermost(regions, is_shown):
            is_collar |= np.bincount(edge, minlength=count) > max(LEAST_EDGE_PX, LEAST_EDGE_SHARE * len(edge))
        is_collar[0] = False  # Region 0 is all the other values.
        square = np.ones((WIDENING_PX, WIDENING_PX), np.uint8)
        self._mask = cv2.dilate(is_collar[regions].astype(np.uint8), square) > 0

    def covers(self, box: Box, shape: tuple[int, ...]) -> np.ndarray:
        """Which samples of a box of the file lie in or near the collar."""
        rows = np.linspace(box.top, box.bottom, shape[0], endpoint=False) * (self._mask.shape[0] / self._whole.height)
        columns = np.linspace(box.left, box.right, shape[1], endpoint=False) * (self._mask.shape[1] / self._whole.width)
        return self._mask[rows.astype(int)][:, columns.astype(int)]


def _outermost(regions: np.ndarray, is_shown: np.ndarray) -> Iterator[np.ndarray]:
    """From each of the four sides, the region of the first pixel that is shown: white may lie inside black."""
    for turns in range(4):
        first = np.rot90(is_shown, turns).argmax(0)
        yield np.take_along_axis(np.rot90(regions, turns), first[None], 0)[0]
