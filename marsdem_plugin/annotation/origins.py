"""What each feature was measured on and by which rules, and the words for a table that has more than one answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qgis.core import QgsFeature, QgsRasterLayer, QgsVectorLayer

from marsdem.analysis.measurements import RULES_VERSION
from marsdem.rasters import locations

from ..project.features import plain
from ..project.folders import folder_name
from ..project.layer_files import gdal_path
from ..project.terrains import terrain_of
from ..text import tr
from .tables import DEM_FIELD, RULES_FIELD, RUN_FIELD, SHARE_FIELD

#: Enough of a run's hash to tell a project's runs apart.
RUN_CHARACTERS = 8
#: A feature's attributes by name, with None for no value.
Values = Mapping[str, Any]


@dataclass(frozen=True)
class Origin:
    """Values may be compared only where their origins are equal."""

    dem: str
    run: str | None
    rules: float | None

    @classmethod
    def of_elevation(cls, elevation: QgsRasterLayer) -> Origin:
        """Of whatever is measured on a DEM now."""
        provenance = terrain_of(elevation).provenance
        run = provenance.run[:RUN_CHARACTERS] if provenance else ""
        return cls(dem_name(elevation), run or None, RULES_VERSION)

    @classmethod
    def of_feature(cls, values: Values) -> Origin:
        return cls(values.get(DEM_FIELD) or "", values.get(RUN_FIELD) or None, values.get(RULES_FIELD))

    def values(self) -> dict[str, Any]:
        return {DEM_FIELD: self.dem, RUN_FIELD: self.run, RULES_FIELD: self.rules}

    def describe(self) -> str:
        if self.rules != RULES_VERSION:
            return tr("{} by another release's rules").format(self.dem)
        return tr("{} (run {})").format(self.dem, self.run) if self.run else self.dem


def dem_name(elevation: QgsRasterLayer) -> str:
    """The file and its folder, which for a prediction names its run. It holds no user's name and no token."""
    name = gdal_path(elevation)
    if locations.is_remote(name):
        return locations.file_name_of(name)
    path = Path(name)
    return Path(folder_name(path), path.name).as_posix()


def values_of(feature: QgsFeature) -> Values:
    return {name: plain(value) for name, value in zip(feature.fields().names(), feature.attributes())}


def origin_warning(layer: QgsVectorLayer) -> str:
    """A sentence if a layer's values are not all of one origin, by today's rules; otherwise an empty string."""
    rows = map(values_of, layer.getFeatures())
    counts = Counter(Origin.of_feature(values) for values in rows if values.get(SHARE_FIELD))
    listing = "; ".join(tr("{:,} on {}").format(count, origin.describe()) for origin, count in counts.most_common())
    if len(counts) > 1:
        message = tr("{} mixes measurements: {}. Its measured_ columns tell them apart.")
        return message.format(layer.name(), listing)
    if any(origin.rules != RULES_VERSION for origin in counts):
        return tr("{} was measured by another release's rules: click Refresh.").format(layer.name())
    return ""
