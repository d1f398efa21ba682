"""Terrain measurements of points, lines, polygons and craters, in true ground units."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from marsdem.analysis.morphometry import craters, polygons
from marsdem.analysis.morphometry.profile import gradients_deg, trace
from marsdem.analysis.shapes import Shape
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError

FIELDS = {
    "point": ("elevation_m", "slope_deg", "roughness_m", "confidence", "valid_share"),
    "line": ("length_m", "relief_m", "mean_gradient_deg", "max_gradient_deg", "confidence", "valid_share"),
    "polygon": polygons.FIELDS,
    "crater": craters.FIELDS,
}
GRADIENT_BASELINE_PX = 2
DECIMALS = {"lon_deg": 6, "lat_deg": 6, "_deg": 2, "_m": 2, "_m3": 0, "_km2": 6}


def _measure_points(terrain: Terrain, shapes: Sequence[Shape]) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """A multipoint gets the mean of its points."""
    pixels = np.concatenate([part for shape in shapes for part in shape.parts])
    owners = np.repeat(np.arange(len(shapes)), [len(shape.parts) for shape in shapes])
    layers = terrain.sample(["elevation", "slope", "roughness", "confidence"], pixels)
    means = [
        np.bincount(owners, np.nan_to_num(values)) / np.bincount(owners, np.isfinite(values))
        for values in (*layers, np.isfinite(layers[0]).astype(float))
    ]
    yield np.arange(len(shapes)), dict(zip(FIELDS["point"], means))


def _measure_lines(terrain: Terrain, shapes: Sequence[Shape]) -> Iterator[tuple[int, dict[str, float]]]:
    pixel_m = np.linalg.norm(terrain.metres_per_pixel(np.divide(terrain.size, 2)), axis=0).max()
    for index, shape in enumerate(shapes):
        profiles = [trace(terrain, line) for line in shape.parts]
        heights = np.concatenate([profile.elevation_m for profile in profiles])
        gradients = np.concatenate([gradients_deg(profile, GRADIENT_BASELINE_PX * pixel_m) for profile in profiles])
        # Each sample stands for the stretch around it, so crowded vertices count no more than open ground.
        weights = np.concatenate([np.gradient(np.pad(profile.distance_m, 1, "edge"))[1:-1] for profile in profiles])
        confidence = np.concatenate([profile.confidence for profile in profiles])
        rated, valid, gradients = np.isfinite(confidence), np.isfinite(heights), gradients[np.isfinite(gradients)]
        found = {
            "length_m": sum(profile.distance_m[-1] for profile in profiles),
            "confidence": weights[rated] @ confidence[rated] / weights[rated].sum(),
            "valid_share": weights[valid].sum() / weights.sum() if weights.any() else valid.mean(),
        }
        if valid.any():
            found["relief_m"] = np.ptp(heights[valid])
        if gradients.size:
            found.update(mean_gradient_deg=gradients.mean(), max_gradient_deg=gradients.max())
        yield index, found


def measure(
    terrain: Terrain,
    shapes: Sequence[Shape | None],
    as_craters: bool = False,
    diameters_m: Sequence[float] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> dict[str, np.ndarray]:
    """Measure features.

    Args:
        terrain: What they are measured on.
        shapes: From :func:`marsdem.analysis.shapes.to_shapes`.
        as_craters: Take polygons as crater rims, and points as crater centres.
        diameters_m: One for each shape, where craters are points.
        on_progress: Called now and then with the fraction done. Raise from it to cancel.

    Returns:
        A column for each of the ``FIELDS`` of the kinds present, with NaN where there is no value.
    """
    members: dict[str, list[int]] = {}
    for index, shape in enumerate(shapes):
        if shape is not None:
            if as_craters and shape.kind == "line":
                raise MarsDEMError("Craters cannot be lines: give polygons, or points with a diameter.")
            members.setdefault("crater" if as_craters else shape.kind, []).append(index)
    columns = {name: np.full(len(shapes), np.nan) for kind in FIELDS if kind in members for name in FIELDS[kind]}
    columns.setdefault("valid_share", np.empty(len(shapes)))[:] = 0
    diameters = np.full(len(shapes), np.nan) if diameters_m is None else np.asarray(diameters_m, float)
    measurers: dict[str, Callable[[Terrain, Sequence[Shape]], Iterator[tuple[Any, Any]]]] = {
        "point": _measure_points,
        "line": _measure_lines,
        "polygon": polygons.measure_polygons,
        "crater": partial(craters.measure_craters, diameters_m=diameters[members.get("crater", [])]),
    }
    done = 0
    for kind, listed in members.items():
        indices, chosen = np.array(listed), [shape for index in listed if (shape := shapes[index])]
        with np.errstate(invalid="ignore", divide="ignore"):  # Features with no data or no size are meant to give NaN.
            for which, found in measurers[kind](terrain, chosen):
                for name, values in found.items():
                    columns[name][indices[which]] = values
                done += np.size(which) * ("valid_share" in found)
                if on_progress:
                    on_progress(done / len(shapes))
    return columns


def as_rows(columns: dict[str, np.ndarray]) -> list[list[float | None]]:
    """One list a feature, rounded to suit each unit, with None for no value."""
    rounded = [
        values.round(next((count for ending, count in DECIMALS.items() if name.endswith(ending)), 4))
        for name, values in columns.items()
    ]
    return [[None if value != value else value for value in row] for row in np.transpose(rounded).tolist()]


def free_names(wanted: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Names for new fields that leave the user's own alone: ``depth_m`` becomes ``depth_m_2`` if it is taken."""
    used = {name.lower() for name in taken}
    numbered = (itertools.chain([name], map(f"{name}_{{}}".format, itertools.count(2))) for name in wanted)
    return [next(name for name in names if name not in used) for names in numbered]


def coverage_note(columns: dict[str, np.ndarray]) -> str:
    """A warning if some features have no terrain under them, otherwise an empty string."""
    shares = columns["valid_share"]
    missed = int((shares == 0).sum())
    if not missed:
        return ""
    return f"{missed:,} of {shares.size:,} features have no heights under them: check their coordinates and CRS."
