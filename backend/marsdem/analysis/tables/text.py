"""Measurements as text: CSV, and the crater counts that Craterstats reads."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marsdem.analysis.craters.count import Count
from marsdem.analysis.craters.count_files import write_count
from marsdem.analysis.terrain import Terrain
from marsdem.files import publishing

#: The start of a formula, unless it is only a number's sign.
FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?$)")
#: Where the DEM is the count area, a crater counts if this much of it has heights.
LEAST_SHARE_COUNTED = 0.5


def as_spreadsheet_text(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. All else stays as it is."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. None becomes an empty cell."""
    with publishing(path) as draft, draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(as_spreadsheet_text, header))
        writer.writerows(map(as_spreadsheet_text, row) for row in rows)


def write_diam(path: Path, terrain: Terrain, craters: Mapping[str, np.ndarray], area_km2: float | None = None) -> int:
    """Write measured craters as a ``.diam`` or ``.scc`` count, and return how many it holds.

    Without ``area_km2`` the count area is the terrain's, and craters that lie mostly outside it are left out.
    """
    shares = craters["valid_share"]
    diameters_m, lon_deg, lat_deg = (
        craters.get(name, np.full_like(shares, np.nan)) for name in ("diameter_m", "lon_deg", "lat_deg")
    )
    is_counted = np.isfinite(diameters_m)
    if area_km2 is None:
        area_km2 = terrain.valid_area_km2()
        is_counted &= shares >= LEAST_SHARE_COUNTED
    diameters_km = diameters_m[is_counted] / 1000
    write_count(path, Count.of(diameters_km, area_km2, lon_deg=lon_deg[is_counted], lat_deg=lat_deg[is_counted]))
    return diameters_km.size
