"""``marsdem compare``."""

from __future__ import annotations

import argparse

from osgeo import gdal

from marsdem.analysis.compare import compare
from marsdem.analysis.compare.report import SURFACES
from marsdem.options import DECLARATIONS, Options

GDAL_CACHE_BYTES = 128 << 20  # By default it grows to a twentieth of all memory.


def configure(parser: argparse.ArgumentParser) -> None:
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
    def emit(event: str, **details: object) -> None:
        if arguments.json:
            arguments.on_event({"event": event, **details})

    gdal.SetCacheMax(GDAL_CACHE_BYTES)
    result = compare(
        arguments.prediction,
        arguments.truth,
        arguments.output,
        reference=arguments.reference,
        pixel_size_m=Options(pixel_size=arguments.pixel_size).pixel_size,
        overwrite=arguments.overwrite,
        on_progress=lambda fraction: emit("progress", fraction=round(fraction, 4)),
    )
    scores = result.scores
    emit("done", scores=scores, difference=str(result.difference.absolute()), report=str(result.report.absolute()))
    if not arguments.json:
        for prefix, (title, _) in SURFACES.items():
            if f"{prefix}cells" in scores:
                print(f"{title}: RMSE {scores[f'{prefix}rmse_m']:.2f} m, MAE {scores[f'{prefix}mae_m']:.2f} m")
        print(*scores["notes"], result.difference, result.report, sep="\n")
