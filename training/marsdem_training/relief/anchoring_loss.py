"""What the anchoring stage is trained on: whole scenes on cells, each with a fresh flawed reference or none."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marsdem.geo.cells import CELL_PX
from marsdem.geo.mars import CTX_PIXEL_M
from marsdem.geo.spline import through_any_cells, through_cells
from marsdem.networks.anchoring import AnchoringNet, Cells, Conditions, Reference
from marsdem.networks.operators import COLUMN_AXIS, ROW_AXIS, enlarge, slopes, smoothers
from marsdem.networks.relief import read_shading
from marsdem.networks.shading import HALF_CELL_PX, ShadingNet
from marsdem_training.relief.fitting import Objective, Pool
from marsdem_training.relief.sources import Example
from marsdem_training.simulator.references import degrade

BATCH = 10
POOL_SEEDS = 700
STEPS_PER_SEED = 20
CELL_M = CELL_PX * CTX_PIXEL_M
#: The shares of examples that have a reference, of those whose cells lie askew, and of images that are calibrated.
ANCHORED_SHARE = 0.8
ASKEW_SHARE = 0.2
CALIBRATED_SHARE = 0.25
#: With no reference the longest wavelengths are unknowable, so what a blur of this size keeps is not scored.
TREND_SIGMA_CELLS = 20.0
#: An error is divided by this power of its baseline. A pure ratio would favour the flattest scenes, and shrink all
#: relief that has no reference to size it.
ANCHORED_POWER = 0.75
UNANCHORED_POWER_DROP = 0.45
#: As a share of a typical baseline. It keeps flat ground from dividing by zero.
LEAST_BASELINE = 0.02


class Truth(NamedTuple):
    """What a scene's cells are scored against.

    The last three are products of the slopes finer than a cell. They give the squared error of that detail for any
    gain, without the detail itself.
    """

    heights: Tensor
    weight: Tensor
    predicted_squared: Tensor
    predicted_by_true: Tensor
    true_squared: Tensor


class Summary(NamedTuple):
    """A scene on cells: ``Cells`` and then ``Truth`` stacked (C, H, W), with the scalars of its ``Example``."""

    maps: Tensor
    sun_offset_rad: Tensor
    incidence_rad: Tensor
    contrast: Tensor
    gain: Tensor


TRUE_HEIGHTS_CHANNEL = len(Cells._fields)


@torch.no_grad()
def summarise(network: ShadingNet, example: Example) -> Summary:
    """Run the finished first stage on a scene, and keep only what the second needs."""
    device = next(network.parameters()).device
    cells, heights, _ = read_shading(
        network, *(part.to(device) for part in (example.image, example.valid, example.sun))
    )
    both = torch.cat([heights.cpu(), functional.avg_pool2d(example.heights, 2)], 1)
    coarse = functional.avg_pool2d(both, HALF_CELL_PX)
    across, down = slopes((both - enlarge(coarse, both, HALF_CELL_PX)) / 2)
    predicted, true = 0, 1

    def product(first: int, second: int) -> Tensor:
        products = across[:, [first]] * across[:, [second]] + down[:, [first]] * down[:, [second]]
        return functional.avg_pool2d(products, HALF_CELL_PX)

    truth = Truth(
        heights=coarse[:, [true]],
        weight=functional.avg_pool2d(example.weight, CELL_PX),
        predicted_squared=product(predicted, predicted),
        predicted_by_true=product(predicted, true),
        true_squared=product(true, true),
    )
    maps = torch.cat([*(found.cpu() for found in cells), *truth], 1)
    return Summary(maps[0], *torch.tensor([*example.sun[0], example.contrast, example.gain]))


def anchoring_objective(network: AnchoringNet, summaries: Callable[[int], list[Summary]], first_seed: int) -> Objective:
    """The losses of the second stage: errors as shares of what the reference alone would leave."""
    device = next(network.parameters()).device
    pool = Pool(summaries, first_seed, POOL_SEEDS, STEPS_PER_SEED)

    def losses(step: int, random: np.random.Generator) -> dict[str, Tensor]:
        drawn = pool.draw(step, BATCH, random)
        shape = _crop_shape(drawn[0].maps.shape[1], random)
        items = [_item(summary, shape, random) for summary in drawn]
        maps, conditions, gain, *reference_parts = (torch.stack(parts).to(device) for parts in zip(*items))
        channels = maps.split(1, 1)
        cells = Cells(*channels[:TRUE_HEIGHTS_CHANNEL])
        truth = Truth(*channels[TRUE_HEIGHTS_CHANNEL:])
        reference = Reference(*reference_parts)
        detail, fine_gain, log_gain = network(cells, reference, conditions)
        is_unanchored = Conditions.of(conditions).reference_cell_px == 0

        def rms(squares: Tensor) -> Tensor:
            total_weight = truth.weight.sum((1, 2, 3)).clamp(min=1)
            return ((squares * truth.weight).sum((1, 2, 3)) / total_weight + 1e-10).sqrt()

        def share(error: Tensor, baseline: Tensor, typical: float) -> Tensor:
            power = ANCHORED_POWER - UNANCHORED_POWER_DROP * is_unanchored.flatten().float()
            return (rms(error) / ((rms(baseline) / typical + LEAST_BASELINE) ** power * typical)).mean()

        true_detail = truth.heights - reference.heights
        error_and_baseline = torch.cat([detail - true_detail, true_detail], 1)
        error_and_baseline = error_and_baseline - _trend(error_and_baseline) * is_unanchored
        across, down = slopes(error_and_baseline)
        height_error, height_baseline = (error_and_baseline**2).split(1, 1)
        slope_error, slope_baseline = (across * across + down * down).split(1, 1)
        fine_error = fine_gain * fine_gain * truth.predicted_squared - 2 * fine_gain * truth.predicted_by_true
        fine_error = (fine_error + truth.true_squared).clamp(min=0)
        return {
            "heights": share(height_error, height_baseline, typical=1.5),
            "slopes": 0.7 * share(slope_error, slope_baseline, typical=0.5),
            "fine": 0.3 * share(fine_error, truth.true_squared, typical=0.04),
            "gain": 0.3 * (log_gain - gain.log()).abs().mean(),
        }

    return losses


def _trend(maps: Tensor) -> Tensor:
    rows = smoothers(maps, ROW_AXIS, (TREND_SIGMA_CELLS,), keep_trends=True)[0]
    columns = smoothers(maps, COLUMN_AXIS, (TREND_SIGMA_CELLS,), keep_trends=True)[0]
    return rows @ maps @ columns.t()


def _crop_shape(scene_cells: int, random: np.random.Generator) -> list[int]:
    """Even sides, from half of the scene to all of it."""
    return [min(scene_cells, 2 * int(random.integers(scene_cells // 4, int(scene_cells * 0.55)))) for _ in range(2)]


def _item(summary: Summary, shape: list[int], random: np.random.Generator) -> list[Tensor]:
    """A crop from a corner of its scene, then its conditions, its true gain and the parts of its ``Reference``."""
    rows, columns = shape
    top, left = ((summary.maps.shape[1] - extent) * random.integers(2) for extent in shape)
    crop = summary.maps[:, top : top + rows, left : left + columns].clone()
    if random.random() < ANCHORED_SHARE:
        heights, positions, cell_m = degrade(crop[TRUE_HEIGHTS_CHANNEL].numpy(), CELL_M, random)
        crop[TRUE_HEIGHTS_CHANNEL] -= float(heights.mean())
        if random.random() < ASKEW_SHARE:
            matrices = [through_any_cells(extent, cell_m / CELL_M) for extent in shape]
        else:
            column_positions, row_positions = positions
            matrices = [through_cells(row_positions[:, 0]), through_cells(column_positions[0])]
        reference = [heights - heights.mean(), *matrices]
    else:
        cell_m = 0.0
        reference = [np.zeros(sides, np.float32) for sides in ((rows, columns), (rows, rows), (columns, columns))]
    contrast = summary.contrast * (random.random() < CALIBRATED_SHARE)
    conditions = torch.tensor([summary.sun_offset_rad, summary.incidence_rad, contrast, cell_m / CTX_PIXEL_M])
    return [crop, conditions, summary.gain.view(1, 1, 1), *(torch.from_numpy(part)[None] for part in reference)]
