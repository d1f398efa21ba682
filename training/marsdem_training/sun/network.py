"""The network behind ``marsdem.sun.landforms``."""

from __future__ import annotations

import torch
from torch import Tensor, nn

#: The channels, kernel and stride of each convolution. Together they see about 400 m of ground.
LAYERS = ((16, 4, 2), (24, 3, 1), (32, 3, 2), (32, 3, 2), (32, 3, 1))


class SideNet(nn.Module):
    """Says whether a texture is lit from the left or from the right."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 1
        for outputs, kernel, stride in LAYERS:
            layers += [nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]
            inputs = outputs
        self.plausibility = nn.Sequential(*layers, nn.Conv2d(inputs, 1, 1, bias=False))

    def forward(self, texture: Tensor) -> Tensor:
        """From textures (N, 1, H, W), the log odds (N,) of the left. A half turn changes only their sign."""
        both = torch.cat([texture, texture.flip(2, 3)])
        upright, turned = self.plausibility(both).float().mean((1, 2, 3)).reshape(2, -1)
        return upright - turned
