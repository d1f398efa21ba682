"""First stage of the sun-aware network: surface gradients from shading, up to one unknown gain."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from marsdem.networks.operators import Blur
from marsdem.networks.trunk import Trunk

MEAN_SIGMA_CELLS = 10.0
SPREAD_SIGMA_CELLS = 6.0


def up(maps: Tensor, factor: float) -> Tensor:
    """Bilinear enlargement."""
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")


def equalise(image: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Bring every neighbourhood to one contrast, so that faint craters count as much as bright cliffs.

    Returns:
        The network's image channels at half size (2 x 2 pixels, then validity), and on cells of 8 pixels the local
        spread that they were divided by and the share of valid pixels.
    """
    whole = (functional.avg_pool2d(valid, 2) > 0.99).to(image.dtype)
    quads = functional.pixel_unshuffle(image, 2)
    cover = functional.avg_pool2d(whole, 4)
    total = functional.avg_pool2d(quads * whole, 4).mean(1, keepdim=True)
    mean = Blur(cover, MEAN_SIGMA_CELLS)(total / (cover + 1e-4))
    centred = (quads - up(mean, 4)) * whole
    variance = functional.avg_pool2d(centred * centred, 4).mean(1, keepdim=True) / (cover + 1e-4)
    spread = (Blur(cover, SPREAD_SIGMA_CELLS)(variance) + 4e-4).sqrt()
    return torch.cat([centred * up(1 / spread, 4), whole], 1), spread, cover


class ShadingNet(nn.Module):
    """Tells shading from albedo and noise, and completes the slope that lies across the sun."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(7, widths=(16, 32, 64, 96), depths=(1, 2, 2, 3))
        self.gradients = nn.Conv2d(16, 2, 1)
        self.coarse = nn.Conv2d(64, 2, 1)

    def forward(self, channels: Tensor, sun: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Take ``equalise``'s channels and the sun's (offset, incidence) in radians.

        Returns:
            Gradients at half size, in units of the image's local spread; and on cells, the log of their expected
            error and the log of the true slope that one such unit stands for.
        """
        angles = (sun - sun.new_tensor([0.4, 0.9]))[:, :, None, None] * 4
        levels = self.trunk(torch.cat([channels, angles.expand(-1, -1, *channels.shape[2:])], 1))
        coarse = self.coarse(levels[2]).float()
        return self.gradients(levels[0]).float(), coarse[:, :1] - 1, coarse[:, 1:] - 2.5
