"""Endless, seeded supplies of scenes with known heights, each turned so that its sun is in the model's octant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch

from marsdem.errors import MarsDEMError
from marsdem.models.window import Octant, standardise
from marsdem_training.simulator.scene import SimulatedScene, build_ground, observe


@dataclass(frozen=True)
class Example:
    """One scene as the network meets it. Maps are (1, 1, H, W), and heights are in pixels.

    ``gain`` is the true slope that one unit of the z-scored image stands for; ``weight`` is 0 on unknown heights.
    """

    image: torch.Tensor
    valid: torch.Tensor
    heights: torch.Tensor
    weight: torch.Tensor
    sun: torch.Tensor
    contrast: float
    gain: float


Source = Callable[[int], list[Example]]


def to_example(
    scene: SimulatedScene,
    told_azimuth_deg: float,
    told_incidence_deg: float,
    weight: np.ndarray,
    is_calibrated: bool = True,
) -> Example:
    """Prepare a scene as the backend would, given the sun that it would be told."""
    octant = Octant.of(told_azimuth_deg)
    image, contrast = standardise(scene.image, scene.valid)
    maps = np.stack([image, scene.valid, scene.elevation_m / scene.pixel_size_m, weight], dtype=np.float32)
    turned = torch.from_numpy(octant.turn(maps).copy())[:, None, None]
    sun = torch.tensor([[octant.offset_rad, np.radians(told_incidence_deg)]], dtype=torch.float32)
    gain = max(contrast * float(scene.image[scene.valid].mean()) / scene.shading_gain, 1e-4)
    return Example(turned[0], turned[1], turned[2], turned[3], sun, contrast * is_calibrated, gain)


def read_terrain(path: Path, pixel_size_m: float) -> np.ndarray:
    """A Float32 GeoTIFF DTM as heights in its own pixels. OpenCV reads it, as training hosts may lack GDAL."""
    heights = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    if heights is None or heights.ndim != 2:
        raise MarsDEMError(f"{path} is not a one-band TIFF: give a DTM as a Float32 GeoTIFF.")
    return np.where(np.abs(heights) < 30_000, heights / pixel_size_m, np.nan).astype(np.float32)


def simulated(size_px: int, terrains: Sequence[np.ndarray] = ()) -> Source:
    """Three images of each simulated ground. The sun told is a little off, and sometimes only a guess."""

    def examples(seed: int) -> list[Example]:
        canvas, made = build_ground(seed, size_px, terrains), []
        for _ in range(3):
            scene = observe(canvas)
            is_guess = canvas.chance(0.25)
            azimuth_deg = scene.azimuth_deg + canvas.random.normal(0, 20 if is_guess else 3)
            incidence_deg = np.clip(scene.incidence_deg + canvas.random.normal(0, 12 if is_guess else 2), 20, 88)
            # Geologists judge a DEM by its craters, which cover little of the ground.
            weight = (0.3 + 0.7 * scene.valid) * (1 + 3 * canvas.cratered)
            made.append(to_example(scene, azimuth_deg, incidence_deg, weight))
            canvas.turn()
        return made

    return examples
