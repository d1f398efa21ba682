"""Points, lines and polygons at random places, in pixels."""

from __future__ import annotations

import numpy as np

from marsdem.analysis.geometry import Shape

#: From 50 m, to this share of the raster's shorter side.
SHORTEST_PX = 8
LONGEST_SHARE = 0.9
UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])


def random_features(count: int, size: tuple[int, int], random: np.random.Generator) -> list[Shape]:
    """So many each of points, straight lines and squares, on a raster of these columns and rows."""
    shapes = []
    for _ in range(count):
        span_px = np.exp(random.uniform(np.log(SHORTEST_PX), np.log(LONGEST_SHARE * min(size))))
        corner = random.uniform(0, np.subtract(size, span_px))
        centre = corner + span_px / 2
        bearing = random.uniform(0, np.pi)
        half_line = span_px / 2 * np.array([np.sin(bearing), np.cos(bearing)])
        shapes += [
            Shape("point", (centre[None],), (False,)),
            Shape("line", (np.array([centre - half_line, centre + half_line]),), (False,)),
            Shape("polygon", (corner + span_px * UNIT_SQUARE,), (False,)),
        ]
    return shapes
