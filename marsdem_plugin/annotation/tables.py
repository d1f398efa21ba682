"""The annotation tables and their fields.

To add a field or a table, add it here, or add a measurement to the backend's ``FIELDS``. Files made earlier gain it
when they are next used.
"""

from __future__ import annotations

from dataclasses import dataclass

from osgeo import ogr
from qgis.core import Qgis

from marsdem.analysis.measurements import FIELDS

from ..text import tr

#: The DEM, its run's hash if MarsDEM made it, and the backend's ``RULES_VERSION``. The last two are empty in what
#: release 0.1.0 measured.
DEM_FIELD = "measured_on"
RUN_FIELD = "measured_run"
RULES_FIELD = "measured_rules"
SHARE_FIELD = "valid_share"

CRATER_SIZE = "'D ' || round(diameter_m) || ' m'"
CRATER_DEPTH = "coalesce(', d ' || round(depth_m) || ' m', '')"
CRATER_CAPTION = (
    f"concat({CRATER_SIZE}, if(attribute('is_bowl') = 0, ', no bowl', {CRATER_DEPTH}), "
    f"if(attribute('{RULES_FIELD}') IS NULL AND depth_m IS NOT NULL, ' (old rule)', ''))"
)


@dataclass(frozen=True)
class Field:
    """A measured field fills itself in. The others are the user's, and have an ``alias`` to show in the form."""

    name: str
    is_number: bool = False
    is_measured: bool = False
    alias: str = ""


@dataclass(frozen=True)
class Table:
    """One table of the annotation GeoPackage.

    Attributes:
        name: In the file.
        title: In the project.
        geometry: OGR's type.
        measured_as: A key of the backend's ``FIELDS``.
        height_field: A measurement that is empty wherever the DEM could not give heights.
        landforms: What the form offers.
        symbol: The properties of a simple QGIS symbol.
        placement: Where labels go.
        caption: The expression for what the map shows under a feature's label.
        earlier_captions: Those of earlier releases, which are replaced where the user left them as they were.
    """

    name: str
    title: str
    geometry: int
    measured_as: str
    height_field: str
    landforms: tuple[str, ...]
    symbol: dict[str, str]
    placement: Qgis.LabelPlacement
    caption: str
    earlier_captions: tuple[str, ...] = ()

    def fields(self) -> list[Field]:
        return [
            Field("label", alias=tr("Label")),
            Field("landform", alias=tr("Landform")),
            Field("notes", alias=tr("Notes")),
            *(Field(name, is_number=True, is_measured=True) for name in FIELDS[self.measured_as]),
            Field(DEM_FIELD, is_measured=True),
            Field(RUN_FIELD, is_measured=True),
            Field(RULES_FIELD, is_number=True, is_measured=True),
        ]


def tables() -> dict[str, Table]:
    """Every table, by the kind that its layer stores, from the top of the Layers panel down."""
    return {
        "point": Table(
            name="points",
            title=tr("Points"),
            geometry=ogr.wkbPoint,
            measured_as="point",
            height_field="elevation_m",
            landforms=("peak", "pit", "boulder", "outcrop", "vent", "site of interest", "other"),
            symbol={"color": "#ffffff", "outline_color": "#000000", "size": "2.4"},
            placement=Qgis.LabelPlacement.AroundPoint,
            caption="round(elevation_m) || ' m'",
        ),
        "line": Table(
            name="lines",
            title=tr("Lines"),
            geometry=ogr.wkbLineString,
            measured_as="line",
            height_field="relief_m",
            landforms=("scarp", "channel", "ridge", "fault", "dune crest", "contact", "profile", "other"),
            symbol={"color": "#ff5fd2", "width": "0.6"},
            placement=Qgis.LabelPlacement.Line,
            caption="round(length_m) || ' m long'",
        ),
        "crater": Table(
            name="craters",
            title=tr("Craters"),
            geometry=ogr.wkbPolygon,
            measured_as="crater",
            height_field="depth_m",
            landforms=("fresh", "degraded", "buried", "secondary", "pedestal", "other"),
            symbol={"color": "0,0,0,0", "outline_color": "#ffe600", "outline_width": "0.5"},
            placement=Qgis.LabelPlacement.OutsidePolygons,
            caption=CRATER_CAPTION,
            earlier_captions=(f"{CRATER_SIZE} || {CRATER_DEPTH}",),
        ),
        "polygon": Table(
            name="units",
            title=tr("Units"),
            geometry=ogr.wkbMultiPolygon,
            measured_as="polygon",
            height_field="elevation_mean_m",
            landforms=(
                "plains",
                "ejecta",
                "dune field",
                "lava flow",
                "fan or delta",
                "layered deposit",
                "mesa",
                "other",
            ),
            symbol={"color": "0,229,255,40", "outline_color": "#00e5ff", "outline_width": "0.5"},
            placement=Qgis.LabelPlacement.AroundPoint,
            caption="round(area_km2, 2) || ' km²'",
        ),
    }
