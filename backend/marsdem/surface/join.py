"""The whole surface of an image, computed where it is asked for.

Windows are cross-faded, which alone would turn their differences in level into ramps. A screened Poisson solve takes
those ramps out again: the result has the windows' own slopes, and returns to their own heights over ``reach``.
Both lattices are fixed to the image, so any two requests agree wherever they overlap.
"""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from marsdem.geo.box import Box
from marsdem.geo.resample import resample, support
from marsdem.models.runtime.model import Model
from marsdem.options import Options
from marsdem.reference.anchor import choose_anchor
from marsdem.scene.grid import ModelGrid
from marsdem.scene.image import Image
from marsdem.sun.ephemeris import Sun
from marsdem.surface import poisson
from marsdem.surface.lattice import Axis, Key, Lattice, Mosaic, Tile
from marsdem.surface.windows import WindowRunner, reference_on

#: Real MOLA resolves wavelengths from about five cells; a blur of this many cells passes half at that length.
CROSSOVER_SIGMA_CELLS = 0.95
#: Integrated gradients are pulled toward flat over this length when there is no reference.
DAMPING_SIGMA_PX = 200
SMALLEST_WINDOW_PX = 64
JOIN_CORE_PX = 768
JOIN_FADE_PX = 64


class Surface:
    """Elevation, confidence and the model's other maps on the image's grid."""

    def __init__(self, image: Image, model: Model, options: Options, needed: Box, notes: list[str]) -> None:
        """``needed`` bounds the pixels that will be asked for, and so the rows of a global DEM to fetch."""
        self.image, self._spec = image, model.spec
        spec, self.grid = model.spec, ModelGrid(image, model.spec.pixel_size_m, model.spec.pixel_range_m)
        self.grid.check(needed & image.box)
        # Detail is already short in wavelength; whole heights differ far more between windows.
        self._is_detail = "detail" in spec.outputs
        self._reach_px, halo_px = (72, 256) if self._is_detail else (200, 512)
        self._step = 8 if self._is_detail else max(2, spec.stride)
        is_fixed = spec.normalisation == "patch"
        multiple = self._step if is_fixed else 16
        axes = [
            Axis(max(n, SMALLEST_WINDOW_PX), spec.tile_px, spec.overlap_px, multiple, is_fixed)
            for n in self.grid.box.shape[::-1]
        ]
        self._windows = Mosaic(Lattice(*axes), self._compute_windows, model.batch)
        overlap = 2 * halo_px + JOIN_FADE_PX
        joins = (Axis(axis.length, JOIN_CORE_PX + overlap, overlap, self._step, margin=halo_px) for axis in axes)
        self._joins = Mosaic(Lattice(*joins), self._compute_joins)
        self.anchor = choose_anchor(options.reference, self.grid, self._inference_box(needed), notes)
        self._runner = WindowRunner(self.grid, model, self.anchor, options)
        self._pull_sigma_px = DAMPING_SIGMA_PX if "gradients" in spec.outputs else 0.0
        if self.anchor and not self._is_detail:
            self._pull_sigma_px = min(CROSSOVER_SIGMA_CELLS * self.anchor.patch.cell_m / self.grid.pixel_size_m, 256)

    def _joined_box(self, box: Box) -> Box:
        return self._joins.lattice.reach(self.grid.cover(box).grown(4 * self._step))

    def _inference_box(self, box: Box) -> Box:
        return self._windows.lattice.reach(self._joined_box(box))

    def keep_in_memory(self, box: Box) -> None:
        """Hold as many tiles as a box of this size needs."""
        self._windows.capacity = len(self._windows.lattice.touching(self._joined_box(box)))
        self._joins.capacity = len(self._joins.lattice.touching(self.grid.cover(box).grown(JOIN_CORE_PX // 2)))

    def typical_sun(self, box: Box) -> Sun:
        """The sun of the window nearest the middle of a box."""
        lattice, (u, v) = self._windows.lattice, self.grid.cover(box).centre
        key = lattice.touching(Box(int(u), int(v), int(u) + 1, int(v) + 1))[0]
        return self._runner.sun(lattice.tile(key))

    def _compute_windows(self, keys: Sequence[Key]) -> list[Tile]:
        lattice, tiles = self._windows.lattice, []
        for key, maps in zip(keys, self._runner.run([lattice.tile(key) for key in keys])):
            if maps is not None:
                weights, coarse_weights = lattice.weights(key, self._spec.stride), lattice.weights(key, self._step)
                heights = cv2.resize(maps["residual"], coarse_weights.shape[::-1], interpolation=cv2.INTER_AREA)
                maps = {name: values * weights for name, values in maps.items()}
                # The slope that fading adds is the height times the weight's slope.
                across = (heights[:, 1:] + heights[:, :-1]) * np.diff(coarse_weights, axis=1)
                down = (heights[1:] + heights[:-1]) * np.diff(coarse_weights, axis=0)
                maps["ramps"] = poisson.divergence(across, down) / 2
            tiles.append(maps)
        return tiles

    def _compute_joins(self, keys: Sequence[Key]) -> list[Tile]:
        (key,), lattice, step, stride = keys, self._joins.lattice, self._step, self._spec.stride
        cells = lattice.tile(key).coarser(step)
        correction = -poisson.solve(self._windows.read("ramps", cells, step), self._reach_px / step)
        if self._pull_sigma_px:
            residual = self._windows.read("residual", cells.finer(step // stride), stride)
            joined = cv2.resize(residual, cells.shape[::-1], interpolation=cv2.INTER_AREA) + correction
            correction -= poisson.low_pass(joined, self._pull_sigma_px / step)
        return [{"correction": correction * lattice.weights(key, step)}]

    def maps(self, box: Box, names: Sequence[str]) -> dict[str, np.ndarray]:
        """``elevation`` and other maps on a box of the image, which may overhang it a little."""
        self._windows.fetch(self._joined_box(box))
        stride = self._spec.stride
        u, v = (axis / stride for axis in self.grid.positions(box))
        source = support(u, v)
        maps = {}
        for name in names:
            values = self._windows.read("residual" if name == "elevation" else name, source, stride)
            if name == "elevation":
                at = [axis * (stride / self._step) for axis in source.centres()]
                cells = support(*at)
                values += resample(self._joins.read("correction", cells, self._step), cells, *at)
                if self.anchor:
                    values += reference_on(self.anchor, source, stride)
            maps[name] = resample(values, source, u, v)
        return maps
