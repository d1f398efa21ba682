"""The report's plots."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from marsdem.export.checkpoint import load_checkpoint, unet_from
from marsdem.models.preprocess import normalise_patch
from marsdem.page import new_figure
from marsdem_training.data import Split
from marsdem_training.data.labels import relative_elevation
from marsdem_training.unet.training import History

PANEL_PATCHES = 5


def training_curves(histories: Mapping[str, History], flat_rmse_m: float) -> Figure:
    """Loss and validation RMSE by epoch."""
    figure = new_figure(10, 3.6)
    loss, rmse = figure.subplots(1, 2)
    for axes, key, label in (
        (loss, "loss", "Training loss (each recipe's own)"),
        (rmse, "rmse_m", "Validation RMSE (m)"),
    ):
        for name, history in histories.items():
            axes.plot([row["epoch"] for row in history], [row[key] for row in history], ".-", label=name)
        axes.set(xlabel="Epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    rmse.axhline(flat_rmse_m, color="black", linestyle=":", label="flat ground")
    low, high = rmse.get_ylim()
    rmse.set_ylim(min(low, 0.9 * flat_rmse_m), min(max(high, 1.05 * flat_rmse_m), 2 * flat_rmse_m))
    figure.legend(*rmse.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def ablation_curves(ours_m: Mapping[int, float], published_m: Mapping[int, float], flat_rmse_m: float) -> Figure:
    """RMSE by depth. The two runs have separate axes, since their data may differ."""
    figure = new_figure(10, 3)
    ours, published = figure.subplots(1, 2)
    for axes, rmse_m, title in ((ours, ours_m, "This run"), (published, published_m, "Published, on MCTED")):
        axes.plot(list(rmse_m), list(rmse_m.values()), "o-")
        axes.set(title=title, xlabel="Encoder blocks", ylabel="Validation RMSE (m)", xticks=list(rmse_m))
    ours.axhline(flat_rmse_m, color="black", linestyle=":", label="flat ground")
    ours.legend(frameon=False, loc="lower right")
    ours.set_ylim(0, 1.1 * max(flat_rmse_m, *ours_m.values()))  # From zero, so that noise does not pass for a trend.
    published.set_ylim(0, 1.1 * max(published_m.values()))
    return figure


@torch.no_grad()
def patch_panel(checkpoint: Path, split: Split) -> Figure:
    """Image, prediction and truth for evenly spaced patches, each pair on one colour scale."""
    network = unet_from(load_checkpoint(checkpoint), checkpoint)[0]
    indices = np.unique(np.linspace(0, len(split) - 1, PANEL_PATCHES).astype(int))
    figure = new_figure(10, 6.6)
    grid = figure.subplots(3, len(indices), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for column, index in zip(grid.T, indices):
        patch = split[index]
        image = normalise_patch(patch.image)
        truth = relative_elevation(patch)
        reach_m = max(float(np.percentile(np.abs(truth), 99)), 0.1)
        column[0].imshow(image, cmap="gray")
        predicted = network(torch.from_numpy(image)[None, None])[0, 0].numpy()
        for axes, heights in zip(column[1:], (predicted, np.where(patch.valid, truth, np.nan))):
            shown = axes.imshow(heights, cmap="viridis", vmin=-reach_m, vmax=reach_m)
        figure.colorbar(shown, ax=column[2], location="bottom", label="m")
    for axes, label in zip(grid[:, 0], ("Image", "Prediction", "Truth")):
        axes.set_ylabel(label)
    return figure
