"""Landforms other than craters. Each adds to a canvas's heights, and to its albedo where the two go together."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from marsdem_training.simulator.canvas import Canvas, blur, step


def _with_slope(field: np.ndarray, rms_slope: float) -> np.ndarray:
    return field * (
        rms_slope / float(np.hypot(np.diff(field[::4], axis=1).std(), np.diff(field[:, ::4], axis=0).std()))
    )


def _distance_px(inside: np.ndarray) -> np.ndarray:
    if inside.all():
        return np.zeros(inside.shape, np.float32)
    distance = cv2.distanceTransform(inside.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last bit depends on where the array lies in memory, and squared distances are whole numbers.
    return np.sqrt(np.rint(distance * distance))


def plains(canvas: Canvas, ruggedness: float) -> None:
    """Rolling ground on a regional slope."""
    field = canvas.noise(
        canvas.log_uniform(200, 1500), canvas.log_uniform(8, 60), canvas.uniform(1.9, 2.8), canvas.log_uniform(1, 2)
    )
    if canvas.chance(0.5):
        field = canvas.warp(field, canvas.log_uniform(100, 400), canvas.log_uniform(3, 18))
    if canvas.chance(0.3):
        field = blur(np.abs(field), canvas.log_uniform(1, 6)) * float(canvas.random.choice([-1, 1]))
    tilt = canvas.random.normal(0, 0.5 * ruggedness, 2).astype(np.float32)
    canvas.height += _with_slope(field, ruggedness) + tilt[0] * canvas.rows + tilt[1] * canvas.columns


def real_terrain(canvas: Canvas, terrains: Sequence[np.ndarray]) -> None:
    """A piece of a stereo DTM (heights in its own pixels), blurred past its matching noise and enlarged."""
    terrain = terrains[int(canvas.random.integers(len(terrains)))]
    for _ in range(20):
        side = min(int(canvas.size_px / canvas.uniform(1.2, 3.5)), *terrain.shape)
        top, left = (canvas.random.integers(extent - side + 1) for extent in terrain.shape)
        piece = np.rot90(terrain[top : top + side, left : left + side], int(canvas.random.integers(4)))
        if np.isfinite(piece).all():
            zoom = canvas.size_px / side
            enlarged = cv2.resize(piece - piece.mean(), canvas.height.shape, interpolation=cv2.INTER_LINEAR)
            canvas.height += blur(enlarged, zoom * canvas.uniform(1.5, 3)) * (zoom * canvas.uniform(0.4, 1.1))
            return


def mesas(canvas: Canvas, ruggedness: float) -> None:
    """Cap rock or a scarp above a concave apron, sometimes cut by spurs and gullies."""
    outline = canvas.noise(
        canvas.log_uniform(120, 1200), canvas.log_uniform(5, 40), canvas.uniform(1.8, 2.7), canvas.log_uniform(1, 3)
    )
    low = outline < canvas.uniform(-0.8, 1.5)
    width_px = canvas.log_uniform(2, 90)
    distance = _distance_px(low)
    if canvas.chance(0.5):
        distance = distance * np.exp(canvas.uniform(0.03, 0.2) * canvas.noise(width_px + 10, 6, 2.2))
    steepness = min(0.75, ruggedness**0.5 * canvas.log_uniform(0.4, 2.5))
    apron = np.exp(-((distance / width_px) ** canvas.uniform(0.9, 1.6)))
    canvas.height += blur(apron, canvas.log_uniform(0.9, 2 + width_px / 8)) * (width_px * steepness)
    canvas.albedo += canvas.tone() * blur(1 - low.astype(np.float32), canvas.log_uniform(0.6, 6))
    canvas.albedo += canvas.tone() * apron * (1 - apron) * 2


def channels(canvas: Canvas, ruggedness: float) -> None:
    """Valleys and troughs along winding lines, or ridges where they stand inverted."""
    field = canvas.noise(canvas.log_uniform(200, 1500), canvas.log_uniform(20, 120), 2.4, canvas.log_uniform(1, 5))
    side = (field > canvas.uniform(-0.8, 0.8)).astype(np.uint8)
    distance = _distance_px(cv2.morphologyEx(side, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) == 0)
    width_px = canvas.log_uniform(2, 50)
    across = np.minimum(distance / width_px * np.exp(0.25 * canvas.noise(4 * width_px + 30, 8, 2)), 4)
    section = blur(np.exp(-(across ** canvas.uniform(1.2, 4))), 1.0) * canvas.patches(1.0)
    depth = width_px * min(0.5, ruggedness**0.5 * canvas.log_uniform(0.2, 1.5))
    canvas.height += section * (depth if canvas.chance(0.4) else -depth)
    canvas.albedo += canvas.tone() * section


def knobs(canvas: Canvas, ruggedness: float) -> None:
    """Fields of hills, hummocks or yardangs."""
    size_px = canvas.log_uniform(12, 200)
    field = canvas.noise(size_px, max(3, size_px / canvas.uniform(3, 12)), 2.6, canvas.log_uniform(1, 3))
    hills = np.logaddexp(0, 4 * (field + 1.5 * canvas.patches(1.0) - canvas.uniform(1.2, 2.8))) / 4
    steepest = float(np.abs(np.diff(hills[::4], axis=1)).max()) + 0.02
    canvas.height += hills * (min(0.8, ruggedness**0.5 * canvas.log_uniform(0.7, 4)) / steepest)
    canvas.albedo += canvas.tone() * np.tanh(3 * hills)


def layers(canvas: Canvas, _ruggedness: float) -> None:
    """Beds that weather into benches, each with its own tone."""
    level = canvas.height + canvas.noise(200, 5, 1.8) * (float(canvas.height.std()) * canvas.uniform(0.01, 0.15))
    knots = np.linspace(level.min(), level.max(), int(canvas.log_uniform(8, 90)))
    benches = canvas.random.normal(0, canvas.uniform(0.1, 0.5) * (knots[1] - knots[0]), knots.size)
    tones = canvas.tone() * np.tanh(2 * canvas.random.normal(size=knots.size))
    where = canvas.patches()
    canvas.height += blur(np.interp(level, knots, benches).astype(np.float32), 0.8) * where
    canvas.albedo += np.interp(level, knots, tones).astype(np.float32) * where


def texture(canvas: Canvas, ruggedness: float) -> None:
    """Roughness of tens to hundreds of metres, which differs from unit to unit."""
    field = canvas.noise(
        canvas.log_uniform(8, 120), canvas.log_uniform(2, 7), canvas.uniform(1.4, 2.4), canvas.log_uniform(1, 2.5)
    )
    if canvas.chance(0.35):
        field = np.tanh(2 * (field - canvas.uniform(-1, 1))) if canvas.chance(0.6) else -np.abs(field)
    where = canvas.patches(canvas.log_uniform(0.05, 1)) if canvas.chance(0.6) else 1.0
    canvas.height += _with_slope(field, ruggedness**0.5 * canvas.log_uniform(0.025, 0.4)) * where
    canvas.albedo += 0.5 * canvas.tone() * where
    if canvas.chance(0.4):  # Sand lies in the hollows, and bright rock stands out of it.
        canvas.albedo += abs(canvas.tone()) * canvas.uniform(-0.2, 0.6) * np.tanh(field / field.std()) * where


def dunes(canvas: Canvas, _ruggedness: float) -> None:
    """Bedforms with a steep lee side, most often of dark sand."""
    wavelength_px, angle = canvas.log_uniform(4, 70), canvas.uniform(0, 2 * np.pi)
    downwind = canvas.columns * float(np.cos(angle)) + canvas.rows * float(np.sin(angle))
    phase = downwind * (2 * np.pi / wavelength_px) + canvas.uniform(1, 4) * canvas.noise(
        8 * wavelength_px, 2 * wavelength_px, 2
    )
    wave = 0.5 + 0.5 * np.sin(phase + canvas.uniform(0, 0.7) * np.sin(phase))
    supply = canvas.patches(canvas.log_uniform(0.1, 0.7)) * (1 + 0.3 * canvas.noise(4 * wavelength_px, wavelength_px))
    sand = np.maximum((wave + 0.6) * supply - 0.4, 0)
    canvas.height += blur(sand, 0.7) * (wavelength_px * canvas.log_uniform(0.015, 0.12))
    canvas.albedo += (-canvas.log_uniform(0.08, 0.9) if canvas.chance(0.5) else canvas.tone()) * step(20 * sand - 2)
