"""Measured craters as a count."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from marsdem.analysis.craters.count import Count
from marsdem.analysis.craters.counting import count_craters
from marsdem.analysis.craters.ground import Ground
from marsdem.analysis.craters.marks import CLASS_FIELD, SCORE_FIELD, STATUS_FIELD, THEIR_CLASS_FIELD, Marks
from marsdem.analysis.shapes import DEGREES_WKT
from marsdem.analysis.tables.features import Features
from marsdem.analysis.tables.numbers import parse_number
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError

#: Where the DEM is the count area, a crater counts if this much of it has heights.
LEAST_SHARE_COUNTED = 0.5


def count_of(terrain: Terrain, craters: Mapping[str, np.ndarray], area_km2: float | None, features: Features) -> Count:
    """Count measured craters.

    Args:
        terrain: What they were measured on.
        craters: As ``measure`` gives them.
        area_km2: The area that holds them all. By default it is the terrain's, and those mostly off it are left out.
        features: Their layer, whose fields may mark some as rejected or secondary. A count that was read from a file
            keeps its own area and fractions.
    """
    if features.count:
        return replace(features.count, area_km2=area_km2) if area_km2 else features.count
    is_held = np.full(craters["valid_share"].shape, True)
    if area_km2 is None:
        area_km2 = terrain.valid_area_km2()
        is_held = craters["valid_share"] >= LEAST_SHARE_COUNTED

    def numbers(field: str) -> np.ndarray:
        return craters.get(field, np.full(is_held.shape, np.nan))[is_held]

    def texts(*fields: str) -> np.ndarray:
        return _texts(features, fields)[is_held]

    statuses = texts(STATUS_FIELD)
    has_depth = (numbers("is_bowl") == 1) & (numbers("is_resolved") != 0)
    marks = Marks(
        ground=Ground(DEGREES_WKT if terrain.wkt else ""),
        # With no CRS they have no place, and still count.
        centres=np.nan_to_num(np.column_stack([numbers("lon_deg"), numbers("lat_deg")])),
        diameters_m=numbers("diameter_m"),
        depths_m=np.where(has_depth, numbers("depth_m"), np.nan),
        # A score beside no status is not the detector's.
        scores=_parse_scores(np.where(statuses == "", "", texts(SCORE_FIELD))),
        statuses=statuses,
        classes=texts(CLASS_FIELD, THEIR_CLASS_FIELD),
    )
    count = count_craters(marks, area_km2)
    if is_held.all():
        return count
    return replace(count, left_out={"mostly off the DEM": int((~is_held).sum()), **count.left_out})


def _texts(features: Features, names: Sequence[str]) -> np.ndarray:
    return np.array(["" if value is None else str(value) for value in features.first_column(*names)], str)


def _parse_scores(texts: np.ndarray) -> np.ndarray:
    try:
        return np.array([parse_number(text, has_decimal_comma=True) for text in texts], float)
    except ValueError as error:
        raise MarsDEMError(f"The field {SCORE_FIELD} holds {error}: make it a number, or rename it.") from error
