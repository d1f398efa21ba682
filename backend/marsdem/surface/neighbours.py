"""Tiles of one mosaic, faded into each other along their shared edges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from marsdem.geo.box import Box
from marsdem.models.runtime.model import Model
from marsdem.options import Options
from marsdem.scene.image import Image
from marsdem.surface.join import Surface

FADE_PX = 32


def _weights(tile: Box, box: Box) -> np.ndarray:
    """One inside a tile, a half on its edge, and zero from ``FADE_PX`` outside."""
    columns, rows = box.centres()
    inward = np.minimum(rows - tile.top, tile.bottom - rows), np.minimum(columns - tile.left, tile.right - columns)
    down, across = (0.5 + 0.5 * np.sin(np.pi / 2 * np.clip(distance / FADE_PX, -1, 1)) for distance in inward)
    return np.outer(down, across).astype(np.float32)


class Neighbourhood:
    """Each tile's run works out its neighbours' edges for itself, and so gets the same heights there as they do."""

    def __init__(self, terrain: Surface, neighbours: Sequence[Image], model: Model, options: Options) -> None:
        self._terrain, self._others = terrain, []
        home = terrain.image
        for image in neighbours:
            left, top = (round(float(at)) for at in home.pixels_of(image.transform[0], image.transform[3]))
            if (needed := home.box.grown(FADE_PX).moved(-left, -top) & image.box.grown(FADE_PX)).area:
                self._others.append((image.box.moved(left, top), Surface(image, model, options, needed, [])))

    def maps(self, box: Box, names: Sequence[str]) -> dict[str, np.ndarray]:
        """As ``Surface.maps``."""
        maps, home = self._terrain.maps(box, names), self._terrain.image.box
        near = box & home.grown(FADE_PX - 1)
        touching = [(tile, other, part) for tile, other in self._others if (part := near & tile.grown(FADE_PX)).area]
        if touching:
            elevation, total, shift = maps["elevation"], _weights(home, box) + 1e-12, np.zeros(box.shape, np.float32)
            for tile, other, part in touching:
                theirs = other.maps(part.moved(-tile.left, -tile.top), ["elevation"])["elevation"]
                weights, where = _weights(tile, part), part.within(box)
                shift[where] += weights * (theirs - elevation[where])
                total[where] += weights
            elevation += shift / total
        return maps
