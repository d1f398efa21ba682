"""MCTED's patches as examples for the sun-aware network."""

from __future__ import annotations

import numpy as np

from marsdem.errors import MarsDEMError
from marsdem.sun.ephemeris import PRODUCT_ID, sun_from_product_id
from marsdem_training.data import Patch, Split
from marsdem_training.relief.sources import Example, Source, to_example
from marsdem_training.simulator.canvas import blur
from marsdem_training.simulator.scene import PIXEL_SIZE_M, SimulatedScene

#: Under this correlation of brightness and slope, neither sun lit the patch, or the stereo is noise.
LEAST_CORRELATION = 0.2
PATCHES_PER_SEED = 6
ATTEMPTS_PER_SEED = 200


def _band(values: np.ndarray) -> np.ndarray:
    return blur(values, 3) - blur(values, 20)


def patch_example(patch: Patch, side_px: int) -> Example | None:
    """The patch under whichever of its name's two suns its shading shows; None if it shows neither."""
    image, heights, trusted = (values[:side_px, :side_px] for values in (patch.image, patch.elevation_m, patch.valid))
    valid = image > 0
    known = trusted & (blur(valid.astype(np.float32), 3) > 0.99)
    suns = [sun for match in PRODUCT_ID.finditer(patch.name) if (sun := sun_from_product_id(match[0]))]
    if known.mean() < 0.3 or not suns:
        return None
    image, heights = np.where(valid, image, image[valid].mean()).astype(np.float32), heights - heights.mean()
    brightness = _band(image)[known]
    down, across = (_band(part)[known] for part in np.gradient(heights, PIXEL_SIZE_M))
    fits = []
    for sun in suns:
        facing = down * np.cos(np.radians(sun.azimuth_deg)) - across * np.sin(np.radians(sun.azimuth_deg))
        fits.append((facing @ brightness / (np.linalg.norm(facing) * np.linalg.norm(brightness) + 1e-9), facing, sun))
    correlation, facing, sun = max(fits, key=lambda fit: fit[0])
    if correlation < LEAST_CORRELATION:
        return None
    gain = float(facing @ brightness / (facing @ facing))
    scene = SimulatedScene(image, valid, heights, sun.azimuth_deg, sun.incidence_deg, gain)
    return to_example(scene, sun.azimuth_deg, sun.incidence_deg, trusted, is_calibrated=False)


def with_mcted(split: Split, simulated: Source, side_px: int) -> Source:
    """Twice as many real patches as simulated ones, which keep the detail that stereo does not resolve."""

    def examples(seed: int) -> list[Example]:
        found = []
        for index in np.random.default_rng(seed).permutation(len(split))[:ATTEMPTS_PER_SEED]:
            if example := patch_example(split[int(index)], side_px):
                found.append(example)
            if len(found) == PATCHES_PER_SEED:
                break
        if not found:
            raise MarsDEMError("No patch's shading matches the sun in its name: keep MCTED's file names as they are.")
        return found + simulated(seed)

    return examples
