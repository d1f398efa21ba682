"""Measurements as text: CSV, and the crater counts that Craterstats reads."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from marsdem.analysis.craters.count_files import write_count
from marsdem.analysis.tables.counts import count_of
from marsdem.analysis.terrain import Terrain
from marsdem.files import publishing

#: The start of a formula, unless it is only a number's sign.
FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?$)")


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
    """Write the count of ``count_of`` as a ``.diam`` or ``.scc`` file, and return how many craters it holds."""
    count = count_of(terrain, craters, area_km2)
    write_count(path, count)
    return count.diameters_km.size
