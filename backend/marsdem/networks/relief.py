"""The sun-aware network: a window of image, the sun and a reference in; heights above the reference out."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from marsdem.geo.cells import CELL_PX
from marsdem.geo.spline import through_any_cells
from marsdem.models.spec import ModelSpec
from marsdem.networks.anchoring import AnchoringNet, Cells, Reference
from marsdem.networks.operators import Blur, enlarge, integrate
from marsdem.networks.shading import ShadingNet, equalise, up

REACH_PX = 256
#: With no reference to size it, training leaves relief low: simulated fresh craters get 0.73 of their depth.
UNANCHORED_GAIN = 1.35


def read_shading(network: ShadingNet, image: Tensor, valid: Tensor, sun: Tensor) -> tuple[Cells, Tensor, Tensor]:
    """The first stage's findings on cells, its heights at half size, and its gradients' power on cells."""
    channels, spread, cover = equalise(image, valid)
    gradients, log_error, log_scale = network(channels, sun)
    heights = integrate(gradients * up(2 * spread, 4), REACH_PX / 2)
    brightness = functional.avg_pool2d(image, CELL_PX)
    # Holes take the brightness around them, not the window's mean.
    shortfall = 1 - functional.avg_pool2d(valid, CELL_PX)
    brightness = brightness + shortfall * Blur(cover, 2)(brightness / (1.001 - shortfall))
    power = functional.avg_pool2d(gradients * gradients, 4).mean(1, keepdim=True)
    return Cells(functional.avg_pool2d(heights, 4), brightness, spread, cover, log_error, log_scale), heights, power


class ReliefNet(nn.Module):
    """Both stages in one graph. Windows are multiples of 16 pixels, with the sun in its octant."""

    def __init__(self, name: str = "marsdem", credit: str = "") -> None:
        super().__init__()
        self.shading = ShadingNet()
        self.anchoring = AnchoringNet()
        self.spec = ModelSpec(
            name,
            outputs=("detail", "confidence"),
            normalisation="window",
            tile_px=1152,
            overlap_px=96,
            stride=2,
            pixel_range_m=(4.0, 60.0),
            credit=credit,
            licence="GPL-2.0-or-later",
        )
        full, cells, half = ({0: "batch", 2: f"{kind}rows", 3: f"{kind}columns"} for kind in ("", "cell_", "half_"))
        self.dynamic_axes = {"image": full, "valid": full, "reference": cells, "conditions": {0: "batch"}}
        for axis in "rows", "columns":
            self.dynamic_axes[f"reference_{axis}"] = {0: "batch", 2: f"cell_{axis}", 3: f"cell_{axis}"}
        self.dynamic_axes |= dict.fromkeys(self.spec.outputs, half)

    def forward(
        self, image: Tensor, valid: Tensor, reference: Tensor, rows: Tensor, columns: Tensor, conditions: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Heights above the reference in pixels, and confidence, both at half size."""
        cells, heights, power = read_shading(self.shading, image, valid, conditions[:, :2])
        coarse, fine_gain, log_gain = self.anchoring(cells, Reference(reference, rows, columns), conditions)
        smooth = enlarge(torch.cat([coarse, cells.heights], 1), heights, 4)
        detail = smooth[:, :1] + (heights - smooth[:, 1:]) * up(fine_gain, 4)
        detail = detail * torch.where(conditions[:, 3:, None, None] > 0, 1.0, UNANCHORED_GAIN)
        # Trust needs relief that stands above its own error, and an error that is small as a slope.
        error = cells.log_error.exp()
        signal = Blur(cells.cover, 3)(power)
        slope_error = error * cells.spread * log_gain.exp()
        confidence = (signal / (signal + 0.25 * error * error)) / (1 + (slope_error / 0.08) ** 2) * cells.cover
        return detail, up(confidence, 4)

    def example_inputs(self) -> dict[str, Tensor]:
        """Inputs to trace the graph with."""
        random = torch.Generator().manual_seed(0)
        image = torch.randn(1, 1, 176, 208, generator=random)
        reference = torch.randn(1, 1, 22, 26, generator=random).cumsum(2).cumsum(3) * 0.05
        conditions = torch.tensor([[0.3, 0.9, 0.05, 77.0]])
        inputs = {"image": image, "valid": torch.ones_like(image), "reference": reference}
        for name, cells in ("reference_rows", 22), ("reference_columns", 26):
            inputs[name] = torch.from_numpy(through_any_cells(cells, 9.6))[None, None]
        return {**inputs, "conditions": conditions}

    def checkpoint(self) -> dict[str, Any]:
        """What ``from_checkpoint`` reads, in types that load with ``weights_only``."""
        return {
            "architecture": "relief",
            "name": self.spec.name,
            "credit": self.spec.credit,
            "model_state": self.state_dict(),
        }

    @classmethod
    def from_checkpoint(cls, checkpoint: Mapping[str, Any]) -> ReliefNet:
        """The trained network, ready to run."""
        network = cls(checkpoint["name"], checkpoint["credit"])
        network.load_state_dict(checkpoint["model_state"])
        return network.eval()
