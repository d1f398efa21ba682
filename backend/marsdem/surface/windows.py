"""One window through the model: from pixels to heights above the reference, in metres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.cells import CELL_PX
from marsdem.geo.resample import resample, support
from marsdem.models.preprocess import normalise_patch
from marsdem.models.runtime.model import Model
from marsdem.models.window import Octant, ReferenceWindow, clear_of_holes, standardise, window_inputs
from marsdem.options import Options
from marsdem.reference.anchor import Anchor
from marsdem.scene.grid import ModelGrid
from marsdem.sun.ephemeris import Sun
from marsdem.sun.lighting import Lighting, grid_azimuth_deg
from marsdem.sun.recorded import is_calibrated
from marsdem.surface import quality
from marsdem.surface.lattice import Tile
from marsdem.surface.poisson import integrate


@dataclass(frozen=True)
class Window:
    """What a model is shown. ``is_known`` tells, on cells, where the reference rests on data."""

    box: Box
    pixels: np.ndarray
    valid: np.ndarray
    scores: np.ndarray
    contrast: float
    reference: ReferenceWindow | None
    is_known: np.ndarray | None
    suns: list[tuple[Sun, np.ndarray | None]]
    to_ground: np.ndarray
    pixel_size_m: float


def reference_on(anchor: Anchor, box: Box, stride: int) -> np.ndarray:
    """The reference on pixels of ``stride`` model pixels."""
    u, v = (axis * (stride / CELL_PX) for axis in box.centres())
    cells = support(u, v)
    return resample(anchor.patch.heights_m(anchor.positions(cells)).astype(np.float32), cells, u, v)


def _levelled(heights: np.ndarray) -> np.ndarray:
    """Less their best plane: the reference knows a window's level and tilt better than any model."""
    for _ in range(2):
        at, profile = np.arange(heights.shape[1]), heights.mean(0)
        heights = (heights - np.polyval(np.polyfit(at, profile, 1), at).astype(np.float32)).T
    return heights


class WindowRunner:
    """Prepares windows as the model's metadata asks, and brings what it returns to one form."""

    def __init__(self, grid: ModelGrid, model: Model, anchor: Anchor | None, options: Options) -> None:
        self._grid, self._model, self._anchor, self._spec = grid, model, anchor, model.spec
        self._lighting = Lighting(grid, options)
        self._is_calibrated = options.calibrated or is_calibrated(grid.image)

    def window(self, box: Box) -> Window:
        """Read a window, and find its reference and its sun."""
        pixels = self._grid.read(box)
        valid, to_ground = clear_of_holes(~np.isnan(pixels)), self._grid.jacobian(*box.centre)
        pixel_size_m = float(abs(np.linalg.det(to_ground)) ** 0.5)
        scores, contrast = standardise(pixels, valid)
        reference = is_known = None
        if self._anchor:
            patch, positions = self._anchor.patch, self._anchor.positions(box.coarser(CELL_PX))
            is_known, cell_px = patch.is_known(positions), patch.cell_m / pixel_size_m
            # A smooth fill or a far coarser reference would tell the model that the ground is smooth.
            is_seen = cv2.resize(valid.view(np.uint8), is_known.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
            if (is_known & is_seen).sum() > 0.3 * is_seen.sum() and cell_px < 300:
                reference = ReferenceWindow(
                    (patch.heights_m(positions) / pixel_size_m).astype(np.float32), positions, cell_px
                )
        suns = self._lighting.suns(box, scores, valid, reference.heights_px if reference else None)
        if self._spec.normalisation == "patch":  # Such a model is never told the sun, so one run serves.
            suns = [(suns[0][0], None)]
        return Window(box, pixels, valid, scores, contrast, reference, is_known, suns, to_ground, pixel_size_m)

    def sun(self, box: Box) -> Sun:
        """A window's commonest sun."""
        return self._lighting.fixed_sun or self.window(box).suns[0][0]

    def _inputs(self, window: Window, sun: Sun) -> tuple[dict[str, np.ndarray], Octant]:
        if self._spec.normalisation == "patch":
            inside = (window.box & self._grid.box).shape
            patch = np.nan_to_num(window.pixels[: inside[0], : inside[1]])
            patch = np.pad(patch, [(0, full - part) for full, part in zip(window.box.shape, inside)], "symmetric")
            return {"image": normalise_patch(patch)[None]}, Octant(False, False, False, 0.0)
        octant = Octant.of(grid_azimuth_deg(sun.azimuth_deg, window.to_ground))
        contrast = window.contrast if self._is_calibrated else 0.0
        return window_inputs(window.scores, window.valid, octant, sun.incidence_deg, contrast, window.reference), octant

    def _maps(self, window: Window, sun: Sun, octant: Octant, outputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        stride = self._spec.stride
        shape = window.box.coarser(stride).shape
        if "gradients" in outputs:
            outputs["elevation"] = integrate(outputs.pop("gradients"))[None] * (stride * window.pixel_size_m)
        maps = {name: octant.turn_back(values[0]) for name, values in outputs.items()}
        if any(values.shape != shape or not np.isfinite(values.sum()) for values in maps.values()):
            raise MarsDEMError(f"{self._spec.name} returned maps of the wrong size or not numbers: export it again.")
        if "detail" in maps:
            maps["residual"] = maps.pop("detail") * window.pixel_size_m
        else:
            maps["residual"] = maps.pop("elevation")
            if self._anchor:
                residual = maps["residual"] - reference_on(self._anchor, window.box.coarser(stride), stride)
                maps["residual"] = _levelled(residual)
        maps["confidence"] = maps.get("confidence", np.ones(shape, np.float32)) * quality.sun_quality(sun.incidence_deg)
        return maps

    def _merge(self, window: Window, results: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Blend the results for each sun, and lower the confidence where the inputs were poor."""
        maps, size = results[0], results[0]["residual"].shape[::-1]
        trust = quality.image_quality(window.scores, window.valid, window.box.coarser(CELL_PX).shape)
        if shares := [share for _, share in window.suns if share is not None]:
            trust *= quality.seam_quality(shares)
            weights = [cv2.resize(share, size) for share in shares]
            maps = {name: np.sum([w * result[name] for w, result in zip(weights, results)], 0) for name in maps}
        if window.is_known is not None and not window.is_known.all():
            trust *= quality.UNANCHORED + (1 - quality.UNANCHORED) * cv2.blur(
                window.is_known.astype(np.float32), (5, 5)
            )
        maps["confidence"] *= cv2.resize(trust, size)
        return maps

    def run(self, boxes: Sequence[Box]) -> list[Tile]:
        """For each box that shows something: ``residual`` (m), ``confidence``, and any of the model's other maps."""
        windows = [self.window(box) for box in boxes]
        jobs = [(window, sun) for window in windows if window.scores.any() for sun, _ in window.suns]
        prepared = [self._inputs(*job) for job in jobs]
        outputs = self._model.run([inputs for inputs, _ in prepared])
        results: dict[Box, list[dict[str, np.ndarray]]] = {}
        for (window, sun), (_, octant), output in zip(jobs, prepared, outputs):
            results.setdefault(window.box, []).append(self._maps(window, sun, octant, output))
        return [self._merge(window, results[window.box]) if window.box in results else None for window in windows]
