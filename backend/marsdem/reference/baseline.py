"""The reference alone, as profiles and comparisons show it beside a prediction. Needs only numpy and GDAL."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from marsdem.errors import MarsDEMError
from marsdem.reference.patch import ReferencePatch
from marsdem.scene.ground import Ground, apply_transform
from marsdem.scene.raster import Raster


def reference_at(reference: str, ground: Ground, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Heights of ``mola``, ``hrsc`` or a file at map coordinates; NaN where it has none."""
    lon, lat = ground.lonlat(x, y)
    patch = ReferencePatch(reference, lon, lat)
    cells = patch.cells(lon, lat)
    return np.where(patch.is_known(cells), patch.heights_m(cells), np.nan)


def reference_on_grid(
    raster_path: str | Path, reference: str, window: tuple[int, int, int, int], step: int = 1
) -> np.ndarray:
    """The reference at every ``step``-th pixel of a raster's window (column, row, width, height)."""
    raster = Raster(raster_path)
    if raster.ground is None:
        raise MarsDEMError(f"{raster.label} has no CRS, so no reference can be placed on it: assign its Mars CRS.")
    left, top, width, height = window
    columns, rows = np.arange(left, left + width, step) + 0.5, np.arange(top, top + height, step)[:, None] + 0.5
    return reference_at(reference, raster.ground, *apply_transform(raster.transform, columns, rows))
