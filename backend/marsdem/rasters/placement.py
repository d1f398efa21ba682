"""Where a raster really lies on Mars. GDAL's reading of a planetary label is not always the label's meaning."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

import numpy as np
from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.geo.affine import NO_TRANSFORM, Transform, apply_transform, step_matrix
from marsdem.geo.box import Box
from marsdem.geo.crs import MarsCrs, is_same_crs, spatial_reference, with_shape, wkt_of
from marsdem.geo.mars import EQUATORIAL_RADIUS_M, POLAR_RADIUS_M
from marsdem.rasters.label import PLANETARY_DRIVERS, LabelProjection, mapping_as_cube, read_mapping

#: A file with this metadata item has the right CRS and geotransform, whatever label it still carries.
PLACED_TAG = "MARSDEM_PLACED"
#: ISIS computes these on the ellipsoid, from planetographic latitudes. GDAL takes a sphere for planetocentric cubes.
ISIS_ELLIPSOIDAL = re.compile(r"\+proj=(?:stere|merc|tmerc|lcc)\b")
ON_ELLIPSOID = "ISIS projected it on the ellipsoid"
#: A label's bounds are its pixels' outer edges if they span the raster to within this.
BOUNDS_TOLERANCE_PX = 0.1
#: Offsets that count from 1, or from a pixel's centre, put GDAL's corner up to this far off.
LARGEST_OFFSET_ERROR_PX = 1.6
MEGDR_RADIUS_M = 3_396_000
#: Layers that no planetocentric grid can draw nearer than this to their place are refused.
LARGEST_DRAWING_ERROR_M = 250


@dataclass(frozen=True)
class Placement:
    """A raster's true georeferencing.

    Attributes:
        transform: From columns and rows to map coordinates; None where the file has none.
        wkt: The CRS of those coordinates; empty where the raster is not tied to the planet.
        polar_ratio: As ``MarsCrs`` takes it, where the coordinates come from planetographic latitudes.
        corrections: Each way in which this differs from what GDAL, and so QGIS, reads; as phrases for a message.
    """

    transform: Transform | None
    wkt: str = ""
    polar_ratio: float | None = None
    corrections: tuple[str, ...] = ()

    def corrected(self, correction: str, **changes: object) -> Placement:
        return replace(self, corrections=(*self.corrections, correction), **changes)  # type: ignore[arg-type]


@dataclass(frozen=True)
class DrawnGrid:
    """Georeferencing under which QGIS draws a raster's pixels in the right place, to within ``error_m``."""

    transform: Transform
    wkt: str
    error_m: float = 0.0


def declared_placement(dataset: gdal.Dataset) -> Placement:
    """What GDAL reads."""
    transform = dataset.GetGeoTransform(can_return_null=True)
    if transform in (None, (0, 1, 0, 0, 0, 1)):
        return Placement(None)
    crs = dataset.GetSpatialRef()
    return Placement(transform, wkt_of(crs) if crs is not None and not crs.IsLocal() else "")


def true_placement(dataset: gdal.Dataset, file_name: str) -> Placement:
    """What GDAL reads, corrected by the label. Raises where the two cannot be reconciled."""
    placement = declared_placement(dataset)
    if placement.transform is None or dataset.GetMetadataItem(PLACED_TAG):
        return placement
    mapping = read_mapping(dataset)
    if mapping and mapping.proj_string:
        return _with_proj_string(placement, mapping, file_name)
    if not placement.wkt:
        return placement
    placement = _with_standard_parallel(placement)
    box = Box(0, 0, dataset.RasterXSize, dataset.RasterYSize)
    if mapping is None:
        return _with_megdr_corner(placement, box)
    is_converted = dataset.GetDriver().ShortName not in PLANETARY_DRIVERS
    if is_converted and not _has_labels_meridian(placement, mapping):
        if mapping.is_planetographic or mapping.is_west_positive:
            raise _reprojected_error(file_name)
        return placement
    placement = _with_east_meridian(placement, mapping)
    placement = (
        _with_stated_bounds(placement, mapping, box) if mapping.bounds_deg else _with_megdr_corner(placement, box)
    )
    return _with_labels_latitudes(placement, mapping)


def placement_through_source(own: Placement, declared: Placement, true: Placement, file_name: str) -> Placement:
    """For a VRT, which has what GDAL read of its source but not the source's label.

    Args:
        own: The VRT's placement.
        declared: What GDAL reads of the source.
        true: The source's corrected placement.
        file_name: Names the VRT in messages.
    """
    if not (true.corrections and own.wkt and declared.wkt and own.transform and declared.transform and true.transform):
        return own
    if not is_same_crs(own.wkt, declared.wkt):
        is_mended = true.polar_ratio is None and is_same_crs(own.wkt, true.wkt)
        if is_mended or true.corrections == (ON_ELLIPSOID,):  # The second is off by less than a CTX image is anyway.
            return own
        raise _reprojected_error(file_name)
    to_source_pixels = np.linalg.inv(_as_matrix(declared.transform)) @ _as_matrix(own.transform)
    matrix = _as_matrix(true.transform) @ to_source_pixels
    transform = own.transform if true.transform == declared.transform else tuple(matrix[1:].ravel().tolist())
    return replace(true, transform=transform)


def placement_from_header(header: str, box: Box, file_name: str) -> Placement:
    """From the text of an ISIS label that lies beside a plain picture, as ASU's CTX images have."""
    size = [re.search(rf"\b{keyword}\s*=\s*(\d+)", header) for keyword in ("Lines", "Samples")]
    if tuple(int(match[1]) if match else 0 for match in size) != box.shape:
        raise MarsDEMError(
            f"{file_name} is not the size that the ISIS label beside it states: fetch both again, or move the label."
        )
    with mapping_as_cube(header) as cube:
        return true_placement(cube, file_name).corrected("its georeferencing is in the ISIS label beside it")


def drawn_grid(transform: Transform, placement: Placement, box: Box, file_name: str) -> DrawnGrid:
    """How to georeference layers on a raster's grid, or on a coarser one: ``transform`` and ``box`` give that grid.

    QGIS takes every latitude for planetocentric. So a planetographic grid is restated on a sphere, by the
    geotransform that fits it best. No pixel is resampled.
    """
    if placement.polar_ratio is None:
        return DrawnGrid(transform, placement.wkt)
    crs = spatial_reference(placement.wkt)
    definition = crs.ExportToProj4()
    radius_m = crs.GetSemiMinor() if "+proj=stere" in definition else crs.GetSemiMajor()
    is_sphere = crs.GetSemiMinor() == crs.GetSemiMajor()
    wkt = placement.wkt if is_sphere else wkt_of(with_shape(definition, f"+R={radius_m}"))
    columns, rows = (axis.ravel() for axis in box.lattice(9))
    lon, lat = MarsCrs(placement.wkt, file_name, placement.polar_ratio).lonlat(
        *apply_transform(transform, columns, rows)
    )
    x, y = MarsCrs(wkt, file_name, polar_ratio=1).xy(lon, lat, near=apply_transform(transform, *box.centre))
    fitted, error_m = _best_transform(columns, rows, x, y)
    if not error_m <= LARGEST_DRAWING_ERROR_M:
        raise MarsDEMError(
            f"{file_name} is planetographic, and too large for QGIS to draw its layers in the right place: "
            "make it planetocentric with ISIS's map2map, or cut out the part you need."
        )
    return DrawnGrid(fitted, wkt, error_m)


def _best_transform(columns: np.ndarray, rows: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[Transform, float]:
    """The geotransform nearest to these points, north-up if that is good to half a pixel, and its largest error."""
    if not np.isfinite(x + y).all():
        return NO_TRANSFORM, math.inf

    def error(transform: Transform) -> float:
        fitted_x, fitted_y = apply_transform(transform, columns, rows)
        return float(np.hypot(fitted_x - x, fitted_y - y).max())

    width, left = np.polyfit(columns, x, 1).tolist()
    height, top = np.polyfit(rows, y, 1).tolist()
    north_up = (left, width, 0.0, top, 0.0, height)
    terms = np.stack([np.ones_like(columns), columns, rows], 1)
    leaning = tuple(np.linalg.lstsq(terms, np.stack([x, y], 1), rcond=None)[0].T.ravel().tolist())
    half_pixel = np.abs(step_matrix(leaning)).max() / 2
    best = north_up if error(north_up) <= error(leaning) + half_pixel else leaning
    return best, error(best)


def _as_matrix(transform: Transform) -> np.ndarray:
    """From (1, column, row) to (1, x, y)."""
    return np.vstack([[1, 0, 0], np.reshape(transform, (2, 3))])


def _reprojected_error(file_name: str) -> MarsDEMError:
    return MarsDEMError(
        f"{file_name} was reprojected from a west-positive or planetographic file, or another that GDAL misplaces: "
        f"use that file itself. If you know that its CRS is right, say so with gdal_edit -mo {PLACED_TAG}=1."
    )


def _parameter(wkt: str, name: str) -> float:
    """A parameter of a CRS's PROJ string, or 0 where it has none."""
    match = re.search(rf"\+{name}=(\S+)", spatial_reference(wkt).ExportToProj4())
    return float(match[1]) if match else 0.0


def _with_parameters(wkt: str, **values: float) -> str:
    definition = spatial_reference(wkt).ExportToProj4()
    for name, value in values.items():
        definition = re.sub(rf" \+{name}=\S+", "", definition) + f" +{name}={value!r}"
    return wkt_of(definition)


def _is_same_meridian(first_deg: float, second_deg: float) -> bool:
    return abs((first_deg - second_deg + 180) % 360 - 180) < 1e-6


def _has_labels_meridian(placement: Placement, mapping: LabelProjection) -> bool:
    """Whether a converted file still has the CRS that GDAL made from its label."""
    if mapping.centre_longitude_deg is None or not spatial_reference(placement.wkt).IsProjected():
        return False
    meridian_deg = _parameter(placement.wkt, "lon_0")
    is_mended = mapping.is_west_positive and _is_same_meridian(meridian_deg, -mapping.centre_longitude_deg)
    return is_mended or _is_same_meridian(meridian_deg, mapping.centre_longitude_deg)


def _with_proj_string(placement: Placement, mapping: LabelProjection, file_name: str) -> Placement:
    try:
        wkt = wkt_of(mapping.proj_string if mapping.proj_string.startswith("+") else f"+{mapping.proj_string}")
    except RuntimeError as error:
        raise MarsDEMError(f"{file_name} has a ProjStr that PROJ cannot read: project it again.") from error
    if not placement.wkt:  # GDAL reads it only in its latest releases.
        placement = placement.corrected("its CRS is the ProjStr in its label", wkt=wkt)
    # ISIS hands PROJ planetographic latitudes, which on a sphere are the planetocentric ones.
    crs = spatial_reference(wkt)
    polar_ratio = crs.GetSemiMinor() / crs.GetSemiMajor()
    if polar_ratio == 1:
        return placement
    return placement.corrected(ON_ELLIPSOID, polar_ratio=polar_ratio)


def _with_standard_parallel(placement: Placement) -> Placement:
    """Older HiRISE JP2s store the standard parallel as the latitude of the origin (GDAL ticket 2706).

    They give themselves away by a sphere with the planet's radius at that latitude, and by a y that counts from the
    equator.
    """
    crs = spatial_reference(placement.wkt)
    if placement.transform is None or not crs.IsProjected() or "+proj=eqc" not in crs.ExportToProj4():
        return placement
    origin_deg = _parameter(placement.wkt, "lat_0")
    if origin_deg == 0 or _parameter(placement.wkt, "lat_ts") != 0:
        return placement
    origin = math.radians(origin_deg)
    local_radius_m = 1 / math.hypot(math.cos(origin) / EQUATORIAL_RADIUS_M, math.sin(origin) / POLAR_RADIUS_M)
    y_rad = placement.transform[3] / local_radius_m
    if abs(crs.GetSemiMajor() - local_radius_m) > 1 or abs(y_rad - origin) > abs(y_rad):
        return placement
    wkt = _with_parameters(placement.wkt, lat_0=0.0, lat_ts=origin_deg)
    return placement.corrected("it stores its standard parallel as its origin, as older HiRISE files do", wkt=wkt)


def _with_east_meridian(placement: Placement, mapping: LabelProjection) -> Placement:
    """A west-positive map has east to the right like any other. Only its central meridian counts west."""
    centre_deg = mapping.centre_longitude_deg
    if not mapping.is_west_positive or centre_deg is None or not spatial_reference(placement.wkt).IsProjected():
        return placement
    if _is_same_meridian(_parameter(placement.wkt, "lon_0"), -centre_deg):
        return placement
    wkt = _with_parameters(placement.wkt, lon_0=-centre_deg % 360)
    return placement.corrected("its longitudes count west", wkt=wkt)


def _with_stated_bounds(placement: Placement, mapping: LabelProjection, box: Box) -> Placement:
    """PDS3 products count their offsets in several ways. Bounds that span the raster exactly settle which."""
    crs = spatial_reference(placement.wkt)
    transform = placement.transform
    if mapping.bounds_deg is None or transform is None or "+proj=eqc" not in crs.ExportToProj4():
        return placement
    west, south, east, north = mapping.bounds_deg
    direction = -1 if mapping.is_west_positive else 1
    span_deg = direction * (east - west) % 360 or 360
    own = MarsCrs(placement.wkt, polar_ratio=1)
    x, y = own.xy(direction * west, [north, south], near=(transform[0], transform[3]))
    width = span_deg / 360 * (own.x_period or 0) / box.width
    height = float(y[1] - y[0]) / box.height
    misfits_px = (width / transform[1] - 1) * box.width, (height / transform[5] - 1) * box.height
    shift_px = max(abs((x[0] - transform[0]) / width), abs((y[0] - transform[3]) / height))
    if np.abs(misfits_px).max() > BOUNDS_TOLERANCE_PX or not BOUNDS_TOLERANCE_PX < shift_px < LARGEST_OFFSET_ERROR_PX:
        return placement
    stated = (float(x[0]), width, 0.0, float(y[0]), 0.0, height)
    return placement.corrected("its offsets disagree with its stated bounds", transform=stated)


def _with_megdr_corner(placement: Placement, box: Box) -> Placement:
    """A converted tile of MOLA's MEGDR has lost its label, and kept the corner that GDAL misread.

    It gives itself away by its sphere, and by spanning whole degrees from one pixel before a whole degree each way.
    """
    crs = spatial_reference(placement.wkt)
    transform = placement.transform
    if transform is None or crs.GetSemiMajor() != MEGDR_RADIUS_M or "+proj=eqc" not in crs.ExportToProj4():
        return placement
    degree_m = math.radians(MEGDR_RADIUS_M)
    edges_deg = np.ravel(apply_transform(transform, [1, box.width + 1], [1, box.height + 1])) / degree_m
    pixel_deg = transform[1] / degree_m
    if pixel_deg > 0.5 or np.abs(edges_deg - edges_deg.round()).max() > BOUNDS_TOLERANCE_PX * pixel_deg:
        return placement
    west, east, north, south = (edges_deg.round() * degree_m).tolist()
    stated = (west, (east - west) / box.width, 0.0, north, 0.0, (south - north) / box.height)
    return placement.corrected("it was converted from MOLA's MEGDR, whose offsets count from 1", transform=stated)


def _with_labels_latitudes(placement: Placement, mapping: LabelProjection) -> Placement:
    if mapping.radii is None or not 0 < mapping.radii[1] < mapping.radii[0]:
        return placement
    equatorial, polar = mapping.radii
    if mapping.is_planetographic:
        return placement.corrected("its latitudes are planetographic", polar_ratio=polar / equatorial)
    definition = spatial_reference(placement.wkt).ExportToProj4()
    if not (mapping.is_isis and ISIS_ELLIPSOIDAL.search(definition)):
        return placement
    wkt = wkt_of(with_shape(definition, f"+a={equatorial} +b={polar}"))
    return placement.corrected(ON_ELLIPSOID, wkt=wkt, polar_ratio=polar / equatorial)
