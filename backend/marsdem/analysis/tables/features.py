"""A layer in memory, whether a file or QGIS gave it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from osgeo import gdal, ogr

from marsdem.analysis.craters.count import Count


@dataclass(frozen=True)
class Origin:
    """An open vector file, from which a copy takes its types and keys. ``dataset`` keeps the rest alive."""

    dataset: gdal.Dataset
    layer: ogr.Layer
    features: Sequence[ogr.Feature]

    @property
    def files(self) -> list[str]:
        """Those that GDAL reads, which for a VRT include its sources."""
        return self.dataset.GetFileList() or []


@dataclass(frozen=True)
class Features:
    """Geometries with their attributes.

    Attributes:
        name: The layer's.
        fields: The names of its attributes.
        rows: Their values, one list a feature, with None for no value.
        geometries: As WKB, or None.
        wkt: Their CRS; empty where the layer states none.
        is_x_and_y: Whether they come from a table's columns of map coordinates.
        origin: Where they come from a vector file.
        count: Where they come from a crater count, which has its own area.
    """

    name: str
    fields: Sequence[str]
    rows: Sequence[Sequence[object]]
    geometries: Sequence[bytes | None]
    wkt: str = ""
    is_x_and_y: bool = False
    origin: Origin | None = None
    count: Count | None = None

    def column(self, field: str) -> list[object]:
        """One attribute of every feature."""
        index = self.fields.index(field)
        return [row[index] for row in self.rows]


def free_names(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Names for new fields that leave the others alone: ``depth_m`` becomes ``depth_m_2`` if it is taken."""
    used = {name.lower() for name in taken}
    names = []
    for name in wanted:
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        names.append(next(choice for choice in itertools.chain([name], numbered) if choice.lower() not in used))
        used.add(names[-1].lower())
    return names
