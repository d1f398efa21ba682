"""What the detector is asked to get right."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marsdem.networks.detector import CraterNet
from marsdem_training.craters.examples import Placing, Windows

#: A missed centre costs this many false ones, since a crater has a few cells and the empty ground has hundreds.
CENTRE_WEIGHT = 2.0
#: Errors of a circle under this share of its diameter are within what people agree on.
CIRCLE_TOLERANCE = 0.05
CIRCLE_WEIGHT = 1.5


class DetectionLoss:
    """The losses of one step.

    Args:
        network: What is trained.
        supplies: Where the windows come from, each with how many of them a step takes.
        placing: Where they fall.
        bfloat16: Whether to compute in that format.
    """

    def __init__(
        self, network: CraterNet, supplies: Sequence[tuple[Windows, int]], placing: Placing, bfloat16: bool
    ) -> None:
        self._network = network
        self._supplies = supplies
        self._placing = placing
        self._bfloat16 = bfloat16

    def __call__(self, step: int, random: np.random.Generator) -> dict[str, Tensor]:
        device = next(self._network.parameters()).device
        examples = [windows.draw(self._placing, random) for windows, count in self._supplies for _ in range(count)]
        image, score, weight, circle = (
            torch.from_numpy(np.stack([getattr(example, name) for example in examples])).to(device)
            for name in ("image", "score", "weight", "circle")
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=self._bfloat16):
            logit, offset_px, log_diameter = self._network.raw(image)
        # Scaling by the error keeps the many easy cells of empty ground from outweighing the few hard ones.
        entropy = functional.binary_cross_entropy_with_logits(logit, score, reduction="none")
        centre = entropy * (torch.sigmoid(logit) - score).abs() * weight * torch.where(score > 0, CENTRE_WEIGHT, 1)
        errors = torch.cat([(offset_px - circle[:, :2]) / circle[:, 2:].exp(), log_diameter - circle[:, 2:]], dim=1)
        misfit = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=CIRCLE_TOLERANCE)
        return {
            "centre": centre.sum() / len(examples),
            "circle": CIRCLE_WEIGHT * (misfit * weight * score**2).sum() / len(examples),
        }
