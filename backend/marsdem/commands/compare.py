"""``marsdem compare``: score a prediction against a stereo DTM."""

from __future__ import annotations

import argparse

from osgeo import gdal

from marsdem.analysis.compare import Comparison, compare
from marsdem.analysis.compare.scores import coverage_sentences, scored_surfaces
from marsdem.events import ignore
from marsdem.options import DECLARATIONS, Options

#: By default it grows to a twentieth of all memory.
GDAL_CACHE_BYTES = 128 * 2**20


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("prediction", metavar="PREDICTION", help="a predicted elevation raster")
    parser.add_argument("truth", metavar="TRUTH", help="a stereo DTM in any Mars CRS")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="receives the difference and the report")
    parser.add_argument(
        "--reference",
        metavar=DECLARATIONS["reference"].metavar,
        help="the coarse DEM to score as a baseline; by default the one that the prediction was anchored to",
    )
    parser.add_argument("--pixel-size", type=float, metavar="M", help="the scale of rasters that have no CRS")
    parser.add_argument("--overwrite", action="store_true", help=DECLARATIONS["overwrite"].help)
    parser.add_argument("--json", action="store_true", help="report progress and the result as JSON events")


def run(arguments: argparse.Namespace) -> None:
    """Compare, and report the scores."""
    on_event = arguments.on_event if arguments.json else ignore
    gdal.SetCacheMax(GDAL_CACHE_BYTES)
    result = compare(
        arguments.prediction,
        arguments.truth,
        arguments.output,
        reference=arguments.reference,
        pixel_size_m=Options(pixel_size=arguments.pixel_size).pixel_size,
        overwrite=arguments.overwrite,
        on_progress=lambda fraction: on_event({"event": "progress", "fraction": round(fraction, 4)}),
    )
    on_event(
        {
            "event": "done",
            "scores": result.scores,
            "difference": str(result.difference.absolute()),
            "report": str(result.report.absolute()),
        }
    )
    if not arguments.json:
        _print_summary(result)


def _print_summary(result: Comparison) -> None:
    for surface in scored_surfaces(result.scores):
        rmse_m = result.scores[f"{surface.prefix}rmse_m"]
        mae_m = result.scores[f"{surface.prefix}mae_m"]
        print(f"{surface.title}: RMSE {rmse_m:.2f} m, MAE {mae_m:.2f} m")
    print(*coverage_sentences(result.scores), *result.scores["notes"], result.difference, result.report, sep="\n")
