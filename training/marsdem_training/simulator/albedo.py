"""Brightness that is not shading."""

from __future__ import annotations

import cv2
import numpy as np

from marsdem_training.simulator.canvas import Canvas, blur, step


def add_albedo(canvas: Canvas) -> None:
    """Mottling, sharp-edged units, dust-devil tracks, and tones that follow slopes and hollows."""
    mottling = canvas.noise(canvas.log_uniform(60, 1200), 2, canvas.uniform(1.3, 2.1), canvas.log_uniform(1, 3))
    canvas.albedo += 0.6 * canvas.tone() * mottling
    for _ in range(canvas.random.integers(3)):
        field = canvas.noise(canvas.log_uniform(40, 1200), 3, canvas.uniform(1.3, 2.2), canvas.log_uniform(1, 3))
        if canvas.chance(0.5):  # Units crop out at one level, and sand gathers in low ground.
            relief = canvas.height - cv2.blur(canvas.height, (int(canvas.log_uniform(15, 300)),) * 2)
            field = 0.5 * field + relief / (float(relief.std()) + 1e-6)
        unit = step((field - canvas.uniform(-1.5, 1.5)) * canvas.log_uniform(1, 20))
        canvas.albedo += 1.5 * canvas.tone() * unit
        if canvas.chance(0.4):
            canvas.albedo += 0.5 * canvas.tone() * unit * canvas.noise(canvas.log_uniform(6, 60), 2, 1.3)
    if canvas.chance(0.4):
        steepness = canvas.slope(canvas.log_uniform(1, 4))
        canvas.albedo += canvas.tone() * np.tanh(steepness / (2.5 * float(steepness.mean()) + 1e-6)) ** 2
    if canvas.chance(0.4):  # Wind strips crests to bright rock, and leaves dark sand at their feet.
        sigma_px = canvas.log_uniform(1.5, 5)
        crests = blur(canvas.height, sigma_px) - blur(canvas.height, 2 * sigma_px)
        canvas.albedo += (
            canvas.patchiness
            * canvas.uniform(-0.2, 1.0)
            * np.tanh(crests / (4 * float(crests[20:-20, 20:-20].std()) + 1e-6))
        )
    if canvas.chance(0.1):
        tracks = np.zeros_like(canvas.albedo)
        for _ in range(int(canvas.log_uniform(3, 60))):
            heading = np.cumsum(canvas.random.normal(0, 0.15, 40)) + canvas.uniform(0, 2 * np.pi)
            path = canvas.random.uniform(0, canvas.size_px, 2) + np.cumsum(
                10 * np.c_[np.cos(heading), np.sin(heading)], 0
            )
            cv2.polylines(tracks, [path.astype(np.int32)], False, canvas.uniform(0.2, 1), int(canvas.log_uniform(1, 9)))
        canvas.albedo -= abs(canvas.tone()) * blur(tracks, canvas.uniform(0.7, 2.5))
