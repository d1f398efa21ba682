"""Linear operators on maps, written as matrices so that they export to ONNX and run fast on any device."""

from __future__ import annotations

import math

import torch
from torch import Tensor


def _centres(maps: Tensor, axis: int) -> Tensor:
    return torch.arange(maps.shape[axis], dtype=torch.float32, device=maps.device) + 0.5


def smoothers(maps: Tensor, axis: int, sigmas_px: tuple[float, ...], keep_trends: bool = False) -> Tensor:
    """A Gaussian blur along an axis for each sigma. With ``keep_trends`` a ramp passes unchanged, edges and all."""
    at = _centres(maps, axis)
    offset = at[None] - at[:, None]
    weights = torch.exp((offset**2 * maps.new_tensor([-0.5 / s**2 for s in sigmas_px]).view(-1, 1, 1)).clamp(min=-30))
    if keep_trends:
        moment = weights * offset
        weights = weights * ((moment * offset).sum(-1, keepdim=True) - offset * moment.sum(-1, keepdim=True))
    return weights / weights.sum(-1, keepdim=True)


class Blur:
    """A Gaussian average over valid pixels, for maps shaped like ``valid``."""

    def __init__(self, valid: Tensor, sigma_px: float) -> None:
        self._rows = smoothers(valid, 2, (sigma_px,))[0]
        self._columns = smoothers(valid, 3, (sigma_px,))[0].t()
        self._weights = valid + 1e-4
        self._total = self._rows @ self._weights @ self._columns

    def __call__(self, maps: Tensor) -> Tensor:
        return self._rows @ (maps * self._weights) @ self._columns / self._total


def _cosine_basis(maps: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    at = _centres(maps, axis)
    frequency = (at - 0.5) * (math.pi / (at[-1] + 0.5))
    basis = torch.cos(frequency[:, None] * at[None])
    return basis * basis.pow(2).sum(1, keepdim=True).rsqrt(), 2 - 2 * torch.cos(frequency)


def integrate(gradients: Tensor, reach_px: float) -> Tensor:
    """Heights (N, 1, H, W) that best fit gradients (N, 2, H, W: along columns, rows), fading to 0 over ``reach_px``."""
    pad = torch.nn.functional.pad
    across = pad(gradients[:, :1, :, 1:] + gradients[:, :1, :, :-1], (1, 1))
    down = pad(gradients[:, 1:, 1:] + gradients[:, 1:, :-1], (0, 0, 1, 1))
    divergence = across[..., 1:] - across[..., :-1] + down[:, :, 1:] - down[:, :, :-1]
    (rows, row_gain), (columns, column_gain) = _cosine_basis(gradients, 2), _cosine_basis(gradients, 3)
    spectrum = rows @ divergence @ columns.t() * (-0.5 / (row_gain[:, None] + column_gain + reach_px**-2))
    return rows.t() @ spectrum @ columns


def enlarge(coarse: Tensor, like: Tensor, factor: int) -> Tensor:
    """Catmull-Rom enlargement. ONNX's own cubic and linear ones would print their lattice on a hillshade."""
    pad = torch.nn.functional.pad
    # Mirroring the slope at each edge keeps ramps straight there.
    padded = 2 * pad(coarse, (2, 2, 2, 2), mode="replicate") - pad(coarse, (2, 2, 2, 2), mode="reflect")
    matrices = []
    for axis in 2, 3:
        d = (_centres(like, axis)[:, None] / factor + 2 - _centres(padded, axis)).abs()
        matrices.append(torch.where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * (2 - d).clamp(min=0) ** 2))
    return matrices[0] @ (padded @ matrices[1].t())


def slopes(heights: Tensor) -> tuple[Tensor, Tensor]:
    """Central differences along columns and rows."""
    pad = torch.nn.functional.pad
    across = pad(heights[..., 2:] - heights[..., :-2], (1, 1, 0, 0), mode="replicate")
    down = pad(heights[:, :, 2:] - heights[:, :, :-2], (0, 0, 1, 1), mode="replicate")
    return across / 2, down / 2
