"""What the anchoring stage is trained on: whole scenes on cells, each with a fresh flawed reference or none."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marsdem.networks.anchoring import CELL_PX, AnchoringNet, Cells
from marsdem.networks.operators import enlarge, slopes, smoothers
from marsdem.networks.relief import read_shading
from marsdem.networks.shading import ShadingNet
from marsdem_training.relief.fitting import Objective, Pool
from marsdem_training.relief.sources import Example
from marsdem_training.simulator.references import degrade
from marsdem_training.simulator.scene import PIXEL_SIZE_M

BATCH = 12
Summary = tuple[Tensor, Tensor]


@torch.no_grad()
def summarise(network: ShadingNet, example: Example) -> Summary:
    """A scene on cells: the first stage's findings, the truth, its weight, and three products of the fine slopes.

    The products give the squared error of the detail finer than a cell, for any gain, without that detail.
    """
    device = next(network.parameters()).device
    cells, heights, _ = read_shading(
        network, example.image.to(device), example.valid.to(device), example.sun.to(device)
    )
    both = torch.cat([heights.cpu(), functional.avg_pool2d(example.heights, 2)], 1)
    coarse = functional.avg_pool2d(both, 4)
    across, down = slopes((both - enlarge(coarse, both, 4)) / 2)
    products = torch.cat(
        [across[:, [i]] * across[:, [j]] + down[:, [i]] * down[:, [j]] for i, j in ((0, 0), (0, 1), (1, 1))], 1
    )
    weight = functional.avg_pool2d(example.weight.clamp(max=1), CELL_PX)
    maps = torch.cat([torch.cat(list(cells), 1).cpu(), coarse[:, 1:], weight, functional.avg_pool2d(products, 4)], 1)
    return maps[0], torch.tensor([*example.sun[0], example.contrast, example.gain])


def _batch(drawn: list[Summary], random: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Crops that keep a corner of their scene, with their references, conditions and true gains."""
    full = drawn[0][0].shape[1]
    rows, columns = (int(min(full, 2 * random.integers(full // 4, full * 0.6))) for _ in range(2))
    crops, references, conditions = [], [], []
    for maps, (offset, incidence, contrast, _) in drawn:
        top, left = (full - rows) * random.integers(2), (full - columns) * random.integers(2)
        crops.append(maps[:, top : top + rows, left : left + columns])
        reference, cell_m = np.zeros((rows, columns), np.float32), 0.0
        if random.random() < 0.75:
            reference, cell_m = degrade(crops[-1][6].numpy(), CELL_PX * PIXEL_SIZE_M, random)
        references.append(torch.from_numpy(reference - reference.mean() * (cell_m > 0)))
        crops[-1] = crops[-1].clone()
        crops[-1][6] -= float(reference.mean())
        conditions.append([offset, incidence, contrast * (random.random() < 0.25), cell_m / PIXEL_SIZE_M])
    gains = torch.stack([facts[3] for _, facts in drawn]).view(-1, 1, 1, 1)
    return torch.stack(crops), torch.stack(references)[:, None], torch.tensor(conditions, dtype=torch.float32), gains


def anchoring_objective(network: AnchoringNet, summaries: Callable[[int], list[Summary]], first_seed: int) -> Objective:
    """The losses of the second stage: errors as shares of what the reference alone would leave."""
    device = next(network.parameters()).device
    pool = Pool(summaries, first_seed, size=700, steps_per_seed=20)

    def losses(step: int, random: np.random.Generator) -> dict[str, Tensor]:
        maps, reference, conditions, gain = (part.to(device) for part in _batch(pool.draw(step, BATCH, random), random))
        *found, truth, weight, seen, shared, real = maps.split(1, 1)
        detail, fine_gain, log_gain, log_error = network(Cells(*found), reference, conditions)
        is_free = (conditions[:, 3] == 0).view(-1, 1, 1, 1)

        def rms(squares: Tensor) -> Tensor:
            return ((squares * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1) + 1e-10).sqrt()

        def share(error: Tensor, baseline: Tensor, typical: float) -> Tensor:
            # A pure ratio would favour the flattest scenes, and shrink all relief that has no reference to size it.
            power = 0.85 - 0.35 * is_free.flatten().float()
            return (rms(error) / ((rms(baseline) / typical + 0.02) ** power * typical)).mean()

        # With no reference the longest wavelengths are unknowable, so only the rest is scored.
        pair = torch.cat([detail - (truth - reference), truth - reference], 1)
        trend = smoothers(pair, 2, (20.0,), True)[0] @ pair @ smoothers(pair, 3, (20.0,), True)[0].t()
        pair = pair - trend * is_free
        across, down = slopes(pair)
        tilts = across * across + down * down
        fine_error = (fine_gain * fine_gain * seen - 2 * fine_gain * shared + real).clamp(min=0)
        return {
            "heights": share(pair[:, :1] ** 2, pair[:, 1:] ** 2, 1.5),
            "slopes": 0.7 * share(tilts[:, :1], tilts[:, 1:], 0.5),
            "fine": 0.3 * share(fine_error, real, 0.04),
            "gain": 0.3 * (log_gain - gain.log()).abs().mean(),
            "doubt": 0.03 * (pair[:, :1].detach().abs() * (-log_error).exp() + log_error).mean(),
        }

    return losses
