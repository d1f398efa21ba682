"""Scores on simulated scenes that no training run sees. Models are selected on these, and real sites stay a check."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.stats import spearmanr

from marsdem.models.runtime.model import Model
from marsdem.models.window import Octant, ReferenceWindow, standardise, window_inputs
from marsdem.sun.estimate import estimate_azimuth_deg
from marsdem_training.simulator.craters import add_crater
from marsdem_training.simulator.references import degrade
from marsdem_training.simulator.scene import SimulatedScene, build_ground, observe

SIZE_PX = 640
#: Training seeds start at a million.
FIRST_SEED = 500


def _shrunk(values: np.ndarray, factor: int) -> np.ndarray:
    return cv2.resize(values, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def _reference(scene: SimulatedScene, random: np.random.Generator) -> ReferenceWindow:
    heights_px, positions, cell_m = degrade(
        _shrunk(scene.elevation_m / scene.pixel_size_m, 8), 8 * scene.pixel_size_m, random
    )
    return ReferenceWindow(heights_px, positions, cell_m / scene.pixel_size_m)


def _predict(
    model: Model, scene: SimulatedScene, reference: ReferenceWindow | None, calibrated: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Heights above the reference in metres, and confidence, at half size."""
    octant, (scores, contrast) = Octant.of(scene.azimuth_deg), standardise(scene.image, scene.valid)
    (outputs,) = model.run(
        [window_inputs(scores, scene.valid, octant, scene.incidence_deg, contrast * calibrated, reference)]
    )
    return octant.turn_back(outputs["detail"][0]) * scene.pixel_size_m, octant.turn_back(outputs["confidence"][0])


def _depth_m(heights_m: np.ndarray, distance: np.ndarray) -> float:
    """Breton's rule, after taking out the plane of the rim."""
    rim, plane = np.abs(distance - 1) < 0.08, np.dstack([np.ones_like(distance), *np.indices(distance.shape)])
    level = heights_m - plane @ np.linalg.lstsq(plane[rim], heights_m[rim], rcond=None)[0]
    return float(np.percentile(level[rim], 60) - np.percentile(level[distance < 1], 3))


def _scores(model: Model, seed: int) -> Iterator[tuple[str, float]]:
    canvas = build_ground(seed, SIZE_PX)
    radius_px, centre = canvas.log_uniform(10, 60), SIZE_PX / 2
    plain = observe(canvas)
    add_crater(canvas, centre, centre, radius_px, canvas.uniform(0.8, 1), 0)
    cratered = observe(canvas)

    reference = _reference(plain, canvas.random)
    reference_m = reference.heights_px * plain.pixel_size_m
    detail_m, confidence = _predict(model, plain, reference)
    valid = _shrunk(plain.valid.astype(np.float32), 8) == 1
    found, true = _shrunk(detail_m.copy(), 4)[valid], (_shrunk(plain.elevation_m, 8) - reference_m)[valid]
    ratio = float(np.linalg.norm(found - true) / np.linalg.norm(true))
    yield "rmse_over_reference", ratio
    yield "share_worse_than_reference", ratio > 1
    yield "detail_r", np.corrcoef(found, true)[0, 1]
    error = detail_m + cv2.resize(reference_m, detail_m.shape) - _shrunk(plain.elevation_m, 2)
    slope_error = _shrunk(np.hypot(*np.gradient(error)), 8)
    yield "confidence_error_rank_r", spearmanr(_shrunk(confidence.copy(), 8).ravel(), slope_error.ravel())[0]
    true_slope = _shrunk(np.hypot(*np.gradient(_shrunk(plain.elevation_m, 2))), 8)
    yield (
        "confidence_relative_error_rank_r",
        spearmanr(_shrunk(confidence.copy(), 8).ravel(), (slope_error / true_slope).ravel())[0],
    )
    scores = standardise(plain.image, plain.valid)[0]
    for name, given in ("image", None), ("reference", reference_m):
        yield (
            f"sun_error_from_{name}_deg",
            abs(estimate_azimuth_deg(scores, plain.valid, given, np.diag([1.0, -1])) - plain.azimuth_deg),
        )

    distance = np.hypot(*(2 * np.indices(detail_m.shape) + 0.5 - centre)) / radius_px
    true_depth_m = _depth_m(_shrunk(cratered.elevation_m, 2), distance)
    reference = _reference(cratered, canvas.random)
    reference_m = reference.heights_px * plain.pixel_size_m
    for name, heights_m in {
        "anchored": _predict(model, cratered, reference)[0] + cv2.resize(reference_m, distance.shape),
        "calibrated": _predict(model, cratered, reference, True)[0] + cv2.resize(reference_m, distance.shape),
        "relative": _predict(model, cratered, None)[0],
    }.items():
        yield f"fresh_crater_depth_error_{name}", abs(_depth_m(heights_m, distance) / true_depth_m - 1)
        yield f"fresh_crater_depth_ratio_{name}", _depth_m(heights_m, distance) / true_depth_m


def validate(model: Model, scenes: int) -> dict[str, float]:
    """The median of each score over the scenes, or for a share its mean."""
    table: dict[str, list[float]] = {}
    for seed in range(FIRST_SEED, FIRST_SEED + scenes):
        for name, value in _scores(model, seed):
            table.setdefault(name, []).append(value)
    return {
        name: round(float((np.mean if "share" in name else np.nanmedian)(values)), 3) for name, values in table.items()
    }
