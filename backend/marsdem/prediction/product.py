"""What a run writes: a grid, its layers, and a way to compute any block of them."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from marsdem.geo.box import Box

#: Each layer's unit and description.
LAYERS = {
    "elevation": ("m", "Elevation"),
    "slope": ("degree", "Slope"),
    "roughness": ("m", "Roughness"),
    "confidence": ("", "Confidence, 0 to 1"),
    "patch_relief": ("m", "Standard deviation of elevation in each patch"),
    "patch_slope_direction": ("degree", "Dominant slope axis in each patch, 0 to 180 from the rows toward down"),
}


class Product(Protocol):
    """``box`` is the part of the grid of ``transform`` to write, in ``blocks`` of which only the edges are partial."""

    names: tuple[str, ...]
    transform: tuple[float, ...]
    box: Box
    blocks: list[Box]
    metadata: dict[str, str]
    #: What the result depends on besides the image, the model and the options.
    sources: list[object]

    def compute(self, block: Box) -> dict[str, np.ndarray] | None:
        """Every layer on a block, NaN for nodata; None if all of it is."""
