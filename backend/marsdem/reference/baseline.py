"""The reference alone, as profiles and comparisons show it beside a prediction. Needs only numpy and GDAL."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from marsdem.geo.crs import MarsCrs
from marsdem.reference.patch import ReferencePatch


def reference_at(reference: str, ground: MarsCrs, x: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Heights of ``mola``, ``hrsc`` or a file at map coordinates; NaN where it has none."""
    lon, lat = ground.lonlat(x, y)
    patch = ReferencePatch(reference, lon, lat)
    cells = patch.cells(lon, lat)
    return np.where(patch.is_known(cells), patch.heights_m(cells), np.nan)
