"""Linear operators on maps (N, C, H, W), written as matrices so that they export to ONNX and run fast on any device."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

ROW_AXIS = 2
COLUMN_AXIS = 3
#: A Gaussian's tail is held above exp(this), as denormal numbers are slow.
LEAST_EXPONENT = -30
#: The weight left to an invalid pixel, so that a blur is defined far from any valid one.
LEAST_WEIGHT = 1e-4
#: A cubic reaches this many samples past an edge.
CUBIC_REACH = 2


def smoothers(maps: Tensor, axis: int, sigmas_px: tuple[float, ...], keep_trends: bool = False) -> Tensor:
    """Gaussian blurs along an axis of ``maps``, as matrices (sigmas, n, n).

    With ``keep_trends`` a ramp passes unchanged, edges and all.
    """
    centres = _centres(maps, axis)
    offset = centres[None] - centres[:, None]
    factors = maps.new_tensor([-0.5 / sigma**2 for sigma in sigmas_px]).view(-1, 1, 1)
    weights = torch.exp((offset**2 * factors).clamp(min=LEAST_EXPONENT))
    if keep_trends:  # The weights of a local straight-line fit.
        moment = weights * offset
        weights = weights * ((moment * offset).sum(-1, keepdim=True) - offset * moment.sum(-1, keepdim=True))
    return weights / weights.sum(-1, keepdim=True)


class Blur:
    """A Gaussian average over valid pixels, for maps with the sides of ``valid`` (N, 1, H, W)."""

    def __init__(self, valid: Tensor, sigma_px: float) -> None:
        self._rows = smoothers(valid, ROW_AXIS, (sigma_px,))[0]
        self._columns = smoothers(valid, COLUMN_AXIS, (sigma_px,))[0].t()
        self._weights = valid + LEAST_WEIGHT
        self._total = self._rows @ self._weights @ self._columns

    def __call__(self, maps: Tensor) -> Tensor:
        return self._rows @ (maps * self._weights) @ self._columns / self._total


def integrate(gradients: Tensor, reach_px: float) -> Tensor:
    """Heights (N, 1, H, W) that best fit gradients (N, 2, H, W: along columns, rows), fading to 0 over ``reach_px``."""
    # Twice the gradients between pixels, with none through the edges.
    across = functional.pad(gradients[:, :1, :, 1:] + gradients[:, :1, :, :-1], (1, 1))
    down = functional.pad(gradients[:, 1:, 1:] + gradients[:, 1:, :-1], (0, 0, 1, 1))
    divergence = across[..., 1:] - across[..., :-1] + down[:, :, 1:] - down[:, :, :-1]
    rows, row_gain = _cosine_basis(gradients, ROW_AXIS)
    columns, column_gain = _cosine_basis(gradients, COLUMN_AXIS)
    spectrum = rows @ divergence @ columns.t() * (-0.5 / (row_gain[:, None] + column_gain + reach_px**-2))
    return rows.t() @ spectrum @ columns


def upsample(maps: Tensor, factor: float) -> Tensor:
    """Bilinear enlargement, for weights and gains. Heights need ``enlarge``."""
    return functional.interpolate(maps, scale_factor=factor, mode="bilinear")


def enlarge(coarse: Tensor, like: Tensor, factor: int) -> Tensor:
    """Catmull-Rom enlargement to the sides of ``like``. ONNX's own kinds would print their lattice on a hillshade."""
    margins = (CUBIC_REACH,) * 4
    # Mirroring the slope at each edge keeps ramps straight there.
    padded = 2 * functional.pad(coarse, margins, mode="replicate") - functional.pad(coarse, margins, mode="reflect")
    rows = _catmull_rom(_centres(like, ROW_AXIS)[:, None] / factor + CUBIC_REACH - _centres(padded, ROW_AXIS))
    columns = _catmull_rom(_centres(like, COLUMN_AXIS)[:, None] / factor + CUBIC_REACH - _centres(padded, COLUMN_AXIS))
    return rows @ (padded @ columns.t())


def slopes(heights: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along columns and rows."""
    across = functional.pad(heights[..., 2:] - heights[..., :-2], (1, 1, 0, 0), mode="replicate")
    down = functional.pad(heights[:, :, 2:] - heights[:, :, :-2], (0, 0, 1, 1), mode="replicate")
    return across / 2, down / 2


def _centres(maps: Tensor, axis: int) -> Tensor:
    return torch.arange(maps.shape[axis], dtype=torch.float32, device=maps.device) + 0.5


def _cosine_basis(maps: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """The orthonormal cosine transform along an axis, and what a second difference multiplies each term by."""
    centres = _centres(maps, axis)
    frequency = (centres - 0.5) * (math.pi / (centres[-1] + 0.5))
    basis = torch.cos(frequency[:, None] * centres[None])
    return basis * basis.pow(2).sum(1, keepdim=True).rsqrt(), 2 - 2 * torch.cos(frequency)


def _catmull_rom(offset: Tensor) -> Tensor:
    distance = offset.abs()
    near = (1.5 * distance - 2.5) * distance * distance + 1
    far = -0.5 * (distance - 1) * (2 - distance).clamp(min=0) ** 2
    return torch.where(distance < 1, near, far)
