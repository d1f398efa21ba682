"""Score a prediction against a stereo DTM, beside flat ground and the reference alone."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from osgeo import gdal

from marsdem.analysis.compare.errors import Errors
from marsdem.analysis.compare.grid import MAX_READ_PX, SharedGrid
from marsdem.analysis.compare.report import Preview, write_report
from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable, publishing
from marsdem.geo.box import Box
from marsdem.geo.derivatives import Derivatives
from marsdem.layers.geotiff import CREATION_OPTIONS, publish_sidecars
from marsdem.page import new_figure
from marsdem.rasters.companions import run_stem
from marsdem.rasters.provenance import Provenance
from marsdem.reference.remote import URLS

TILE_CELLS = 512
MAX_REDUCED_CELLS = 2_000_000
MAX_HEIGHT_M = 30_000  # Beyond this a value is a fill that the file does not declare.
#: Each surface's scores carry its prefix.
PREFIXES = ("", "flat_", "reference_")


@dataclass(frozen=True)
class Comparison:
    """The scores, and the files that show them."""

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
    new_figure(1, 1)  # A missing plotting library is better found before the work than after.
    predicted = Terrain(prediction, pixel_size_m=pixel_size_m)
    grid = SharedGrid(predicted, Terrain(truth, pixel_size_m=1))  # Without a CRS, the DTM's own scale is not used.
    stem = run_stem(predicted.path)
    difference, report = Path(output, f"{stem}_difference.tif"), Path(output, f"{stem}_comparison.html")
    check_replaceable([difference, report], overwrite, [predicted.path, grid.truth.path, reference or ""])
    job = _Job(grid, reference)
    difference.parent.mkdir(parents=True, exist_ok=True)
    with publishing(report) as report_draft, publishing(difference) as draft:
        # Flat ground and relative heights need the means first, so aligned tiles wait on disk for a second pass.
        with tempfile.TemporaryFile(dir=difference.parent) as spool:
            job.align(spool, on_progress)
            spool.seek(0)
            scores = job.score(spool, draft, on_progress)
        write_report(report_draft, grid, scores, job.preview, job.reference)
        publish_sidecars(draft, difference)
    return Comparison(scores, difference, report)


class _Job:
    def __init__(self, grid: SharedGrid, reference: str | None) -> None:
        self.grid = grid
        provenance = grid.prediction.provenance or Provenance()
        self.is_relative = provenance.is_relative
        self._is_explicit, self._reference_trouble = reference is not None, ""
        self.reference = reference or provenance.find_reference(grid.prediction.path) or "none"
        if not self._is_explicit and provenance.has_reference and self.reference == "none":
            self._reference_trouble = f"{provenance.reference} is not on this computer: pass it with --reference."
        levels = max(math.ceil(math.log(grid.box.area / MAX_REDUCED_CELLS, 4)), 0)
        self.errors = {prefix: Errors(grid.box, levels) for prefix in PREFIXES}
        self.halo = self.errors[""].halo
        side = max(min(TILE_CELLS, MAX_READ_PX // 2 // grid.step) >> levels, 16 if levels else 1) << levels
        self.tiles = list(grid.box.split(side, side))
        self.core = np.s_[..., self.halo : -self.halo, self.halo : -self.halo]
        self.preview = Preview(grid.box)
        self.predicted_mean_m = self.true_mean_m = 0.0

    def align(self, spool: IO[bytes], on_progress: Callable[[float], None]) -> None:
        """Store each tile's predicted, true and reference heights, and find the means."""
        totals, cells, has_reference = np.zeros(2), 0, False
        for done, tile in enumerate(self.tiles, 1):
            padded = tile.grown(self.halo)
            box = padded & self.grid.box
            heights = np.full((3, *padded.shape), np.nan, np.float32)
            predicted, true, reference = (layer[box.within(padded)] for layer in heights)
            predicted[:] = self.grid.predicted(box)
            if np.isfinite(predicted).any():
                true[:] = self.grid.true(box)
            shared = np.abs(heights[:2]).max(0) < MAX_HEIGHT_M
            if shared.any():
                reference[:] = self._reference_heights(box)
            np.copyto(heights, np.nan, where=~shared)
            totals += np.nansum(heights[:2][self.core], (1, 2), np.float64)
            cells += shared[self.core].sum()
            has_reference |= bool(np.isfinite(reference).any())
            spool.write(heights.data)
            on_progress(0.6 * done / len(self.tiles))
        if not cells:
            raise MarsDEMError(
                f"{self.grid.truth.path} has no heights where {self.grid.prediction.path} has any: choose a DTM of "
                "the same ground, with heights in metres and not radii."
            )
        if self._is_explicit and self._reference_trouble and not has_reference:
            raise MarsDEMError(self._reference_trouble)
        self.predicted_mean_m, self.true_mean_m = (totals / cells).tolist()

    def score(self, spool: IO[bytes], path: Path, on_progress: Callable[[float], None]) -> dict[str, Any]:
        """Gather the errors, and write the difference layer."""
        try:
            layer = self._create_difference(path)
            for done, tile in enumerate(self.tiles, 1):
                padded = tile.grown(self.halo)
                heights = np.frombuffer(spool.read(3 * 4 * padded.area), np.float32).reshape(3, *padded.shape).copy()
                heights[0] += self.true_mean_m - self.predicted_mean_m if self.is_relative else 0
                layer.GetRasterBand(1).WriteArray((heights[0] - heights[1])[self.core], tile.left, tile.top)
                self.preview.add(tile, heights[self.core])
                self._add_errors(tile, *(heights - np.float32(self.true_mean_m)))
                on_progress(0.6 + 0.35 * done / len(self.tiles))
            layer.FlushCache()
        except RuntimeError as error:
            raise MarsDEMError(f"The difference layer could not be written ({error}): free some disk space.") from error
        finally:
            layer = None
        return self._scores()

    def _add_errors(self, tile: Box, predicted: np.ndarray, true: np.ndarray, reference: np.ndarray) -> None:
        to_ground = self.grid.metres_per_cell(tile.grown(self.halo))
        slope_deg = Derivatives((1, 1)).slope_deg
        true_slope = slope_deg(true, to_ground)
        for prefix, surface in zip(PREFIXES, (predicted, true * 0, reference)):
            if np.isfinite(surface).any():
                self.errors[prefix].add(tile, surface - true, slope_deg(surface, to_ground) - true_slope)

    def _reference_heights(self, box: Box) -> np.ndarray | float:
        """A file may miss some tiles and cover others. A server that fails is not asked again."""
        if self.reference != "none" and not (self._reference_trouble and self.reference in URLS):
            try:
                return self.grid.reference(box, self.reference)
            except MarsDEMError as error:
                self._reference_trouble = str(error)
        return np.nan

    def _create_difference(self, path: Path) -> gdal.Dataset:
        layer = gdal.GetDriverByName("GTiff").Create(
            str(path), *self.grid.box.shape[::-1], 1, gdal.GDT_Float32, CREATION_OPTIONS
        )
        layer.SetGeoTransform(self.grid.transform)
        layer.SetProjection(self.grid.prediction.wkt)
        layer.SetMetadata({"MARSDEM_LAYER": "difference", "MARSDEM_TRUTH": self.grid.truth.path})
        band = layer.GetRasterBand(1)
        band.SetNoDataValue(math.nan)
        band.SetUnitType("m")
        band.SetDescription("Prediction minus DTM" + (", mean removed" if self.is_relative else ""))
        return layer

    def _scores(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"heights": "relative" if self.is_relative else "absolute", "cell_m": self.grid.cell_m}
        notes = []
        bands: dict[int, dict[str, float]] = {}
        for prefix, errors in self.errors.items():
            scores.update({prefix + name: value for name, value in errors.scores().items()})
            for cells, rms_m in errors.by_wavelength().items():
                bands.setdefault(cells, {"wavelength_m": cells * self.grid.cell_m})[f"{prefix}rms_m"] = rms_m
        if self.is_relative:
            scores["bias_m"] = None
            notes.append("The prediction's heights are relative, so it was first moved to the DTM's mean level.")
        elif abs(scores["bias_m"]) > max(100, 3 * scores["relative_rmse_m"]):
            notes.append(
                "The bias is large: check that both rasters give heights above the areoid, as MOLA does, not a sphere."
            )
        if 0 < (share := scores.get("reference_cells", 0) / scores["cells"]) < 0.99:
            notes.append(f"The reference covers {share:.0%} of the compared ground, and is scored only there.")
        elif not share and self._reference_trouble:
            notes.append(f"The reference alone is not scored. {self._reference_trouble}")
        return {**scores, "by_wavelength": list(bands.values()), "notes": notes}
