"""Impact craters of every age."""

from __future__ import annotations

import numpy as np

from marsdem_training.simulator.canvas import Canvas, step

FRESH_DEPTH_RATIO = 0.2


def add_crater(
    canvas: Canvas,
    column: float,
    row: float,
    radius_px: float,
    freshness: float,
    infill_tone: float,
    raggedness: float = 0.07,
) -> None:
    """One crater: a bowl 0.2 diameters deep at ``freshness`` 1, shallower, softer or filled below that."""
    reach = 3 * radius_px
    box = tuple(slice(max(0, int(at - reach)), max(0, int(at + reach) + 2)) for at in (row, column))
    ground = canvas.height[box]
    if not ground.size:
        return
    offset = ((canvas.columns[box] - column) + 1j * (canvas.rows[box] - row)) / radius_px
    true_distance = np.abs(offset)
    bearing = ((np.angle(offset) + np.pi) * (255 / (2 * np.pi))).astype(np.uint8)

    def ring_noise(power: float) -> np.ndarray:
        harmonics = np.zeros(129, complex)
        harmonics[2:24] = canvas.random.normal(size=44).view(complex) * np.arange(2, 24) ** -power
        ring = np.fft.irfft(harmonics)
        return (ring * (ring @ ring / ring.size) ** -0.5).astype(np.float32)[bearing]

    wobble = canvas.uniform(0.01, raggedness - 0.04 * freshness)
    distance = true_distance * (1 + wobble * ring_noise(1.8) * np.minimum(true_distance, 1))
    diameter = 2 * radius_px
    depth = FRESH_DEPTH_RATIO * freshness * diameter
    rim = depth * (0.2 if freshness > 0.6 else canvas.uniform(0, 0.55))
    crest_width = max(0.6 / radius_px, canvas.log_uniform(0.03, 0.06 + 0.25 * (1 - freshness)))
    is_filled = freshness < 0.6 and canvas.chance(0.6)
    wall = np.minimum(distance, 1.6) ** (canvas.uniform(3, 8) if is_filled else canvas.uniform(1.6, 2.4))
    bowl = rim + depth * (wall - 1)
    fade = np.clip(3 - true_distance, 0, 1)
    rim_variation = 1 + canvas.uniform(0.05, 0.45 - 0.3 * freshness) * ring_noise(1.2) * np.minimum(distance, 1) ** 2
    ejecta = rim * np.maximum(distance, 0.9) ** -canvas.uniform(3, 5) * fade * rim_variation
    softness = depth * crest_width * 1.5
    shape = -softness * np.logaddexp(-bowl / softness, -ejecta / softness)
    inside = step((0.9 - distance) * 5)
    # The impact erases older relief, but not the slope that it lies on.
    weights = inside.ravel()[::7]
    plane = np.stack([np.ones_like(distance), offset.real, offset.imag], -1)
    if radius_px > 5 and weights.sum() > 8:
        fit = np.linalg.lstsq(plane.reshape(-1, 3)[::7] * weights[:, None], ground.ravel()[::7] * weights, rcond=None)[
            0
        ]
        ground += (plane @ fit - ground) * inside * canvas.uniform(0.3 + 0.7 * freshness, 1)
    ground += shape
    if 4 < radius_px < 70:
        canvas.cratered[box] |= true_distance < 1.3

    albedo = canvas.albedo[box]
    if freshness < 0.7 and canvas.chance(0.75):
        drift = complex(*canvas.random.normal(0, 0.1, 2))
        edge = canvas.uniform(0.4, 0.95) - np.abs(offset - drift) * (1 + 0.08 * ring_noise(1.5))
        albedo += infill_tone * canvas.uniform(0.2, 1.3) * step(edge * canvas.log_uniform(4, 20))
        albedo -= (
            infill_tone
            * canvas.uniform(0, 1.4)
            * np.exp(-np.minimum(((distance - 0.95) / 0.15) ** 2, 30))
            * rim_variation
        )
        walls = np.exp(-np.minimum(((distance - canvas.uniform(0.7, 1)) / canvas.uniform(0.15, 0.4)) ** 2, 30))
        albedo += infill_tone * canvas.uniform(0.3, 1.3) * (offset * canvas.wind).real * walls
    elif canvas.chance(0.4):
        albedo += canvas.tone() * step((canvas.uniform(1.4, 2.2) + 0.25 * ring_noise(0.6) - distance) * 3) * fade


def add_craters(canvas: Canvas, ruggedness: float) -> None:
    """A power-law population, oldest first, with wind streaks behind some."""
    random, area = canvas.random, (canvas.size_px / 640) ** 2
    count = random.poisson(canvas.log_uniform(6, 350) * area)
    radii = np.minimum(2.2 * random.random(count) ** (-1 / canvas.uniform(1.1, 1.8)), canvas.log_uniform(60, 300))
    typical = min(0.5, ruggedness**0.5 * canvas.log_uniform(0.3, 2))
    freshness = np.minimum(typical * np.exp(random.normal(0, 0.7, count)), 1)
    freshness = np.where(random.random(count) < 0.04, random.uniform(0.8, 1, count), freshness)
    infill_tone = -canvas.patchiness * canvas.uniform(-0.4, 1.6)
    streak_tone, wind = canvas.tone() * canvas.chance(0.2), np.exp(1j * canvas.uniform(0, 2 * np.pi))
    for index in np.argsort(freshness):
        radius_px = float(radii[index])
        column, row = (canvas.uniform(-radius_px, canvas.size_px + radius_px) for _ in range(2))
        add_crater(canvas, column, row, radius_px, float(freshness[index]), infill_tone)
        if streak_tone and radius_px > 12:
            lee = ((canvas.columns - column) + 1j * (canvas.rows - row)) * complex(wind / radius_px)
            tail = step(2 * lee.real - 1) * np.exp(-np.minimum(np.abs(lee.real) / 6 + lee.imag**2, 30))
            canvas.albedo += streak_tone * tail


def add_crater_field(canvas: Canvas, _ruggedness: float) -> None:
    """Small, shallow, ragged craters, many in clusters, that show by dark floors and bright rims more than shade."""
    count, clusters = (
        int(canvas.log_uniform(30, 220) * (canvas.size_px / 640) ** 2),
        canvas.random.uniform(0, canvas.size_px, (12, 2)),
    )
    infill_tone, typical = -canvas.log_uniform(0.012, 0.08), canvas.log_uniform(0.04, 0.2)
    for _ in range(count):
        spread_px = 25 if canvas.chance(0.4) else canvas.size_px / 3
        column, row = map(float, canvas.random.normal(canvas.random.choice(clusters), spread_px))
        freshness = min(0.55, typical * canvas.log_uniform(0.5, 2))
        add_crater(
            canvas,
            column,
            row,
            3.5 * canvas.log_uniform(1, 2.6) * canvas.log_uniform(1, 2.4),
            freshness,
            infill_tone,
            0.13,
        )
