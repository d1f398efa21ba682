"""``marsdem measure``: add terrain measurements to a copy of a layer."""

from __future__ import annotations

import argparse
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from marsdem.analysis.craters.count_files import is_count_file
from marsdem.analysis.tables.coordinates import ChosenColumns
from marsdem.analysis.tables.copies import has_layer, write_copy
from marsdem.analysis.tables.delimited import DEFAULT_ENCODING
from marsdem.analysis.tables.diameters import METRES
from marsdem.analysis.tables.features import Features
from marsdem.analysis.tables.text import write_csv
from marsdem.analysis.tables.vectors import files_of, read_features
from marsdem.analysis.terrain import Terrain
from marsdem.analysis.workflow import AsCraters, Measured, Written, measure_features
from marsdem.errors import MarsDEMError
from marsdem.events import ignore
from marsdem.files import check_replaceable

#: Progress is reported in steps of this share, however many features there are.
PROGRESS_STEP = 0.01


def positive(text: str) -> float:
    """A finite number above zero."""
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    add = parser.add_argument
    add("elevation", metavar="ELEVATION", help="a predicted elevation layer, or any Mars DEM")
    add("features", metavar="FEATURES", help="a vector file, a table with coordinates, or a .diam or .scc count")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="a .gpkg, .csv, .diam or .scc file")
    add("--layer", metavar="NAME", help="the layer to measure, where the file has several")
    add("--output-layer", metavar="NAME", help="the layer to write in a .gpkg file; by default named as the input's")
    add("--lon-field", metavar="NAME", help="a table's column of longitudes, where its name does not tell")
    add("--lat-field", metavar="NAME", help="its column of latitudes")
    add("--x-field", metavar="NAME", help="or its column of x, in the DEM's coordinates")
    add("--y-field", metavar="NAME", help="and of y")
    add("--encoding", default=DEFAULT_ENCODING, metavar="NAME", help="a table's, such as cp1252; by default UTF-8")
    add("--craters", action="store_true", help="take polygons as crater rims, and points as crater centres")
    add("--diameter-field", metavar="NAME", help="the field with the diameter of craters given as points")
    add("--diameter-unit", choices=METRES, help="its unit, unless its name ends in _m or _km")
    add("--area-km2", type=positive, metavar="KM2", help="a count's area; by default the DEM's")
    add("--confidence", metavar="FILE", help="the confidence layer, if it is not beside the elevation")
    add("--pixel-size", type=positive, metavar="M", help="the ground size of a pixel, for a DEM with no CRS")
    add("--overwrite", action="store_true", help="replace the output if it exists; in a .gpkg file, only that layer")
    add("--json", action="store_true", help="report progress and the result as JSON events")


def run(arguments: argparse.Namespace) -> None:
    """Measure the features and write the output."""
    output = arguments.output
    if output.suffix.lower() not in (".gpkg", ".csv") and not is_count_file(output):
        raise MarsDEMError(f"{output} is not a format that can be written: end its name in .gpkg, .csv, .diam or .scc.")
    columns = ChosenColumns(arguments.lon_field, arguments.lat_field, arguments.x_field, arguments.y_field)
    terrain = Terrain(arguments.elevation, arguments.confidence, arguments.pixel_size)
    features = read_features(arguments.features, arguments.layer, columns, arguments.encoding)
    inputs = [*terrain.files(), *files_of(arguments.features), *(features.origin.files if features.origin else ())]
    is_replacing = output.exists()
    if output.suffix.lower() == ".gpkg" and is_replacing:
        is_replacing = has_layer(output, _layer_name(arguments, features))
        _check_layer(arguments, features, inputs, is_replacing)
    else:
        check_replaceable([output], arguments.overwrite, inputs)
    craters = None
    if arguments.craters or is_count_file(output) or features.count:
        craters = AsCraters(arguments.diameter_field, arguments.diameter_unit)
    on_event = arguments.on_event if arguments.json else ignore
    reported = 0.0

    def report_progress(fraction: float) -> None:
        nonlocal reported
        if fraction >= reported + PROGRESS_STEP:
            reported = fraction
            on_event({"event": "progress", "fraction": round(fraction, 4)})

    measured = measure_features(terrain, features, craters, report_progress)
    if is_replacing:
        measured.check_may_replace(output)
    written = _write(measured, arguments)
    diameter_notes = [measured.diameter_field.note] if measured.diameter_field else []
    notes = [*measured.notes, *features.notes, *diameter_notes, *written.notes]
    on_event({"event": "done", "path": str(output), "features": written.feature_count, "notes": notes})
    if not arguments.json:
        print(*notes, f"Measured {written.feature_count:,} features: {output}", sep="\n", file=sys.stderr)


def _layer_name(arguments: argparse.Namespace, features: Features) -> str:
    return arguments.output_layer or features.name


def _check_layer(
    arguments: argparse.Namespace, features: Features, inputs: Sequence[str | Path], is_replacing: bool
) -> None:
    """A GeoPackage takes a new layer freely, but one that is an input only if the user names the layer."""
    output = arguments.output
    name = _layer_name(arguments, features)
    if any(_is_same_file(output, source) for source in inputs):
        # Behind a VRT, any of the file's layers may be the one that was read.
        is_other_layer = _is_same_file(output, arguments.features) and name.lower() != features.name.lower()
        if not arguments.output_layer or (is_replacing and not is_other_layer):
            raise MarsDEMError(
                f"{output} is an input of this run: choose another output, or name a new layer with --output-layer."
            )
    if is_replacing and not arguments.overwrite:
        raise MarsDEMError(
            f"{output} has a layer {name}: choose another with --output-layer, or pass --overwrite to replace it."
        )


def _is_same_file(output: Path, source: str | Path) -> bool:
    return os.path.exists(source) and output.samefile(source)  # noqa: PTH110 (GDAL names can be long)


def _write(measured: Measured, arguments: argparse.Namespace) -> Written:
    output = arguments.output
    features = measured.features
    if is_count_file(output):
        return measured.write_count(output, arguments.area_km2)
    if output.suffix.lower() == ".gpkg":
        notes = write_copy(output, _layer_name(arguments, features), features, measured.names, measured.rows)
        return Written(len(measured.rows), notes)
    rows = ([*own, *added] for own, added in zip(features.rows, measured.rows))
    write_csv(output, [*features.fields, *measured.names], rows)
    return Written(len(measured.rows))
