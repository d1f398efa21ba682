"""Reading a text table of features. GDAL's own reader knows neither JMARS's comments nor ``226.8E``."""

from __future__ import annotations

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

from osgeo import osr

from marsdem.analysis.shapes import DEGREES_WKT
from marsdem.analysis.tables.coordinates import ChosenColumns, Coordinates, find_coordinates, read_geometries
from marsdem.analysis.tables.features import Features, free_names
from marsdem.errors import MarsDEMError
from marsdem.geo.crs import wkt_of

SUFFIXES = (".csv", ".tsv", ".psv", ".txt", ".dat")
DELIMITERS = (",", ";", "\t", "|", " ")
#: Titles and comments may come first, up to this many lines.
LONGEST_PREAMBLE = 200
#: How a spreadsheet's row of sums or means starts. Its numbers would pass for a crater.
SUMMARY_LABEL = re.compile(r"(?:(?:grand |sub)?totals?|sum|mean|average):?", re.IGNORECASE)


class _Header(NamedTuple):
    line_index: int
    delimiter: str
    names: list[str]
    coordinates: Coordinates


def read_table(path: Path, chosen: ChosenColumns) -> Features:
    """A table with a header, and columns of degrees, map coordinates or WKT. Every cell is kept as the text it was."""
    try:
        lines = list(io.StringIO(path.read_text(encoding="utf-8-sig")))
        header = _find_header(path.name, lines, chosen)
        rows = _read_rows(path.name, lines, header)
    except UnicodeDecodeError as error:
        raise MarsDEMError(f"{path.name} is not UTF-8 text: save it again as CSV UTF-8.") from error
    except csv.Error as error:
        raise MarsDEMError(f"{path.name} cannot be read as a table ({error}): check its quotes.") from error
    comments = "".join(lines[: header.line_index])
    kind = header.coordinates.kind
    return Features(
        name=path.stem,
        fields=free_names(name or f"field_{number}" for number, name in enumerate(header.names, 1)),
        rows=list(rows.values()),
        geometries=read_geometries(path.name, header.names, rows, header.coordinates, comments),
        wkt=DEGREES_WKT if kind == "degrees" else _wkt_beside(path),
        is_x_and_y=kind != "degrees",
    )


def _find_header(file_name: str, lines: list[str], chosen: ChosenColumns) -> _Header:
    """The last line that names coordinates, before any row of data. It may itself be written as a comment."""
    found = None
    for index, line in enumerate(lines[:LONGEST_PREAMBLE]):
        header = _as_header(index, line, chosen)
        if header:
            found = header
        elif found and not line.startswith("#") and re.search(r"\d", line):
            break
    if found is None:
        raise MarsDEMError(
            f"{file_name} has no geometry: a table needs a header with lon and lat, x and y, or WKT. "
            "Name other columns with --lon-field and --lat-field, or --x-field and --y-field."
        )
    return found


def _as_header(index: int, line: str, chosen: ChosenColumns) -> _Header | None:
    for delimiter in DELIMITERS:
        cells = next(csv.reader([line.strip("# \n")], delimiter=delimiter, skipinitialspace=True), [])
        names = [cell.strip() for cell in cells]
        coordinates = find_coordinates(names, chosen)
        if coordinates and (coordinates.kind == "wkt" or coordinates.first != coordinates.second):
            return _Header(index, delimiter, names, coordinates)
    return None


def _read_rows(file_name: str, lines: list[str], header: _Header) -> dict[int, list[str]]:
    """The cells by the number of their line, less empty rows, comments, totals and repeats of the header."""
    width = len(header.names)
    first_line = header.line_index + 1
    reader = csv.reader(lines[first_line:], delimiter=header.delimiter, skipinitialspace=True, strict=True)
    rows = {}
    for cells in reader:
        line_number = first_line + reader.line_num
        stripped = [cell.strip() for cell in cells]
        if not any(stripped) or stripped == header.names:
            continue
        is_comment = cells[0].startswith("#") and len(cells) != width
        if is_comment or SUMMARY_LABEL.fullmatch(stripped[0]):
            continue
        if any(stripped[width:]):
            raise MarsDEMError(
                f"Line {line_number} of {file_name} has more cells than the header: put quotes around any value "
                f"that holds {header.delimiter!r}."
            )
        rows[line_number] = (cells + [""] * width)[:width]
    return rows


def _wkt_beside(path: Path) -> str:
    """GDAL and QGIS keep a table's CRS in a ``.prj`` file."""
    prj = path.with_suffix(".prj")
    if not prj.is_file():
        return ""
    crs = osr.SpatialReference()
    try:
        crs.ImportFromWkt(prj.read_text(errors="replace"))
    except RuntimeError as error:
        raise MarsDEMError(f"{prj.name} holds no CRS: mend it, or move it away.") from error
    return wkt_of(crs)
