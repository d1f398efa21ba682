"""A count from whatever file holds it: a Craterstats file, or a layer of craters with its count area."""

from __future__ import annotations

import math
import os
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from osgeo import ogr

from marsdem.analysis.craters.areas import CountArea
from marsdem.analysis.craters.count import Count
from marsdem.analysis.craters.count_files import is_count_file, read_count
from marsdem.analysis.craters.counting import DEFAULT_EXCLUDED_CLASSES, count_craters
from marsdem.analysis.craters.layer_files import VectorLayer, read_layer
from marsdem.analysis.craters.marks import AREAS_LAYER_NAME, DEFAULT_MIN_SCORE, LAYER_NAME
from marsdem.errors import MarsDEMError

#: So much of a count area may lie off the searched ground: it moves a young age by as much, and an old one by less.
UNSEARCHED_TOLERANCE = 0.01


@dataclass(frozen=True)
class Selection:
    """Which craters of a file to count, and over what ground.

    Attributes:
        layer: The layer of craters, in a file of several.
        area: A file of polygons, which together are the count area.
        area_layer: Their layer, in that file or else in the craters' own.
        area_km2: In place of polygons, the size of the ground that all the craters lie on.
        min_score: Unreviewed craters with a lower score are left out.
        excluded_classes: So are craters of these classes.
    """

    layer: str | None = None
    area: str | os.PathLike[str] | None = None
    area_layer: str | None = None
    area_km2: float | None = None
    min_score: float = DEFAULT_MIN_SCORE
    excluded_classes: Collection[str] = DEFAULT_EXCLUDED_CLASSES

    def __post_init__(self) -> None:
        if self.area_km2 is not None and not 0 < self.area_km2 < math.inf:
            raise MarsDEMError(f"--area-km2 is {self.area_km2:g}: give a size above 0.")
        if self.area_km2 and self.has_polygons:
            raise MarsDEMError("The count area is given twice: use --area-km2 or polygons, not both.")
        if not 0 <= self.min_score <= 1:
            raise MarsDEMError(f"--min-score is {self.min_score:g}: give a value from 0 to 1.")

    @property
    def has_polygons(self) -> bool:
        return bool(self.area or self.area_layer)


def load_count(path: str | os.PathLike[str], selection: Selection | None = None) -> Count:
    """The count in a ``.diam`` or ``.scc`` file, a GeoPackage or a shapefile. Its area is never guessed."""
    selection = selection or Selection()
    if is_count_file(path):
        if selection.has_polygons:
            raise MarsDEMError("A .diam or .scc file is already cut to its own area: leave out --area.")
        count = read_count(path)
        return replace(count, area_km2=selection.area_km2 or count.area_km2)
    craters = read_layer(path, selection.layer, LAYER_NAME)
    area, notes = _area(path, craters, selection)
    min_score = max(selection.min_score, craters.search.min_score if craters.search else 0)
    count = count_craters(craters.marks(), area, min_score, selection.excluded_classes)
    if not np.any(count.fractions) and not count.left_out and craters.geometries:
        notes.append("None of the layer's craters lies in the count area: check the CRS of both.")
    return replace(count, notes=tuple(notes))


def _area(
    path: str | os.PathLike[str], craters: VectorLayer, selection: Selection
) -> tuple[CountArea | float, list[str]]:
    search = craters.search
    if selection.area_km2:
        return selection.area_km2, []
    if not selection.has_polygons:
        if search is None:
            raise MarsDEMError(
                f"{craters.file_name} does not say what ground was counted: give its outline with --area or "
                "--area-layer, or its size with --area-km2."
            )
        return search.area_km2, ["The area is all the ground that the detector searched, whatever units it spans."]
    layer = read_layer(selection.area or path, selection.area_layer, AREAS_LAYER_NAME)
    if layer.search:
        raise MarsDEMError(f"The layer {layer.name} of {layer.file_name} holds craters: give one of count areas.")
    ground = layer.ground(search.metres_per_unit if search else None)
    area = CountArea(ground, [wkb for wkb in layer.geometries if wkb], name=layer.name)
    if search:
        outline = bytes(ogr.CreateGeometryFromWkt(search.outline_wkt).ExportToWkb())
        unsearched = area.share_outside(craters.ground(), [outline])
        if unsearched > UNSEARCHED_TOLERANCE:
            raise MarsDEMError(
                f"{100 * unsearched:.0f} % of the count area lies off the ground that was searched for craters, "
                "which would make it too young: shrink it, or search all of it."
            )
    return area, []
