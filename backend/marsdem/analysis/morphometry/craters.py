"""Crater morphometry, many craters at a time.

A circle on the ground is an ellipse on the grid, so a crater is a centre and a matrix that maps the unit disc onto
it. All craters then share one pattern of samples.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from marsdem.analysis.shapes import Shape
from marsdem.analysis.terrain import Terrain
from marsdem.analysis.window import Window

FIELDS = (
    "diameter_m",
    "depth_m",
    "depth_diameter",
    "rim_height_m",
    "volume_m3",
    "lon_deg",
    "lat_deg",
    "confidence",
    "valid_share",
)
# Breton et al. (2019), MethodsX 6, 2293-2304.
RIM_PERCENTILE = 60
FLOOR_PERCENTILE = 3
SURROUNDINGS_RADII = 2
LEAST_SHARE_FOR_DEPTH = 0.5
LEAST_SHARE_FOR_VOLUME = 0.9
SAMPLE_COUNTS = (128, 65_536)
BATCH_SAMPLES = 65_536


def _fit_ellipses(shapes: Sequence[Shape]) -> tuple[np.ndarray, np.ndarray]:
    """Centres and axes of the ellipses with the outlines' area and second moments."""
    rings = [max(shape.parts, key=len) if len(shape.parts) > 1 else shape.parts[0] for shape in shapes]
    lengths = np.array([len(ring) for ring in rings])
    starts = np.cumsum(lengths) - lengths
    points = np.concatenate(rings)
    origins = points[starts]
    # Each ring starts and ends at its own origin, so the edges that join rings add nothing.
    x, y = (points - np.repeat(origins, lengths, axis=0)).T
    u, v = np.append(x[1:], 0), np.append(y[1:], 0)
    cross = x * v - u * y
    terms = 1, x + u, y + v, x * x + x * u + u * u, 2 * x * y + x * v + u * y + 2 * u * v, y * y + y * v + v * v
    doubled_area, *sums = (np.add.reduceat(cross * term, starts) for term in terms)
    cx, cy, xx, xy, yy = (total / (doubled_area * divisor) for total, divisor in zip(sums, (3, 3, 6, 12, 6)))
    xx, xy, yy = xx - cx * cx, xy - cx * cy, yy - cy * cy
    root = np.sqrt(xx * yy - xy * xy)
    axes = np.stack([xx + root, xy, xy, yy + root], 1).reshape(-1, 2, 2)  # The moments' square root, up to scale.
    axes *= np.sqrt(np.abs(doubled_area) / (2 * np.pi * np.linalg.det(axes)))[:, None, None]
    return origins + np.stack([cx, cy], 1), axes


def _ellipses(terrain: Terrain, shapes: Sequence[Shape], diameters_m: np.ndarray) -> tuple[np.ndarray, ...]:
    """Centres, axes and diameters: a polygon gives its own size, and a point takes it from ``diameters_m``."""
    centres, axes = np.array([shape.parts[0][0] for shape in shapes]), np.empty((len(shapes), 2, 2))
    outlined = np.array([shape.kind == "polygon" for shape in shapes])
    if outlined.any():
        centres[outlined], axes[outlined] = _fit_ellipses([shape for shape in shapes if shape.kind == "polygon"])
    scale = terrain.metres_per_pixel(centres)
    axes[~outlined] = np.linalg.inv(scale[~outlined]) * diameters_m[~outlined, None, None] / 2
    return centres, axes, np.where(outlined, 2 * np.sqrt(np.abs(np.linalg.det(scale @ axes))), diameters_m)


@cache
def _pattern(count: int) -> tuple[np.ndarray, int]:
    """Points (x, y, 1): ``count`` spread evenly over the unit disc, then the rim, then as many around it."""
    half = np.arange(count // 2)
    spiral = np.sqrt((half + 0.5) / half.size) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * half)
    on_rim = 4 * round(np.sqrt(count))
    rim = np.exp(2j * np.pi * np.arange(on_rim) / on_rim)
    # Mirrored through the centre, so that a regional slope cancels.
    points = np.concatenate([spiral, -spiral, rim, SURROUNDINGS_RADII * rim])
    return np.stack([points.real, points.imag, np.ones(points.size)]).astype(np.float32), on_rim


def _percentile(ordered: np.ndarray, percent: float) -> np.ndarray:
    """Of each sorted row, whose NaNs come last."""
    position = np.maximum(np.isfinite(ordered).sum(1) - 1, 0) * percent / 100
    low, high = (ordered[np.arange(len(ordered)), bound(position).astype(int)] for bound in (np.floor, np.ceil))
    return low + (high - low) * (position % 1)


def _mean(rows: np.ndarray) -> np.ndarray:
    valid = np.isfinite(rows)
    return rows.sum(1, dtype=float, where=valid) / valid.sum(1)


def _measure_batch(window: Window, centres: np.ndarray, axes: np.ndarray, count: int) -> dict[str, np.ndarray]:
    pattern, on_rim = _pattern(count)
    to_cells = np.dstack([axes, centres - window.corner]) / window.step[:, None]
    x, y = (to_cells[:, axis].astype(np.float32) @ pattern for axis in range(2))
    heights = window.sample_cells("elevation", x, y)
    inside, rim, around = (np.sort(part) for part in np.split(heights, [count, count + on_rim], axis=1))
    share = np.isfinite(inside).mean(1)
    least = np.minimum(share, np.isfinite(rim).mean(1))
    depth_m = _percentile(rim, RIM_PERCENTILE) - _percentile(inside, FLOOR_PERCENTILE)
    rim_height_m = _percentile(rim, 50) - _percentile(around, 50)
    return {
        "depth_m": np.where(least >= LEAST_SHARE_FOR_DEPTH, depth_m, np.nan),
        "rim_height_m": np.where(least >= LEAST_SHARE_FOR_DEPTH, rim_height_m, np.nan),
        "mean_depth_m": np.where(least >= LEAST_SHARE_FOR_VOLUME, _mean(rim) - _mean(inside), np.nan),
        "confidence": _mean(window.sample_cells("confidence", x[:, :count:7], y[:, :count:7])),
        "valid_share": share,
    }


def measure_craters(
    terrain: Terrain, shapes: Sequence[Shape], diameters_m: np.ndarray
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """Yield indices of craters with their measurements. Outlines with no area give NaN."""
    centres, axes, diameters_m = _ellipses(terrain, shapes, diameters_m)
    sizes = {"diameter_m": diameters_m}
    if terrain.wkt:
        lon, sizes["lat_deg"] = terrain.crs.lonlat(*terrain.to_map(centres).T)
        sizes["lon_deg"] = lon % 360
    yield np.arange(len(shapes)), sizes
    reach = SURROUNDINGS_RADII * np.linalg.norm(axes, axis=2)
    for indices, window in terrain.windows(np.hstack([centres - reach, centres + reach])):
        cells = np.pi * np.abs(np.linalg.det(axes[indices])) / window.step.prod()
        counts = 2 ** np.round(np.log2(np.clip(cells, *SAMPLE_COUNTS))).astype(int)
        for count in np.unique(counts).tolist():
            alike = indices[counts == count]
            for batch in np.array_split(alike, -(-alike.size * count // BATCH_SAMPLES)):
                found = _measure_batch(window, centres[batch], axes[batch], count)
                found["depth_diameter"] = found["depth_m"] / diameters_m[batch]
                found["volume_m3"] = found.pop("mean_depth_m") * np.pi * diameters_m[batch] ** 2 / 4
                yield batch, found
