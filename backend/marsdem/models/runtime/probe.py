"""The check that a faster way of running a model must pass before it is trusted with that model."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem.models.kinds import View, Windowing, map_kind
from marsdem.models.spec import Arrays, ModelSpec
from marsdem.models.window import standardise
from marsdem.sample import SAMPLE_AZIMUTH_DEG, SAMPLE_IMAGE, SAMPLE_INCIDENCE_DEG

#: The largest RMS error allowed, as a share of each output's own spread: for heights, of the relief.
TOLERANCE = 0.01
#: Rounding is rough from pixel to pixel, so it could pass that limit and still spoil the slopes.
SLOPE_TOLERANCE_DEG = 0.25


def probe_inputs(windowing: Windowing) -> Arrays:
    """A piece of the sample scene, prepared as the model wants it."""
    side = windowing.probe_px
    # OpenCV reads it, since models are also checked on hosts that lack GDAL.
    sample = cv2.imdecode(np.fromfile(SAMPLE_IMAGE, np.uint8), cv2.IMREAD_GRAYSCALE)
    pixels = np.pad(sample, (0, side), "symmetric")[:side, :side].astype(np.float32)
    valid = np.ones(pixels.shape, bool)
    scores, _ = standardise(pixels, valid)
    view = View(pixels, (side, side), valid, scores, 0, SAMPLE_AZIMUTH_DEG, SAMPLE_INCIDENCE_DEG, reference=None)
    inputs, _ = windowing.inputs(view)
    return inputs


def agrees(found: Arrays, expected: Arrays, spec: ModelSpec) -> bool:
    """Whether every output, and the slope of the heights, is within its tolerance."""
    errors = {name: found[name] - values for name, values in expected.items()}
    if kind := map_kind(spec):
        errors_m = kind.joining.to_metres(errors[kind.joining.output], spec.pixel_size_m)
        tilts_deg = np.degrees(np.gradient(errors_m, spec.stride * spec.pixel_size_m))
        if not _rms(tilts_deg) <= SLOPE_TOLERANCE_DEG:
            return False
    return all(_rms(errors[name]) <= TOLERANCE * values.std() for name, values in expected.items())


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values * values)))
