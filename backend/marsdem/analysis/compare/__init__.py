"""Score a prediction against a stereo DTM, beside flat ground and the reference alone."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marsdem.analysis.compare.baseline import Baseline
from marsdem.analysis.compare.difference import writing_difference
from marsdem.analysis.compare.grid import SharedGrid
from marsdem.analysis.compare.report import Preview, write_report
from marsdem.analysis.compare.scores import Scorer
from marsdem.analysis.compare.tiles import AlignedTiles
from marsdem.analysis.terrain import Terrain
from marsdem.files import check_replaceable, publishing
from marsdem.layers.geotiff import publish_sidecars
from marsdem.page import check_can_draw
from marsdem.rasters.companions import run_stem

#: The shares of the time that the two passes take. The report takes the rest.
ALIGNING_SHARE = 0.5
SCORING_SHARE = 0.45


@dataclass(frozen=True)
class Comparison:
    """The scores, whose keys ``docs/compare.md`` lists, and the files that show them."""

    scores: dict[str, Any]
    difference: Path
    report: Path


def compare(
    prediction: str | os.PathLike[str],
    truth: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    reference: str | None = None,
    pixel_size_m: float | None = None,
    overwrite: bool = False,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Comparison:
    """Write ``<stem>_difference.tif`` and ``<stem>_comparison.html`` in the folder ``output``.

    Args:
        prediction: An elevation raster.
        truth: A DTM in any Mars CRS, at any resolution.
        output: The folder.
        reference: ``mola``, ``hrsc``, ``none`` or a file; by default the one that the prediction was anchored to.
        pixel_size_m: The scale of rasters that have no CRS.
        overwrite: Replace earlier results.
        on_progress: Called with the share of the work that is done.
    """
    check_can_draw()
    predicted = Terrain(prediction, pixel_size_m=pixel_size_m)
    true = Terrain(truth, pixel_size_m=1)  # Without a CRS, the DTM's own scale is not used.
    grid = SharedGrid(predicted, true)
    baseline = Baseline(grid, reference)
    folder = Path(output)
    stem = run_stem(predicted.dem.file_name)
    difference = folder / f"{stem}_difference.tif"
    report = folder / f"{stem}_comparison.html"
    check_replaceable([difference, report], overwrite, [*predicted.files(), *true.files(), baseline.name])
    scorer = Scorer(grid)
    preview = Preview(grid.box)
    with publishing(report) as report_draft, publishing(difference) as difference_draft:
        # Flat ground and relative heights need the means first, so aligned tiles wait on disk for a second pass.
        with tempfile.TemporaryFile(dir=folder) as spool:
            tiles = AlignedTiles(grid, scorer.levels, scorer.halo, spool)
            tiles.align(baseline, lambda done: on_progress(ALIGNING_SHARE * done))
            with writing_difference(difference_draft, grid) as write_difference:
                for done, (tile, padded) in enumerate(tiles, 1):
                    heights = padded.within(tile.within(tile.grown(scorer.halo)))
                    difference_m = heights.predicted_m - heights.true_m
                    write_difference(tile, difference_m)
                    scorer.add_coverage(tile, difference_m)
                    preview.add(tile, heights)
                    scorer.add(tile, padded, tiles.true_mean_m)
                    on_progress(ALIGNING_SHARE + SCORING_SHARE * done / len(tiles))
        scores = scorer.scores(baseline.trouble)
        write_report(report_draft, grid, scores, preview, baseline.name)
        publish_sidecars(difference_draft, difference)
    return Comparison(scores, difference, report)
