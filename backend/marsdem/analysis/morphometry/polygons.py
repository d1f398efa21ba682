"""The area of polygons, and the terrain inside them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from marsdem.analysis.shapes import Shape, resample
from marsdem.analysis.terrain import Terrain

STATISTICS = {
    "elevation_mean_m": ("elevation", np.mean),
    "elevation_min_m": ("elevation", np.min),
    "elevation_max_m": ("elevation", np.max),
    "elevation_std_m": ("elevation", np.std),
    "slope_mean_deg": ("slope", np.mean),
    "slope_max_deg": ("slope", np.max),
    "roughness_mean_m": ("roughness", np.mean),
    "roughness_max_m": ("roughness", np.max),
    "confidence": ("confidence", np.mean),
}
FIELDS = ("area_km2", *STATISTICS, "valid_share")


def _ring_area_m2(terrain: Terrain, ring: np.ndarray) -> float:
    """The spherical excess of the triangles that fan out from the first vertex (Van Oosterom and Strackee 1983)."""
    dense = resample(ring, max(np.ptp(ring, axis=0).max() / 16, 1), keep_vertices=True)
    units = terrain.position_m(dense) / terrain.crs.radius_m
    a, b, c = units[0], units[:-1], units[1:]
    excess = 2 * np.arctan2(np.cross(b - a, c - a) @ a, 1 + b @ a + c @ a + (b * c).sum(1))
    return abs(excess.sum()) * terrain.crs.radius_m**2


def _ring_area_px(ring: np.ndarray) -> float:
    x, y = (ring - ring[0]).T
    return abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _cover(rings: Sequence[np.ndarray], width: int, height: int) -> np.ndarray:
    """Which cells have their centre inside the rings, by the even-odd rule."""
    (x0, y0), (x1, y1) = (np.concatenate([ring[ends] for ring in rings]).T for ends in (slice(-1), slice(1, None)))
    first, last = np.clip(np.ceil(np.sort([y0, y1], axis=0) - 0.5), 0, height).astype(int)
    counts = last - first
    edge = np.repeat(np.arange(counts.size), counts)
    rows = first[edge] + np.arange(edge.size) - (np.cumsum(counts) - counts)[edge]
    crossings = x0[edge] + (rows + 0.5 - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    flips = np.zeros((height, width + 1), bool)
    np.logical_xor.at(flips, (rows, np.clip(np.ceil(crossings - 0.5), 0, width).astype(int)), True)
    return np.logical_xor.accumulate(flips, axis=1)[:, :-1]


def measure_polygons(terrain: Terrain, shapes: Sequence[Shape]) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield each polygon's index and measurements."""
    corners = [np.concatenate(shape.parts) for shape in shapes]
    boxes = np.array([[*points.min(0), *points.max(0)] for points in corners])
    signs = [np.where(shape.holes, -1, 1) for shape in shapes]
    for index, shape in enumerate(shapes):
        yield index, {"area_km2": signs[index] @ [_ring_area_m2(terrain, ring) for ring in shape.parts] / 1e6}
    for indices, window in terrain.windows(boxes):
        for index in indices:
            box = (boxes[index].reshape(2, 2) - window.corner) / window.step
            (left, top), (right, bottom) = np.clip([np.floor(box[0]), np.ceil(box[1])], 0, window.size).astype(int)
            rings = [(ring - window.corner) / window.step - [left, top] for ring in shapes[index].parts]
            inside = _cover(rings, right - left, bottom - top)
            names = {name for name, _ in STATISTICS.values()}
            if inside.any():
                layers = {name: window[name][top:bottom, left:right][inside] for name in names}
            else:  # Smaller than a pixel, or off the raster.
                layers = {name: window.sample(name, *corners[index].T) for name in names}
            valid = {name: values[np.isfinite(values)] for name, values in layers.items()}
            share = valid["elevation"].size / layers["elevation"].size
            if not terrain.holds(*corners[index].T).all():
                area_px = signs[index] @ [_ring_area_px(ring) for ring in rings]
                share = min(share, valid["elevation"].size / max(area_px, 1)) if inside.any() else 0.0
            found = {field: take(valid[name]) for field, (name, take) in STATISTICS.items() if valid[name].size}  # type: ignore[operator]
            yield index, {**(found if share else {}), "valid_share": share}
