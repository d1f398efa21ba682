"""Elevation, slope, roughness and confidence, block by block."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from marsdem.errors import MarsDEMError
from marsdem.geo import derivatives
from marsdem.geo.box import Box
from marsdem.models.runtime.model import Model
from marsdem.options import Options
from marsdem.scene.image import Image
from marsdem.sun.lighting import grid_azimuth_deg
from marsdem.surface.join import Surface
from marsdem.surface.neighbours import Neighbourhood

BLOCK_PX = 1024
#: Wide images are done in upright stripes of this many blocks, so that memory does not grow with the width.
LIGHT_STRIPE_BLOCKS, HEAVY_STRIPE_BLOCKS = 16, 6


class TerrainProduct:
    """The layers of a model that returns maps."""

    names: tuple[str, ...] = ("elevation", "slope", "roughness", "confidence")

    def __init__(
        self, image: Image, model: Model, options: Options, neighbours: Sequence[Image], notes: list[str]
    ) -> None:
        self._image, self.transform, self.box = image, image.transform, image.area(options.bounds)
        self._spacing_m = image.spacing_m
        shortest_m = 2 * float(self._spacing_m.max())
        self._baseline_m = max(options.baseline or 0, shortest_m)
        if options.baseline and options.baseline < shortest_m * 0.99:
            notes.append(f"The baseline is {shortest_m:.3g} m, as it cannot be under two pixels.")
        self._halo_px = derivatives.halo_px(self._baseline_m, self._spacing_m)
        uses_heads = not (options.derive or options.baseline)
        self._heads = [name for name in ("slope", "roughness") if uses_heads and name in model.spec.outputs]
        terrain = Surface(image, model, options, self.box.grown(*self._halo_px), notes)
        self._surface = Neighbourhood(terrain, neighbours, model, options)

        stripe_px = BLOCK_PX * (LIGHT_STRIPE_BLOCKS if model.spec.stride > 1 else HEAVY_STRIPE_BLOCKS)
        self.blocks = [
            block for stripe in self.box.split(stripe_px, self.box.height) for block in stripe.split(BLOCK_PX, BLOCK_PX)
        ]
        left, top = self.box.left, int(self.box.centre[1])
        terrain.keep_in_memory(
            Box(left, top, min(left + stripe_px, self.box.right), top + 2 * BLOCK_PX).moved(0, -BLOCK_PX)
        )

        anchor, sun = terrain.anchor, terrain.typical_sun(self.box)
        if anchor and (share := anchor.share_known(self.box)) < 0.995:
            if not share:
                raise MarsDEMError(
                    f"The reference {anchor.patch.dem.label} has no heights in this area: choose one that covers it."
                )
            notes.append(
                f"The reference covers {share:.0%} of the area: elsewhere it is extended, and confidence is low."
            )
        self.sources: list[object] = [
            anchor and anchor.patch.dem.identity(),
            *(neighbour.identity() for neighbour in neighbours),
        ]
        self.metadata = {
            "SUN_AZIMUTH": f"{sun.azimuth_deg:.1f}",
            "SUN_GRID_AZIMUTH": f"{grid_azimuth_deg(sun.azimuth_deg, image.jacobian(*self.box.centre)):.1f}",
            "INCIDENCE": f"{sun.incidence_deg:.1f}",
            "SUN_SOURCE": sun.source,
            "REFERENCE": anchor.name if anchor else "none",
            "HEIGHTS": "absolute" if anchor else "relative",
            "DATUM": anchor.datum if anchor else "none",
            "BASELINE_M": f"{2 * model.spec.pixel_size_m if self._heads else self._baseline_m:.4g}",
            "SLOPE_SOURCE": "the model's own heads" if self._heads else "derived from the elevation",
            "CONFIDENCE_SOURCE": "the model and the image" if "confidence" in model.spec.outputs else "the image alone",
        }

    def compute(self, block: Box) -> dict[str, np.ndarray] | None:
        pixels = self._image.read(block)
        missing = np.isnan(pixels)
        if missing.all():
            return None
        around = block.grown(*self._halo_px)
        maps = self._surface.maps(around, ("elevation", "confidence", *self._heads))
        for name in self._heads:
            np.maximum(maps[name], 0, out=maps[name])
        np.clip(maps["confidence"], 0, 1, out=maps["confidence"])
        if len(self._heads) < 2:
            # Float32 resolves only millimetres at Olympus Mons, and less once filters have summed it.
            relief_m = maps["elevation"] - maps["elevation"][around.height // 2, around.width // 2].round()
            ends = self._image.jacobian(block.centre[0], [block.top + 0.25, block.bottom - 0.25])
            share = ((around.centres()[1] - block.top - 0.25) / (block.height - 0.5))[:, None, None]
            to_ground = ends[0] + share * (ends[1] - ends[0])
            maps.setdefault("slope", derivatives.slope_deg(relief_m, to_ground, self._baseline_m, self._spacing_m))
            maps.setdefault("roughness", derivatives.roughness_m(relief_m, self._baseline_m, self._spacing_m))
        layers = {name: maps[name][block.within(around)] for name in self.names}
        if missing.any():
            for values in layers.values():
                values[missing] = np.nan
        return layers
