"""The columns of a text table that place its rows, and the geometries that they give."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from osgeo import ogr

from marsdem.analysis.shapes import DEGREES_WKT
from marsdem.analysis.tables.columns import chosen_column, columns_of, only_column, words_of
from marsdem.analysis.tables.numbers import NO_VALUE, cell_text, parse_number, shows_decimal_comma
from marsdem.errors import MarsDEMError
from marsdem.geo.crs import MarsCrs
from marsdem.geo.mars import EQUATORIAL_RADIUS_M, POLAR_RADIUS_M
from marsdem.rasters.gdal_calls import handling_messages

LONGITUDE_WORDS = {"lon", "long", "lng", "longitude"}
LATITUDE_WORDS = {"lat", "latitude"}
X_WORDS = {"x", "easting"}
Y_WORDS = {"y", "northing"}
#: JMARS's header comments, such as ``# longitude_direction = west``.
WEST_COMMENT = re.compile(r"longitude\w*\s*[=:]\s*(?:positive\W?)?west", re.IGNORECASE)
PLANETOGRAPHIC_COMMENT = re.compile(r"latitude\w*\s*[=:]\s*\w*graphic", re.IGNORECASE)
#: A number with a degree sign, a hemisphere, both or neither.
ANGLE = re.compile(r"(?P<number>.*?\d\.?)\s*[°º]?\s*(?P<hemisphere>[nsew]?)")
#: A table's cells by the number of their line.
Rows = Mapping[int, Sequence[str]]


@dataclass(frozen=True)
class ChosenColumns:
    """The columns that a user named: ``lon`` and ``lat``, or ``x`` and ``y``, or none."""

    lon: str | None = None
    lat: str | None = None
    x: str | None = None
    y: str | None = None

    def __post_init__(self) -> None:
        if bool(self.lon) != bool(self.lat) or bool(self.x) != bool(self.y) or (self.lon and self.x):
            raise MarsDEMError(
                "Name two coordinate columns: --lon-field with --lat-field, or --x-field with --y-field."
            )


@dataclass(frozen=True)
class Coordinates:
    """The columns that may place a table's rows. ``kind`` is ``wkt``, ``map`` or ``degrees``."""

    kind: str
    first: Sequence[str]
    second: Sequence[str]


def find_coordinates(header: Sequence[str], chosen: ChosenColumns) -> Coordinates | None:
    """None if this is no header of a table with coordinates."""
    if chosen.lon and chosen.lat:
        choices = [Coordinates("degrees", chosen_column(header, chosen.lon), chosen_column(header, chosen.lat))]
    elif chosen.x and chosen.y:
        choices = [Coordinates("map", chosen_column(header, chosen.x), chosen_column(header, chosen.y))]
    else:
        wkt = chosen_column(header, "wkt")
        degrees = Coordinates("degrees", columns_of(header, LONGITUDE_WORDS), columns_of(header, LATITUDE_WORDS))
        on_map = Coordinates("map", columns_of(header, X_WORDS), columns_of(header, Y_WORDS))
        is_plain_map = any(len(words_of(name)) == 1 for name in on_map.first)
        choices = [Coordinates("wkt", wkt, wkt), *((on_map, degrees) if is_plain_map else (degrees, on_map))]
    return next((choice for choice in choices if choice.first and choice.second), None)


def read_geometries(
    file_name: str, header: Sequence[str], rows: Rows, coordinates: Coordinates, comments: str
) -> list[bytes | None]:
    """Each row's WKB, or None where its coordinates are empty. Degrees come out east and planetocentric."""
    flags = ("--lon-field", "--lat-field") if coordinates.kind == "degrees" else ("--x-field", "--y-field")
    first, second = (
        only_column(matches, header, f"{file_name} has several columns of coordinates: set {flag} to")
        for matches, flag in zip((coordinates.first, coordinates.second), flags)
    )

    def parsed(column: str, parse: Callable[[str], Any], example: str) -> list[Any]:
        index = header.index(column)
        values = []
        for line_number, row in rows.items():
            try:
                values.append(parse(row[index]))
            except (ValueError, RuntimeError):
                raise MarsDEMError(
                    f"Line {line_number} of {file_name} has {row[index][:40]!r} in {column}: write it like {example}."
                ) from None
        return values

    if coordinates.kind == "wkt":
        with handling_messages():
            return parsed(first, _parse_wkt, "POINT (226.8 -33)")
    if coordinates.kind == "map":
        has_decimal_comma = shows_decimal_comma(cell for row in rows.values() for cell in row)
        x = parsed(first, lambda cell: parse_number(cell, has_decimal_comma), "1250.5")
        y = parsed(second, lambda cell: parse_number(cell, has_decimal_comma), "1250.5")
        return points_wkb(x, y)
    counts_west = bool({"w", "west"} & set(words_of(first)) or WEST_COMMENT.search(comments))
    lon = parsed(first, lambda cell: _parse_angle(cell, {"e": 1, "w": -1, "": -1 if counts_west else 1}), "226.8E")
    lat = parsed(second, lambda cell: _parse_angle(cell, {"n": 1, "s": -1, "": 1}), "-33.5")
    if "ographic" in second.lower() or PLANETOGRAPHIC_COMMENT.search(comments):
        planetographic = MarsCrs(DEGREES_WKT, polar_ratio=POLAR_RADIUS_M / EQUATORIAL_RADIUS_M)
        lat = planetographic.lonlat(lon, lat)[1].tolist()
    return points_wkb(lon, lat)


def points_wkb(x: Sequence[float], y: Sequence[float]) -> list[bytes | None]:
    """A point for each pair of coordinates; None where either is NaN."""
    geometries: list[bytes | None] = []
    point = ogr.Geometry(ogr.wkbPoint)
    for pair in zip(x, y):
        point.SetPoint_2D(0, *map(float, pair))
        geometries.append(bytes(point.ExportToIsoWkb()) if math.isfinite(sum(pair)) else None)
    return geometries


def _parse_wkt(cell: str) -> bytes | None:
    return None if cell_text(cell) in NO_VALUE else bytes(ogr.CreateGeometryFromWkt(cell.strip()).ExportToIsoWkb())


def _parse_angle(cell: str, signs: Mapping[str, int]) -> float:
    """``signs`` has the hemispheres that this column may name, with "" for none."""
    text = cell_text(cell)
    if text in NO_VALUE:
        return math.nan
    match = ANGLE.fullmatch(text)
    if not match or match["hemisphere"] not in signs:
        raise ValueError(cell)
    degrees = parse_number(match["number"], has_decimal_comma=True)  # No angle runs to thousands.
    if degrees < 0 and match["hemisphere"] == "s":  # The sign may repeat the letter, or undo it.
        raise ValueError(cell)
    return signs[match["hemisphere"]] * degrees
