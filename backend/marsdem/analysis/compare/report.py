"""The comparison's one-page report."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marsdem.analysis.compare.grid import SharedGrid
from marsdem.analysis.compare.scores import PREDICTION, REFERENCE, SURFACES, coverage_sentences, scored_surfaces
from marsdem.analysis.compare.tiles import Heights
from marsdem.geo.box import Box, divide_up
from marsdem.page import Page, new_figure, number
from marsdem.rasters.locations import file_name_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PREVIEW_PX = 700
NO_DATA_COLOUR = "darkkhaki"
#: Scales span at least this, so that identical surfaces can be drawn.
LEAST_RANGE_M = 0.01
COLUMNS = {
    "bias_m": "Bias (m)",
    "rmse_m": "RMSE (m)",
    "relative_rmse_m": "RMSE less bias (m)",
    "mae_m": "MAE (m)",
    "slope_mae_deg": "Slope MAE (degrees)",
}


class Preview:
    """The ``heights`` of every ``stride``-th cell of a grid."""

    def __init__(self, whole: Box) -> None:
        self.stride = divide_up(max(whole.shape), PREVIEW_PX)
        shape = whole.coarser(self.stride).shape
        self.heights = Heights(*(np.full(shape, np.nan, np.float32) for _ in Heights._fields))

    def add(self, tile: Box, heights: Heights) -> None:
        top = divide_up(tile.top, self.stride)
        left = divide_up(tile.left, self.stride)
        for whole, surface in zip(self.heights, heights):
            kept = surface[top * self.stride - tile.top :: self.stride, left * self.stride - tile.left :: self.stride]
            whole[top : top + kept.shape[0], left : left + kept.shape[1]] = kept


def write_report(path: Path, grid: SharedGrid, scores: dict[str, Any], preview: Preview, reference: str) -> None:
    """The table, the maps and the plots. Files go by their names alone, as reports get passed on."""
    page = Page(f"{grid.prediction.dem.file_name} against {grid.truth.dem.file_name}")
    model = grid.prediction.provenance.model if grid.prediction.provenance else ""
    area_km2 = scores["cells"] * grid.cell_m**2 / 1e6
    page.paragraph(
        f"Model: {model or 'not stated'}. Reference: {file_name_of(reference)}. Compared on {scores['cells']:,} cells "
        f"of {grid.cell_m:.3g} m ({area_km2:,.2f} km²). Errors are prediction minus DTM."
    )
    rows = [
        [surface.title, *(number(scores[surface.prefix + name]) for name in COLUMNS)]
        for surface in scored_surfaces(scores)
    ]
    page.table(["", *COLUMNS.values()], rows)
    for note in *coverage_sentences(scores), *scores["notes"]:
        page.paragraph(note)
    true_m = preview.heights.true_m
    if min(true_m.shape) > 1 and np.isfinite(true_m).any():
        spacing_m = preview.stride * np.linalg.norm(grid.metres_per_cell(grid.box).mean(0), axis=0)
        page.figure(_figure(scores, preview.heights, spacing_m), "Maps and plots of the errors")
    page.paragraph(
        "The image adds information at the wavelengths where the prediction's error is under the reference's. Flat "
        "ground lies at the DTM's mean height. The DTM's own noise and any misregistration count as errors too. "
        "Khaki marks ground where either raster has no data."
    )
    page.write(path)


def _figure(scores: dict[str, Any], heights: Heights, spacing_m: np.ndarray) -> Figure:
    """``spacing_m`` is the ground distance between the maps' columns, and between their rows."""
    figure = new_figure(10, 7)
    maps, plots = figure.subplots(2, 3, gridspec_kw={"height_ratios": (4, 3)})
    predicted_map, true_map, difference_map = maps
    spectrum, histogram, profile = plots
    width_km, height_km = spacing_m * heights.true_m.shape[::-1] / 1000
    extent = (0, width_km, height_km, 0)

    true_shade = _hillshade(heights.true_m, spacing_m)
    dark, light = _percentiles(true_shade, (0.5, 99.5))
    predicted_map.imshow(_hillshade(heights.predicted_m, spacing_m), cmap="gray", vmin=dark, vmax=light, extent=extent)
    true_map.imshow(true_shade, cmap="gray", vmin=dark, vmax=light, extent=extent)

    difference_m = heights.predicted_m - heights.true_m
    reach_m = max(_percentiles(np.abs(difference_m), (99,))[0], LEAST_RANGE_M)
    shown = difference_map.imshow(difference_m, cmap="RdBu_r", vmin=-reach_m, vmax=reach_m, extent=extent)
    figure.colorbar(shown, ax=difference_map, label="m", shrink=0.7)
    for axes, title in zip(maps, ("Prediction, lit from the top", "DTM, lit from the top", "Prediction minus DTM")):
        axes.set(title=title, xlabel="km", facecolor=NO_DATA_COLOUR)

    _draw_spectrum(spectrum, scores)
    _draw_histogram(histogram, difference_m)
    row = _profile_row(heights.true_m)
    true_map.axhline((row + 0.5) * spacing_m[1] / 1000, color="cyan", linewidth=1)
    _draw_profile(profile, heights, row, spacing_m[0])
    return figure


def _draw_spectrum(axes: Axes, scores: dict[str, Any]) -> None:
    for surface in SURFACES:
        key = f"{surface.prefix}rms_m"
        bands = [band for band in scores["by_wavelength"] if band.get(key, 0) > 0]
        if bands:
            wavelengths_m = [band["wavelength_m"] for band in bands]
            axes.loglog(wavelengths_m, [band[key] for band in bands], ".-", color=surface.colour, label=surface.title)
            axes.legend(frameon=False, fontsize="small")
    axes.set(title="Error by wavelength", xlabel="Wavelength (m)", ylabel="RMS in one octave (m)")


def _draw_histogram(axes: Axes, difference_m: np.ndarray) -> None:
    low_m, high_m = _percentiles(difference_m, (0.2, 99.8))
    limits_m = (low_m - LEAST_RANGE_M, high_m + LEAST_RANGE_M)
    axes.hist(difference_m[np.isfinite(difference_m)], bins=60, range=limits_m, color=PREDICTION.colour)
    axes.set(title="Differences", xlabel="m", yticks=[])


def _profile_row(true_m: np.ndarray) -> int:
    """A row near the middle that has much data."""
    nearness = np.hanning(len(true_m) + 2)[1:-1]
    return int(np.argmax(np.isfinite(true_m).sum(1) * nearness))


def _draw_profile(axes: Axes, heights: Heights, row: int, spacing_m: float) -> None:
    distance_km = (np.arange(heights.true_m.shape[1]) + 0.5) * spacing_m / 1000
    for surface_m, label, colour in (
        (heights.predicted_m, PREDICTION.title, PREDICTION.colour),
        (heights.true_m, "DTM", "black"),
        (heights.reference_m, REFERENCE.title, REFERENCE.colour),
    ):
        if np.isfinite(surface_m[row]).any():
            axes.plot(distance_km, surface_m[row], color=colour, label=label, linewidth=1)
    axes.set(title="Profile along the cyan line", xlabel="km", ylabel="Height (m)")
    axes.legend(frameon=False, fontsize="small")


def _hillshade(heights_m: np.ndarray, spacing_m: np.ndarray) -> np.ndarray:
    """CTX's sun is in the west, and a light across it shows the faults that its own would hide."""
    down, across = np.gradient(heights_m, spacing_m[1], spacing_m[0])
    return (1 + down) / np.sqrt(2 * (1 + down * down + across * across))


def _percentiles(values: np.ndarray, percents: tuple[float, ...]) -> np.ndarray:
    known = values[np.isfinite(values)]
    return np.percentile(known if known.size else [0.0], percents)
