"""What the shading stage is trained on: crops, and gradient errors before and after integration."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marsdem.networks.operators import Blur, integrate, slopes, upsample
from marsdem.networks.shading import HALF_CELL_PX, IMAGE_CHANNELS, MEAN_SIGMA_CELLS, ShadingNet, equalise
from marsdem_training.relief.fitting import Objective, Pool
from marsdem_training.relief.sources import Example, Source

#: The side and number of a step's crops, as training goes on. Small crops learn textures fastest, and large ones teach
#: context. The pixels of a step stay the same.
CROPS = ((96, 32), (128, 18), (192, 8))
#: Each kind of crop but the last is used for the steps over this.
CROP_PERIODS = 3.5
POOL_SEEDS = 400
STEPS_PER_SEED = 12
#: In units of the local spread. Steeper ground is in shadow, where nothing can be learnt.
STEEPEST_TARGET = 12
#: The surface's error is taken at this many halvings, each counting this much more than the last.
SURFACE_LEVELS = 4
SURFACE_LEVEL_WEIGHT = 1.3
SURFACE_REACH_PX = 32
#: The weights of the losses that train the two outputs on cells.
ERROR_WEIGHT = 0.1
SCALE_WEIGHT = 0.15


class _Maps(NamedTuple):
    """An example at half size. ``log_unit`` is the log of the slope that one unit of ``target`` stands for."""

    channels: Tensor
    target: Tensor
    weight: Tensor
    log_unit: Tensor


MAP_CHANNELS = (IMAGE_CHANNELS, 2, 1, 1)


def shading_objective(network: ShadingNet, source: Source, first_seed: int, steps: int, bfloat16: bool) -> Objective:
    """The losses of the first stage, for a run of so many ``steps``."""
    device = next(network.parameters()).device
    pool = Pool(lambda seed: [_prepare(example) for example in source(seed)], first_seed, POOL_SEEDS, STEPS_PER_SEED)

    def losses(step: int, random: np.random.Generator) -> dict[str, Tensor]:
        crop_px, count = CROPS[min(len(CROPS) - 1, int(CROP_PERIODS * step / steps))]
        drawn = pool.draw(step, count, random)
        crops = torch.stack([_crop(stacked, crop_px // 2, random) for stacked, _ in drawn])
        maps = _Maps(*crops.to(device, torch.float32).split(MAP_CHANNELS, 1))
        suns = torch.stack([sun for _, sun in drawn]).to(device)
        with torch.autocast(device.type, torch.bfloat16, bfloat16):
            gradients, log_error, log_scale = network(maps.channels.contiguous(memory_format=torch.channels_last), suns)
        error = (gradients.contiguous() - maps.target) * (maps.weight > 0)
        weight = maps.weight / maps.weight.mean().clamp(min=1e-3)
        surface = _surface_loss(error, weight)
        cell_error = functional.avg_pool2d(error.detach().abs().mean(1, keepdim=True), HALF_CELL_PX)
        return {
            "gradients": (error.abs() * weight).mean(),
            "surface": surface,
            "error": ERROR_WEIGHT * (cell_error * (-log_error).exp() + log_error).mean(),  # Laplace's likelihood.
            "scale": SCALE_WEIGHT * (log_scale - functional.avg_pool2d(maps.log_unit, HALF_CELL_PX)).abs().mean(),
        }

    return losses


def _prepare(example: Example) -> tuple[Tensor, Tensor]:
    """``_Maps`` stacked in half precision, which keeps the pool small, and the sun."""
    channels, spread, cover = equalise(example.image, example.valid)
    gradients = functional.avg_pool2d(torch.cat(slopes(example.heights), 1), 2)
    # The image has lost its local mean, and the slope that went with it.
    mean_gradients = Blur(cover, MEAN_SIGMA_CELLS)(functional.avg_pool2d(gradients, HALF_CELL_PX))
    gradients = gradients - upsample(mean_gradients, HALF_CELL_PX)
    unit = upsample(spread, HALF_CELL_PX) * example.gain
    target = (gradients / unit).clamp(-STEEPEST_TARGET, STEEPEST_TARGET)
    maps = _Maps(channels, target, functional.avg_pool2d(example.weight, 2), unit.log())
    return torch.cat(list(maps), 1)[0].half(), example.sun[0]


def _crop(maps: Tensor, side: int, random: np.random.Generator) -> Tensor:
    top, left = random.integers(0, maps.shape[1] - side + 1, 2)
    return maps[:, top : top + side, left : left + side]


def _surface_loss(gradient_error: Tensor, weight: Tensor) -> Tensor:
    """The slope error that is left after integration, over several baselines."""
    loss = gradient_error.new_zeros(())
    heights = integrate(gradient_error, SURFACE_REACH_PX)
    for level in range(SURFACE_LEVELS):
        level_weight = functional.avg_pool2d(weight, 2**level)
        loss = loss + (torch.cat(slopes(heights), 1).abs() * level_weight).mean() * SURFACE_LEVEL_WEIGHT**level
        heights = functional.avg_pool2d(heights, 2) / 2
    return loss
