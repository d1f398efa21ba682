"""The check that a faster way of running a model must pass before it is trusted with that model."""

from __future__ import annotations

import numpy as np

from marsdem.models.preprocess import normalise_patch
from marsdem.models.runners import Arrays
from marsdem.models.spec import ModelSpec
from marsdem.models.window import Octant, standardise, window_inputs
from marsdem.sample import sample_pixels

#: The largest RMS error allowed, as a share of each output's own spread: for heights, of the relief.
TOLERANCE = 0.01


def probe_inputs(spec: ModelSpec) -> Arrays:
    """A piece of the sample scene, prepared as the model wants it."""
    side = spec.tile_px if spec.normalisation == "patch" else 256
    pixels = np.pad(sample_pixels(), (0, side), "symmetric")[:side, :side].astype(np.float32)
    if spec.normalisation == "patch":
        return {"image": normalise_patch(pixels)[None]}
    valid = np.ones(pixels.shape, bool)
    return window_inputs(standardise(pixels, valid)[0], valid, Octant.of(285), 56, 0, None)


def agrees(found: Arrays, expected: Arrays) -> bool:
    """Whether every output is within the tolerance."""
    return all(
        (found[name] - values).std() <= TOLERANCE * values.std() >= abs((found[name] - values).mean())
        for name, values in expected.items()
    )
