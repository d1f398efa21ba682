"""What the shading stage is trained on: crops, and gradient errors before and after integration."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marsdem.networks.operators import Blur, integrate, slopes
from marsdem.networks.shading import MEAN_SIGMA_CELLS, ShadingNet, equalise, up
from marsdem_training.relief.fitting import Objective, Pool
from marsdem_training.relief.sources import Example, Source

# Small crops learn textures fastest; large ones teach context. The pixels of a step stay the same.
CROPS = ((96, 32), (128, 18), (192, 8))


def _prepare(example: Example) -> tuple[Tensor, Tensor]:
    """Half-size maps: five image channels, two target gradients, the weight and the log of the slope unit."""
    channels, spread, cover = equalise(example.image, example.valid)
    gradients = functional.avg_pool2d(torch.cat(slopes(example.heights), 1), 2)
    # The image has lost its local mean, and the slope that went with it.
    gradients = gradients - up(Blur(cover, MEAN_SIGMA_CELLS)(functional.avg_pool2d(gradients, 4)), 4)
    unit = up(spread, 4) * example.gain
    maps = torch.cat(
        [channels, (gradients / unit).clamp(-12, 12), functional.avg_pool2d(example.weight, 2), unit.log()], 1
    )
    return maps[0].half(), example.sun[0]


def shading_objective(network: ShadingNet, source: Source, first_seed: int, steps: int, bfloat16: bool) -> Objective:
    """The losses of the first stage."""
    device = next(network.parameters()).device
    pool = Pool(lambda seed: [_prepare(example) for example in source(seed)], first_seed, size=400, steps_per_seed=12)

    def losses(step: int, random: np.random.Generator) -> dict[str, Tensor]:
        crop_px, count = CROPS[min(2, int(3.5 * step / steps))]
        side, crops = crop_px // 2, []
        drawn = pool.draw(step, count, random)
        for maps, _ in drawn:
            top, left = random.integers(0, maps.shape[1] - side + 1, 2)
            crops.append(maps[:, top : top + side, left : left + side])
        channels, target, weight, log_unit = torch.stack(crops).to(device, torch.float32).split([5, 2, 1, 1], 1)
        with torch.autocast(device.type, torch.bfloat16, bfloat16):
            suns = torch.stack([sun for _, sun in drawn]).to(device)
            gradients, log_error, log_scale = network(channels.contiguous(memory_format=torch.channels_last), suns)
        error = (gradients.contiguous() - target) * (weight > 0)
        weight = weight / weight.mean().clamp(min=1e-3)
        surface, heights = error.new_zeros(()), integrate(error, 32)
        for level in range(4):
            level_weight = functional.avg_pool2d(weight, 2**level)
            surface = surface + (torch.cat(slopes(heights), 1).abs() * level_weight).mean() * 1.3**level
            heights = functional.avg_pool2d(heights, 2) / 2
        cell_error = functional.avg_pool2d(error.detach().abs().mean(1, keepdim=True), 4)
        return {
            "gradients": (error.abs() * weight).mean(),
            "surface": surface,
            "doubt": 0.1 * (cell_error * (-log_error).exp() + log_error).mean(),
            "scale": 0.15 * (log_scale - functional.avg_pool2d(log_unit, 4)).abs().mean(),
        }

    return losses
