"""Measurements as text: CSV, and the crater counts that Craterstats reads."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import publishing

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?$)")


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. None becomes an empty cell."""
    with publishing(path) as draft, draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def write_diam(path: Path, terrain: Terrain, craters: dict[str, np.ndarray], area_km2: float | None = None) -> int:
    """Write a crater count, and return how many craters it holds.

    Without ``area_km2`` the counting area is the terrain's, and craters that lie mostly outside it are left out.
    """
    counted = np.isfinite(craters.get("diameter_m", np.nan))
    if area_km2 is None:
        area_km2, counted = terrain.valid_area_km2(), counted & (craters["valid_share"] >= 0.5)
    if not counted.any():
        raise MarsDEMError("No crater lies in the counting area: check the craters' coordinates and CRS.")
    table = {"diameter": craters["diameter_m"][counted] / 1000, "fraction": np.ones(counted.sum())}
    if terrain.wkt:
        table.update(lon=craters["lon_deg"][counted], lat=craters["lat_deg"][counted])
    header = f"# Crater count from MarsDEM: km^2, km and degrees\narea = {area_km2:.8g}\ncrater = {{{', '.join(table)}"
    with publishing(path) as draft:
        np.savetxt(draft, np.transpose(list(table.values())), "%.6f", header=header, footer="}", comments="")
    return int(counted.sum())
