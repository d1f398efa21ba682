"""The light U-Net that both stages of the sun-aware network are built on."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    """A convolution added to its input, in the order that ONNX Runtime fuses into one kernel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = _convolution(width, width)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.relu(self.convolution(maps) + maps)


class Trunk(nn.Module):
    """Halves its maps once a width after the first. Widths in multiples of 16 fill the CPU's vector blocks."""

    def __init__(
        self, inputs: int, widths: tuple[int, ...], depths: tuple[int, ...], stem_size: int = 3, any_size: bool = False
    ) -> None:
        super().__init__()
        self.any_size = any_size  # Cropping after each enlargement is slow on large maps.
        entries = [_convolution(inputs, widths[0], stem_size)]
        entries += [_convolution(narrow, wide, stride=2) for narrow, wide in zip(widths, widths[1:])]
        self.down = nn.ModuleList(
            nn.Sequential(entry, nn.ReLU(), *(Residual(width) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths)
        )
        self.narrow = nn.ModuleList(_convolution(wide, narrow, 1) for narrow, wide in zip(widths, widths[1:]))
        self.up = nn.ModuleList(Residual(width) for width in widths[:-1])

    def forward(self, maps: Tensor) -> list[Tensor]:
        """The decoder's maps at every level, finest first."""
        levels = []
        for stage in self.down:
            maps = stage(maps)
            levels.append(maps)
        for level in reversed(range(len(self.up))):
            context = functional.interpolate(self.narrow[level](levels[level + 1]), scale_factor=2.0, mode="nearest")
            if self.any_size:
                context = context[..., : levels[level].shape[2], : levels[level].shape[3]]
            levels[level] = self.up[level](levels[level] + context)
        return levels
