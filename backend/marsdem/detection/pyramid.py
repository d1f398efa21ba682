"""The image on the model's grid, and at every halving of it, read on demand."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from marsdem.geo.box import Box
from marsdem.geo.cells import cell_means
from marsdem.scene.grid import ModelGrid

#: Reduced levels are read in pieces of this many of the grid's pixels a side.
PIECE_PX = 1024
#: From this level on a window covers much of a strip, so each piece is kept at this level and read only once.
KEPT_LEVEL = 2
#: 256 MB of them: a CTX strip has 300 pieces, and a tile of the global mosaic 2,200.
KEPT_PIECES = 1000


class Pyramid:
    """Level 0 is the grid, and each next one has the means of its pixels two by two. Many threads may read it."""

    def __init__(self, grid: ModelGrid) -> None:
        self._grid = grid
        self._kept_piece = lru_cache(KEPT_PIECES)(self._reduce_to_kept_level)

    def box(self, level: int) -> Box:
        """The pixels of a level that cover the image."""
        return self._grid.box.coarser(2**level)

    def read(self, level: int, box: Box) -> np.ndarray:
        """Float32 (rows, columns), NaN where the image has no data."""
        if level == 0:
            return self._grid.read(box)
        factor = 2**level
        values = np.full(box.shape, np.nan, np.float32)
        wanted = box.finer(factor)
        for piece in (wanted & self._grid.box).coarser(PIECE_PX).finer(PIECE_PX).split(PIECE_PX, PIECE_PX):
            part = piece & wanted
            if level < KEPT_LEVEL:
                means = cell_means(self._grid.read(part), factor)
            else:
                kept = self._kept_piece(piece)[part.coarser(2**KEPT_LEVEL).within(piece.coarser(2**KEPT_LEVEL))]
                means = cell_means(kept, factor // 2**KEPT_LEVEL)
            values[part.coarser(factor).within(box)] = means
        return values

    def _reduce_to_kept_level(self, piece: Box) -> np.ndarray:
        return cell_means(self._grid.read(piece), 2**KEPT_LEVEL)
