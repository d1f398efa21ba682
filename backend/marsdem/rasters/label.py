"""Planetary labels: ISIS, PDS3, PDS4 and VICAR. A new format needs one entry in ``READERS``."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from osgeo import gdal

PLANETARY_DRIVERS = ("ISIS2", "ISIS3", "PDS", "PDS4", "VICAR")
PDS_BOUNDS = ("WESTERNMOST_LONGITUDE", "MINIMUM_LATITUDE", "EASTERNMOST_LONGITUDE", "MAXIMUM_LATITUDE")
PVL_MAPPING_GROUP = re.compile(r"Group\s*=\s*Mapping\b.*?End_?Group", re.IGNORECASE | re.DOTALL)
#: A cube of one pixel, which is the label's own first byte.
ONE_PIXEL_CUBE = """Object = IsisCube
  Object = Core
    StartByte = 1
    Format = BandSequential
    Group = Dimensions
      Samples = 1
      Lines = 1
      Bands = 1
    End_Group
    Group = Pixels
      Type = UnsignedByte
      ByteOrder = Lsb
    End_Group
  End_Object
  {mapping}
End_Object
End
"""


@dataclass(frozen=True)
class LabelProjection:
    """What a label says of its map projection, as far as GDAL's CRS may lose it.

    Attributes:
        is_isis: Whether ISIS's own formulas made the map.
        is_west_positive: Whether the label's longitudes count west.
        is_planetographic: Whether its latitudes are normal to the ellipsoid.
        centre_longitude_deg: As written, in the label's own direction.
        radii: Equatorial and polar, in one unit: metres for ISIS.
        proj_string: The whole definition, for ISIS's ``IProj`` projection.
        bounds_deg: West, south, east and north as written, for PDS3.
    """

    is_isis: bool = False
    is_west_positive: bool = False
    is_planetographic: bool = False
    centre_longitude_deg: float | None = None
    radii: tuple[float, ...] | None = None
    proj_string: str = ""
    bounds_deg: tuple[float, ...] | None = None


def label_text(dataset: gdal.Dataset) -> str:
    """The label and the plain metadata as one text."""
    parts = [f"{key}={value}" for key, value in dataset.GetMetadata().items()]
    for domain in READERS:
        parts += dataset.GetMetadata_List(domain) or ()
    return "\n".join(parts)


def read_mapping(dataset: gdal.Dataset) -> LabelProjection | None:
    """The map projection in a raster's label, if it has one."""
    for domain, read in READERS.items():
        label = "".join(dataset.GetMetadata_List(domain) or ())
        if label and (projection := read(label)):
            return projection
    return None


@contextmanager
def mapping_as_cube(isis_label: str) -> Iterator[gdal.Dataset]:
    """A label's Mapping group as GDAL reads it, for a label whose own pixels are elsewhere."""
    group = PVL_MAPPING_GROUP.search(isis_label)
    name = f"/vsimem/{uuid.uuid4().hex}.cub"
    gdal.FileFromMemBuffer(name, ONE_PIXEL_CUBE.format(mapping=group[0] if group else ""))
    try:
        yield gdal.Open(name)
    finally:
        gdal.Unlink(name)


def _isis_mapping(label_json: str) -> LabelProjection | None:
    group = _find_group(label_json, "Mapping")
    if not group:
        return None
    centre = _numbers(group, "CenterLongitude")
    # GDAL shows the breaks of a long value as a backslash and a letter.
    proj_string = re.sub(r"\\[nr]|\s", " ", str(group.get("ProjStr", ""))).strip(' "')
    return LabelProjection(
        is_isis=True,
        is_west_positive="west" in str(group.get("LongitudeDirection")).lower(),
        is_planetographic="graphic" in str(group.get("LatitudeType")).lower(),
        centre_longitude_deg=centre[0] if centre else None,
        radii=_numbers(group, "EquatorialRadius", "PolarRadius"),
        proj_string=proj_string,
    )


def _pds3_mapping(label_json: str) -> LabelProjection | None:
    """VICAR's keywords are the same."""
    group = _find_group(label_json, "IMAGE_MAP_PROJECTION") or _find_group(label_json, "MAP")
    if not group:
        return None
    centre = _numbers(group, "CENTER_LONGITUDE")
    return LabelProjection(
        is_west_positive="west" in str(group.get("POSITIVE_LONGITUDE_DIRECTION")).lower(),
        is_planetographic="graphic" in str(group.get("COORDINATE_SYSTEM_NAME")).lower(),
        centre_longitude_deg=centre[0] if centre else None,
        radii=_numbers(group, "A_AXIS_RADIUS", "C_AXIS_RADIUS"),
        bounds_deg=_numbers(group, *PDS_BOUNDS),
    )


def _pds4_mapping(xml: str) -> LabelProjection:
    elements = dict(re.findall(r"<(?:\w+:)?(\w+)[^>]*>([^<]+)</", xml))
    centre = _numbers(elements, "longitude_of_central_meridian")
    return LabelProjection(
        is_west_positive="west" in elements.get("longitude_direction", "").lower(),
        is_planetographic="graphic" in elements.get("latitude_type", "").lower(),
        centre_longitude_deg=centre[0] if centre else None,
        radii=_numbers(elements, "a_axis_radius", "c_axis_radius"),
    )


#: Each format's reader, by the metadata domain where GDAL shows its label. A GeoTIFF made from a cube keeps the first.
READERS: dict[str, Callable[[str], LabelProjection | None]] = {
    "json:ISIS3": _isis_mapping,
    "json:PDS": _pds3_mapping,
    "json:VICAR": _pds3_mapping,
    "xml:PDS4": _pds4_mapping,
}


def _find_group(label_json: str, name: str) -> dict[str, Any] | None:
    """The group or object of this name that lies nearest the top of a label."""
    try:
        waiting = [json.loads(label_json, strict=False)]
    except ValueError:  # A converted file may carry a damaged copy, which GDAL does not use either.
        return None
    for node in waiting:
        if isinstance(node, dict):
            if isinstance(node.get(name), dict):
                return node[name]
            waiting += node.values()
    return None


def _numbers(group: dict[str, Any], *keys: str) -> tuple[float, ...] | None:
    """The values of some keywords without their units, if all are numbers."""
    try:
        values = [group[key] for key in keys]
        return tuple(float(value["value"] if isinstance(value, dict) else value) for value in values)
    except (KeyError, TypeError, ValueError):
        return None
