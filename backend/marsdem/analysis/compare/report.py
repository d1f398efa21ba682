"""The comparison's one-page report."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from marsdem.analysis.compare.grid import SharedGrid
from marsdem.geo.box import Box
from marsdem.page import Page, new_figure, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PREVIEW_PX = 700
NO_DATA = "darkkhaki"
SURFACES = {"": ("Prediction", "C3"), "reference_": ("Reference alone", "C0"), "flat_": ("Flat ground", "C7")}
COLUMNS = {
    "bias_m": "Bias (m)",
    "rmse_m": "RMSE (m)",
    "relative_rmse_m": "RMSE less bias (m)",
    "mae_m": "MAE (m)",
    "slope_mae_deg": "Slope MAE (degrees)",
}


class Preview:
    """Every ``stride``-th cell of the predicted, true and reference heights."""

    def __init__(self, whole: Box) -> None:
        self.stride = -(-max(whole.shape) // PREVIEW_PX)
        self.heights = np.full((3, *whole.coarser(self.stride).shape), np.nan, np.float32)

    def add(self, box: Box, heights: np.ndarray) -> None:
        kept = heights[:, -box.top % self.stride :: self.stride, -box.left % self.stride :: self.stride]
        top, left = -(-box.top // self.stride), -(-box.left // self.stride)
        self.heights[:, top : top + kept.shape[1], left : left + kept.shape[2]] = kept


def write_report(path: Path, grid: SharedGrid, scores: Mapping[str, Any], preview: Preview, reference: str) -> None:
    """The table, the maps and the plots."""
    page = Page(f"{Path(grid.prediction.path).name} against {Path(grid.truth.path).name}")
    model = grid.prediction.provenance.model if grid.prediction.provenance else "not stated"
    page.paragraph(
        f"Model: {model}. Reference: {Path(reference).name}. "
        f"Compared on {scores['cells']:,} cells of {grid.cell_m:.3g} m "
        f"({scores['cells'] * grid.cell_m**2 / 1e6:,.2f} km\N{SUPERSCRIPT TWO}). Errors are prediction minus DTM."
    )
    rows = [
        [title, *(number(scores[prefix + name]) for name in COLUMNS)]
        for prefix, (title, _) in SURFACES.items()
        if f"{prefix}cells" in scores
    ]
    page.table(["", *COLUMNS.values()], rows)
    for note in scores["notes"]:
        page.paragraph(note)
    if min(preview.heights.shape[1:]) > 1 and np.isfinite(preview.heights[1]).any():
        cell_steps_m = np.linalg.norm(grid.metres_per_cell(grid.box).mean(0), axis=0)
        page.figure(_figure(scores, preview.heights, cell_steps_m * preview.stride), "Maps and plots of the errors")
    page.paragraph(
        "The image adds information at the wavelengths where the prediction's error is under the reference's. Flat "
        "ground lies at the DTM's mean height. The DTM's own noise and any misregistration count as errors too. "
        "Khaki marks ground where either raster has no data."
    )
    page.write(path)


def _figure(scores: Mapping[str, Any], heights: np.ndarray, steps_m: np.ndarray) -> Figure:
    predicted, true, _ = heights
    figure = new_figure(10, 7)
    maps, (spectrum, histogram, profile) = figure.subplots(2, 3, gridspec_kw={"height_ratios": (4, 3)})
    width_km, height_km = steps_m * true.shape[::-1] / 1000
    extent = (0, width_km, height_km, 0)
    shades = [_hillshade(surface, steps_m) for surface in (predicted, true)]
    dark, light = _percentiles(shades[1], (0.5, 99.5))
    for axes, shade, title in zip(maps, shades, ("Prediction, lit from the top", "DTM, lit from the top")):
        axes.imshow(shade, cmap="gray", vmin=dark, vmax=light, extent=extent)
        axes.set(title=title, xlabel="km", facecolor=NO_DATA)
    difference = predicted - true
    reach_m = max(_percentiles(np.abs(difference), (99,))[0], 0.01)
    shown = maps[2].imshow(difference, cmap="RdBu_r", vmin=-reach_m, vmax=reach_m, extent=extent)
    maps[2].set(title="Prediction minus DTM", xlabel="km", facecolor=NO_DATA)
    figure.colorbar(shown, ax=maps[2], label="m", shrink=0.7)
    _draw_spectrum(spectrum, scores)
    low, high = _percentiles(difference, (0.2, 99.8))
    histogram.hist(difference[np.isfinite(difference)], bins=60, range=(low - 0.01, high + 0.01), color="C3")
    histogram.set(title="Differences", xlabel="m", yticks=[])
    row = np.argmax(np.isfinite(true).sum(1) * np.hanning(len(true) + 2)[1:-1])
    maps[1].axhline((row + 0.5) * steps_m[1] / 1000, color="cyan", linewidth=1)
    distance_km = (np.arange(true.shape[1]) + 0.5) * steps_m[0] / 1000
    for surface, (label, colour) in zip(heights, (SURFACES[""], ("DTM", "black"), SURFACES["reference_"])):
        if np.isfinite(surface[row]).any():
            profile.plot(distance_km, surface[row], color=colour, label=label, linewidth=1)
    profile.set(title="Profile along the cyan line", xlabel="km", ylabel="Height (m)")
    profile.legend(frameon=False, fontsize="small")
    return figure


def _draw_spectrum(axes: Axes, scores: Mapping[str, Any]) -> None:
    for prefix, (title, colour) in SURFACES.items():
        if bands := [band for band in scores["by_wavelength"] if band.get(f"{prefix}rms_m", 0) > 0]:
            wavelengths_m, errors_m = ([band[key] for band in bands] for key in ("wavelength_m", f"{prefix}rms_m"))
            axes.loglog(wavelengths_m, errors_m, ".-", color=colour, label=title)
            axes.legend(frameon=False, fontsize="small")
    axes.set(title="Error by wavelength", xlabel="Wavelength (m)", ylabel="RMS in one octave (m)")


def _hillshade(heights: np.ndarray, steps_m: np.ndarray) -> np.ndarray:
    """CTX's sun is in the west, and a light across it shows the faults that its own would hide."""
    down, across = np.gradient(heights, steps_m[1], steps_m[0])
    return (1 + down) / np.sqrt(2 * (1 + down * down + across * across))


def _percentiles(values: np.ndarray, shares: tuple[float, ...]) -> np.ndarray:
    known = values[np.isfinite(values)]
    return np.percentile(known if known.size else [0.0], shares)
