"""What the anchoring stage is trained on: whole scenes on cells, each with a fresh flawed reference or none."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marsdem.geo.cells import CELL_PX
from marsdem.geo.spline import through_any_cells, through_cells
from marsdem.networks.anchoring import AnchoringNet, Cells, Reference
from marsdem.networks.operators import enlarge, slopes, smoothers
from marsdem.networks.relief import read_shading
from marsdem.networks.shading import ShadingNet
from marsdem_training.relief.fitting import Objective, Pool
from marsdem_training.relief.sources import Example
from marsdem_training.simulator.references import degrade
from marsdem_training.simulator.scene import PIXEL_SIZE_M

BATCH = 10
CELL_M = CELL_PX * PIXEL_SIZE_M
#: The true heights' channel in a summary.
TRUTH = len(Cells._fields)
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
    weight = functional.avg_pool2d(example.weight, CELL_PX)
    maps = torch.cat([torch.cat(list(cells), 1).cpu(), coarse[:, 1:], weight, functional.avg_pool2d(products, 4)], 1)
    return maps[0], torch.tensor([*example.sun[0], example.contrast, example.gain])


def _batch(drawn: list[Summary], random: np.random.Generator) -> list[Tensor]:
    """Crops that keep a corner of their scene, with their conditions, true gains and references."""
    full = drawn[0][0].shape[1]
    shape = [min(full, 2 * int(random.integers(full // 4, int(full * 0.55)))) for _ in range(2)]
    items = []
    for maps, (offset, incidence, contrast, gain) in drawn:
        top, left = ((full - extent) * random.integers(2) for extent in shape)
        crop = maps[:, top : top + shape[0], left : left + shape[1]].clone()
        reference, cell_m = [np.zeros(size, np.float32) for size in (shape, shape[:1] * 2, shape[1:] * 2)], 0.0
        if random.random() < 0.8:
            heights, positions, cell_m = degrade(crop[TRUTH].numpy(), CELL_M, random)
            crop[TRUTH] -= float(heights.mean())
            reference = [heights - heights.mean(), through_cells(positions[1, :, 0]), through_cells(positions[0, 0])]
            if random.random() < 0.2:
                reference[1:] = (through_any_cells(extent, cell_m / CELL_M) for extent in shape)
        conditions = torch.tensor([offset, incidence, contrast * (random.random() < 0.25), cell_m / PIXEL_SIZE_M])
        items.append([crop, conditions, gain.view(1, 1, 1), *(torch.from_numpy(part)[None] for part in reference)])
    return [torch.stack(parts) for parts in zip(*items)]


def anchoring_objective(network: AnchoringNet, summaries: Callable[[int], list[Summary]], first_seed: int) -> Objective:
    """The losses of the second stage: errors as shares of what the reference alone would leave."""
    device = next(network.parameters()).device
    pool = Pool(summaries, first_seed, size=700, steps_per_seed=20)

    def losses(step: int, random: np.random.Generator) -> dict[str, Tensor]:
        maps, conditions, gain, *given = (part.to(device) for part in _batch(pool.draw(step, BATCH, random), random))
        *found, truth, weight, seen, shared, real = maps.split(1, 1)
        detail, fine_gain, log_gain = network(Cells(*found), Reference(*given), conditions)
        is_free = (conditions[:, 3] == 0).view(-1, 1, 1, 1)

        def rms(squares: Tensor) -> Tensor:
            return ((squares * weight).sum((1, 2, 3)) / weight.sum((1, 2, 3)).clamp(min=1) + 1e-10).sqrt()

        def share(error: Tensor, baseline: Tensor, typical: float) -> Tensor:
            # A pure ratio would favour the flattest scenes, and shrink all relief that has no reference to size it.
            power = 0.75 - 0.45 * is_free.flatten().float()
            return (rms(error) / ((rms(baseline) / typical + 0.02) ** power * typical)).mean()

        # With no reference the longest wavelengths are unknowable, so only the rest is scored.
        pair = torch.cat([detail - (truth - given[0]), truth - given[0]], 1)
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
        }

    return losses
