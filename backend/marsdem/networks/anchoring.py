"""Second stage of the sun-aware network: how much of each wavelength to believe, and how large the relief is.

It works on cells of 8 pixels. Three surfaces are split into bands: the shading stage's, plain photoclinometry's and
the reference's. The network sees how the bands agree, and returns a weight for each, so it can shrink doubtful
detail, take the gain from the reference's slopes and mend the reference between its tracks.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from marsdem.networks.operators import Blur, integrate, slopes, smoothers
from marsdem.networks.shading import up
from marsdem.networks.trunk import Trunk

CELL_PX = 8
SIGMAS_CELLS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
BANDS = 8


class Cells(NamedTuple):
    """What the shading stage found, on cells. Heights are in pixels, for a gain of one."""

    heights: Tensor
    image: Tensor
    spread: Tensor
    cover: Tensor
    log_error: Tensor
    log_scale: Tensor


def bands(surfaces: Tensor) -> Tensor:
    """(N, S, H, W) to (N, S, 8, H, W): six octaves, then the ridges that run along the columns and along the rows."""
    rows = smoothers(surfaces, 2, SIGMAS_CELLS, keep_trends=True)
    columns = smoothers(surfaces, 3, SIGMAS_CELLS, keep_trends=True).transpose(1, 2)
    surfaces = surfaces[:, :, None]
    smoothed_rows = rows @ surfaces
    smooth = smoothed_rows @ columns
    octaves = torch.cat([surfaces, smooth[:, :, :-1]], 2) - smooth
    upright = smoothed_rows[:, :, 3:4] @ (columns[2] - columns[4])
    level = (smoothed_rows[:, :, 2:3] - smoothed_rows[:, :, 4:5]) @ columns[3]
    return torch.cat([octaves, upright, level], 2)


def _half(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 2)


class AnchoringNet(nn.Module):
    """Weighs the bands of the image's surfaces against those of the reference."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(13 * BANDS + 13, widths=(48, 64, 64), depths=(1, 1, 2), stem_size=1, any_size=True)
        self.head = nn.Conv2d(48, 3 * BANDS + 6, 1)
        nn.init.zeros_(self.head.weight)
        self.head.bias = nn.Parameter(torch.zeros(self.head.out_channels))

    def forward(self, cells: Cells, reference: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Take the reference in pixels about any level, and ``marsdem.models.window.conditions``.

        Returns:
            On cells: the heights above the reference in pixels, the gain of the detail finer than a cell, the log of
            the true gain, and the log of the expected height error in pixels.
        """
        offset, incidence, contrast, reference_px = conditions[:, :, None, None].split(1, 1)
        is_anchored, is_calibrated = (reference_px > 0).float(), (contrast > 0).float()
        cos, sin = torch.cos(offset), torch.sin(offset)
        plain = integrate(torch.cat([cells.image * cos, cells.image * sin], 1), 64) * CELL_PX
        parts = bands(torch.cat([cells.heights, plain, reference], 1))
        maps = parts.flatten(1, 2)
        cover = _half(cells.cover)
        wide, near = Blur(cover, 16), Blur(cover, 4)
        log_gain = wide(_half(cells.log_scale - cells.spread.log()))
        prior = log_gain.exp()
        units = torch.cat([prior.expand(-1, 2 * BANDS, -1, -1), torch.ones_like(prior).expand(-1, BANDS, -1, -1)], 1)

        # Only slopes along the sun are seen, so agreement is measured on those.
        across, down = slopes(maps)
        rises = _half(across * cos + down * sin) * units / CELL_PX
        rise_size = (wide(rises * rises) + 1e-8).sqrt()
        rises = rises / rise_size
        agreement = wide(rises * torch.cat([rises[:, BANDS:], rises[:, :BANDS]], 1))
        coarse = _half(maps) * units
        size = (wide(coarse * coarse) + 1e-4).sqrt()
        coarse = coarse / size

        # A misplaced reference differs from the truth by its own slope.
        shifts = torch.cat(slopes(reference), 1)
        middle = coarse[:, 2:3] + coarse[:, 3:4]
        middle_shifts = _half(
            torch.cat([across[:, 2 * BANDS + 3 : 2 * BANDS + 4], down[:, 2 * BANDS + 3 : 2 * BANDS + 4]], 1)
        )
        misplacement = wide(middle * middle_shifts / (wide(middle_shifts * middle_shifts) + 1e-6).sqrt())

        ones = torch.ones_like(cover)
        seen, _, referenced = rise_size.log().split(BANDS, 1)
        features = [
            coarse * 0.5,
            agreement * 2,
            (rise_size.log() + 4.5) * 0.5,
            (size.log() - rise_size.log() - 3) * 0.5,
            (referenced - seen) * is_anchored * 0.7,
            misplacement * 2,
            torch.tanh(_half(shifts)),
            cover,
            log_gain + 2.5,
            _half(cells.log_error) + 1,
            near(_half(cells.log_scale - cells.spread.log())) - log_gain,
            _half(cells.spread).log(),
            ones * is_calibrated,
            is_calibrated * ((contrast / torch.tan(incidence) + 1e-6).log() - log_gain + 0.5) * 2,
            ones * is_anchored * ((reference_px + 1).log() - 3),
            ones * (offset * 2 - 0.8),
        ]
        raw = self.head(self.trunk(torch.cat(features, 1))[0]).float().contiguous()
        log_gain = log_gain + wide(raw[:, :1])
        gain = log_gain.exp()
        scale = gain / prior * size[:, 2:3] + size[:, 2 * BANDS + 2 : 2 * BANDS + 3]
        # Weights that changed quickly would draw relief of their own.
        weights = Blur(ones, 1.5)(raw[:, 3:])
        fine, shaded, plain_weights, mending, shifting = weights.split([1, BANDS, BANDS, BANDS, 2], 1)
        start = weights.new_tensor([0.8, 0.8, 0.5, 0.2, 0.1, 0, 0, 0]).view(1, -1, 1, 1)
        weights = up(
            torch.cat(
                [(shaded + start) * gain, plain_weights * gain * 0.3, mending * 0.5, shifting, fine.exp() * gain], 1
            ),
            2,
        )
        detail = (weights[:, :-1] * torch.cat([maps, shifts], 1)).sum(1, keepdim=True)
        free, log_error, log_gain = up(
            torch.cat([raw[:, 1:2] * scale * 0.3, raw[:, 2:3] + scale.detach().log(), log_gain], 1), 2
        ).split(1, 1)
        return detail + Blur(torch.ones_like(free), 1.0)(free), weights[:, -1:], log_gain, log_error
