"""Second stage of the sun-aware network: how much of each wavelength to believe, and how large the relief is.

It works on cells of 8 pixels. Three surfaces are split into bands: the shading stage's, plain photoclinometry's and
the reference's. The network sees how the bands agree, and returns a weight for each. So it can shrink doubtful
detail, take the gain from the reference's slopes, and mend the reference between its tracks. It also chooses how much
to take out of the detail what the reference's cells already hold: all of it for exact means, less for MOLA.
"""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from marsdem.geo.cells import CELL_PX
from marsdem.networks.operators import Blur, integrate, slopes, smoothers
from marsdem.networks.shading import up
from marsdem.networks.trunk import Trunk

SIGMAS_CELLS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
BANDS = 8
#: Before training: the weight of each of the shading stage's bands.
FIRST_WEIGHTS = (1.0, 1.0, 0.9, 0.6, 0.3, 0.1, 0.0, 0.0)


class Cells(NamedTuple):
    """What the shading stage found, on cells. Heights are in pixels, for a gain of one."""

    heights: Tensor
    image: Tensor
    spread: Tensor
    cover: Tensor
    log_error: Tensor
    log_scale: Tensor


class Reference(NamedTuple):
    """Heights on cells, in pixels about any level, and the ``through_cells`` matrix of each axis. All zero for none."""

    heights: Tensor
    rows: Tensor
    columns: Tensor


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


def _evidence(parts: Tensor, cos: Tensor, sin: Tensor, wide: Blur) -> tuple[list[Tensor], Tensor]:
    """Features from the bands of five surfaces: the image's two, the reference, and those two through its cells.

    Also returns each band's local size.
    """
    size = (wide(parts * parts) + 1e-4).sqrt()
    across, down = slopes(parts)
    # Only slopes along the sun are seen, so agreement is measured on those.
    rises = across * cos + down * sin
    rise_size = (wide(rises * rises) + 1e-5).sqrt()
    shaded, plain, reference, held_shaded, held_plain = (rises / rise_size).split(BANDS, 1)
    pairs = torch.cat([shaded * plain, held_shaded * reference, held_plain * reference], 1)
    log_sizes = rise_size.log().split(BANDS, 1)
    # A misplaced reference differs from the truth by its own slope.
    middle = 2 * BANDS + 3
    tilts = torch.cat([across[:, middle : middle + 1], down[:, middle : middle + 1]], 1)
    shapes = parts / size
    misplacement = wide(shapes[:, middle + BANDS : middle + BANDS + 1] * tilts) / (wide(tilts * tilts) + 1e-5).sqrt()
    features = [
        shapes[:, : 4 * BANDS] * 0.5,
        wide(pairs) * 2,
        (torch.cat(log_sizes[:3], 1) + 2) * 0.5,
        torch.cat([log_sizes[2] - log_sizes[3], log_sizes[2] - log_sizes[4]], 1) * 0.7,
        (size[:, : 3 * BANDS] / rise_size[:, : 3 * BANDS]).log() * 0.7 - 0.5,
        misplacement * 2,
    ]
    return features, size


class AnchoringNet(nn.Module):
    """Weighs the bands of the image's surfaces against those of the reference."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(15 * BANDS + 13, widths=(48, 64, 64), depths=(1, 1, 2), stem_size=1, any_size=True)
        self.head = nn.Conv2d(48, 3 * BANDS + 8, 1)
        nn.init.zeros_(self.head.weight)
        self.head.bias = nn.Parameter(torch.zeros(self.head.out_channels))

    def forward(self, cells: Cells, reference: Reference, conditions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``conditions`` are those of ``marsdem.models.window``.

        Returns:
            On cells: the heights above the reference in pixels, the gain of the detail finer than a cell, and the
            log of the true gain.
        """
        offset, incidence, contrast, reference_px = conditions[:, :, None, None].split(1, 1)
        is_anchored, is_calibrated = (reference_px > 0).float(), (contrast > 0).float()
        cos, sin = torch.cos(offset), torch.sin(offset)
        cover = _half(cells.cover)
        ones, wide = torch.ones_like(cover), Blur(cover, 16)
        local_log_gain = _half(cells.log_scale - cells.spread.log())
        log_prior = wide(local_log_gain)
        plain = integrate(torch.cat([cells.image * cos, cells.image * sin], 1), 64) * CELL_PX
        seen, by_columns = torch.cat([cells.heights, plain], 1), reference.columns.transpose(2, 3)
        parts = bands(torch.cat([seen, reference.heights, reference.rows @ seen @ by_columns], 1)).flatten(1, 2)
        prior = log_prior.exp().expand(-1, 2 * BANDS, -1, -1)
        units = torch.cat([prior, ones.expand(-1, BANDS, -1, -1), prior], 1)
        features, size = _evidence(_half(parts) * units, cos, sin, wide)
        shifts = torch.cat(slopes(reference.heights), 1)
        features += [
            torch.tanh(_half(shifts)),
            cover,
            log_prior + 2.5,
            _half(cells.log_error) + 1,
            Blur(cover, 4)(local_log_gain) - log_prior,
            _half(cells.spread).log(),
            ones * is_calibrated,
            is_calibrated * ((contrast / torch.tan(incidence) + 1e-6).log() - log_prior + 0.5) * 2,
            ones * is_anchored * ((reference_px + 1).log() - 3),
            ones * (offset * 2 - 0.8),
        ]
        raw = self.head(self.trunk(torch.cat(features, 1))[0]).contiguous()
        log_change = wide(raw[:, :1])
        gain = (log_prior + log_change).exp()
        scale = log_change.exp() * size[:, 2:3] + size[:, 2 * BANDS + 2 : 2 * BANDS + 3]
        # Weights that changed quickly would draw relief of their own.
        fine, shaded, plain_weights, mending, holding = Blur(ones, 1.5)(raw[:, 2:]).split(
            [1, BANDS, BANDS, BANDS + 2, 3], 1
        )
        weights = [
            (shaded + shaded.new_tensor(FIRST_WEIGHTS).view(1, -1, 1, 1)) * gain,
            plain_weights * gain * 0.3,
            mending * 0.5,
            holding + holding.new_tensor([0.7, 0, 0]).view(1, -1, 1, 1),
            raw[:, 1:2] * scale * 0.3,
            fine.exp() * gain,
            log_prior + log_change,
        ]
        drafting, mending, holding, free, fine_gain, log_gain = up(torch.cat(weights, 1), 2).split(
            [2 * BANDS, BANDS + 2, 3, 1, 1, 1], 1
        )
        draft = (drafting * parts[:, : 2 * BANDS]).sum(1, keepdim=True) + Blur(torch.ones_like(free), 1.0)(free)
        held = torch.cat([reference.rows @ draft @ by_columns, reference.rows @ draft, draft @ by_columns], 1)
        mended = mending * torch.cat([parts[:, 2 * BANDS : 3 * BANDS], shifts], 1)
        return draft - (holding * held).sum(1, keepdim=True) + mended.sum(1, keepdim=True), fine_gain, log_gain
