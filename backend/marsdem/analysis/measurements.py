"""Terrain measurements of points, lines, polygons and craters, in true ground units."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from marsdem.analysis.geometry import Shape
from marsdem.analysis.morphometry import Found, craters, lines, points, polygons
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError

#: Annotations store this with their values. Raise it whenever the definition of a field changes.
RULES_VERSION = 2
FIELDS: dict[str, tuple[str, ...]] = {
    "point": points.FIELDS,
    "line": lines.FIELDS,
    "polygon": polygons.FIELDS,
    "crater": craters.FIELDS,
}
MEASURERS: dict[str, Callable[[Terrain, Sequence[Shape]], Iterator[Found]]] = {
    "point": points.measure_points,
    "line": lines.measure_lines,
    "polygon": polygons.measure_polygons,
    "crater": craters.measure_craters,
}
#: By the first of these that a field's name ends in.
DECIMALS = {"lon_deg": 6, "lat_deg": 6, "_deg": 2, "_m": 2, "_m3": 0, "_km2": 6, "": 4}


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
    if diameters_m is not None:
        shapes = [shape._replace(diameter_m=float(size)) if shape else None for shape, size in zip(shapes, diameters_m)]
    by_kind = _by_kind(shapes, as_craters)
    columns = {name: np.full(len(shapes), np.nan) for kind in FIELDS if kind in by_kind for name in FIELDS[kind]}
    columns["valid_share"] = np.zeros(len(shapes))
    done = 0
    with np.errstate(invalid="ignore", divide="ignore"):  # Features with no data or no size are meant to give NaN.
        for kind, members in by_kind.items():
            positions = np.array(list(members))
            for found in MEASURERS[kind](terrain, list(members.values())):
                chosen = positions[np.asarray(found.indices)]
                for name, values in found.values.items():
                    columns[name][chosen] = values
                if "valid_share" in found.values:  # Every kind yields it last.
                    done += chosen.size
                if on_progress:
                    on_progress(done / len(shapes))
    return columns


def as_rows(columns: Mapping[str, np.ndarray]) -> list[list[float | None]]:
    """One list a feature, rounded to suit each unit, with None for no value."""
    rounded = [values.round(_decimals(name)) + 0.0 for name, values in columns.items()]  # Adding 0 turns -0 into 0.
    return [[None if math.isnan(value) else value for value in row] for row in np.transpose(rounded).tolist()]


def _by_kind(shapes: Sequence[Shape | None], as_craters: bool) -> dict[str, dict[int, Shape]]:
    """For each kind present, its shapes by their index."""
    by_kind: dict[str, dict[int, Shape]] = {}
    for index, shape in enumerate(shapes):
        if shape is None:
            continue
        if as_craters and shape.kind == "line":
            raise MarsDEMError("Craters cannot be lines: give polygons, or points with a diameter.")
        by_kind.setdefault("crater" if as_craters else shape.kind, {})[index] = shape
    return by_kind


def _decimals(field: str) -> int:
    return next(count for ending, count in DECIMALS.items() if field.endswith(ending))
