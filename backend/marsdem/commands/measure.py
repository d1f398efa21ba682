"""``marsdem measure``: add terrain measurements to a copy of a layer."""

from __future__ import annotations

import argparse
import math
import sys
from pathlib import Path

from marsdem.analysis.measurements import as_rows, coverage_note, free_names, measure
from marsdem.analysis.shapes import take_y_as_rows, to_shapes
from marsdem.analysis.tables.diameters import METRES, diameter_field, parse_diameters
from marsdem.analysis.tables.text import write_csv, write_diam
from marsdem.analysis.tables.vectors import read_features, write_geopackage
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable


def positive(text: str) -> float:
    """A finite number above zero."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("elevation", metavar="ELEVATION", help="a predicted elevation layer, or any Mars DEM")
    add("features", metavar="FEATURES", help="a vector file, or a CSV table with x and y or lon and lat columns")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="a .gpkg, .csv or Craterstats .diam file")
    add("--layer", metavar="NAME", help="the layer to measure, where the file has several")
    add("--craters", action="store_true", help="take polygons as crater rims, and points as crater centres")
    add("--diameter-field", metavar="NAME", help="the field with the diameter of craters given as points")
    add("--diameter-unit", choices=METRES, help="its unit, unless its name ends in _m or _km")
    add("--area-km2", type=positive, metavar="KM2", help="a .diam file's counting area; by default the DEM's")
    add("--confidence", metavar="FILE", help="the confidence layer, if it is not beside the elevation")
    add("--pixel-size", type=positive, metavar="M", help="the ground size of a pixel, for a DEM with no CRS")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    add("--json", action="store_true", help="print the result as a JSON event")


def run(arguments: argparse.Namespace) -> None:
    """Measure the features and write the output."""
    output, suffix = arguments.output, arguments.output.suffix.lower()
    if suffix not in (".gpkg", ".csv", ".diam"):
        raise MarsDEMError(f"{output} is not a format that can be written: end its name in .gpkg, .csv or .diam.")
    check_replaceable([output], arguments.overwrite, [arguments.elevation, arguments.features])
    terrain = Terrain(arguments.elevation, arguments.confidence, arguments.pixel_size)
    source = read_features(arguments.features, terrain, arguments.layer)
    shapes = take_y_as_rows(terrain, to_shapes(terrain, source.geometries, source.wkt))
    as_craters, field, diameters_m = arguments.craters or suffix == ".diam", None, None
    if as_craters and any(shape and shape.kind == "point" for shape in shapes):
        field, metres = diameter_field(source.names, arguments.diameter_field, arguments.diameter_unit)
        diameters_m = parse_diameters((feature.GetField(field) for feature in source.features), field, metres)
    columns = measure(terrain, shapes, as_craters, diameters_m)
    count, notes = len(shapes), [note for note in [coverage_note(columns)] if note]
    if suffix == ".diam":
        count = write_diam(output, terrain, columns, arguments.area_km2)
    else:
        if field == "diameter_m" and arguments.diameter_unit != "km":
            del columns[field]
        names, rows = free_names(columns, source.names), as_rows(columns)
        notes += [f"The layer has its own {old}, so ours is {new}." for old, new in zip(columns, names) if old != new]
        if suffix == ".gpkg":
            write_geopackage(output, source, names, rows)
        else:
            own = ([feature.GetField(index) for index in range(len(source.names))] for feature in source.features)
            write_csv(output, [*source.names, *names], ([*old, *new] for old, new in zip(own, rows)))
    if arguments.json:
        arguments.on_event({"event": "done", "path": str(output), "features": count, "notes": notes})
    else:
        print(*notes, f"Measured {count:,} features: {output}", sep="\n", file=sys.stderr)
