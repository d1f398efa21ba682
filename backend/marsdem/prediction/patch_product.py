"""The Random Forest's layers: one value for each patch of the image."""

from __future__ import annotations

import numpy as np

from marsdem.geo.box import Box
from marsdem.models.features import patch_features
from marsdem.models.runtime.model import Model
from marsdem.options import Options
from marsdem.scene.grid import ModelGrid
from marsdem.scene.image import Image

OUTPUTS = {"patch_relief": "relief", "patch_slope_direction": "slope_direction"}
SMALLEST_VALID_SHARE = 0.3
BLOCK_PATCHES = 4


class PatchProduct:
    """A grid whose pixels are the forest's patches, starting at the image's corner."""

    names = tuple(OUTPUTS)

    def __init__(self, image: Image, model: Model, options: Options) -> None:
        self._grid, self._model = ModelGrid(image, model.spec.pixel_size_m, model.spec.pixel_range_m), model
        area = image.area(options.bounds)
        self._grid.check(area)
        column, row = image.box.centre
        u, v = self._grid.from_image([column, column + 1, column], [row, row, row + 1])
        self._patch_px = across, down = model.spec.tile_px / (u[1] - u[0]), model.spec.tile_px / (v[2] - v[0])
        self.transform = tuple(float(value * scale) for value, scale in zip(image.transform, (1, across, down) * 2))
        columns, rows = area.lattice(2)
        self.box = Box.around(columns / across, rows / down)
        self.blocks = list(self.box.split(BLOCK_PATCHES, BLOCK_PATCHES))
        self.metadata = {"REFERENCE": "none", "HEIGHTS": "relative", "DATUM": "none"}
        self.sources: list[object] = []

    def compute(self, block: Box) -> dict[str, np.ndarray] | None:
        layers = {name: np.full(block.shape, np.nan, np.float32) for name in self.names}
        side = self._model.spec.tile_px
        for cell in block.split(1, 1):
            centre = self._grid.from_image(*np.multiply(cell.centre, self._patch_px))
            left, top = (round(float(at) - side / 2) for at in centre)
            patch = self._grid.read(Box(left, top, left + side, top + side))
            if np.isfinite(patch).mean() >= SMALLEST_VALID_SHARE:
                (outputs,) = self._model.run([{"features": patch_features(np.nan_to_num(patch))}])
                for name, output in OUTPUTS.items():
                    layers[name][cell.within(block)] = outputs[output]
        return layers
