"""A U-Net with its optimiser: one step of training, and one pass of validation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from marsdem.networks import UNet
from marsdem_training.metrics import batch_sums, masked_loss, summarise
from marsdem_training.recipes import UNetRecipe
from marsdem_training.unet.batches import Batch, Batches
from marsdem_training.unet.processes import ProcessGroup


class Learner:
    """Everything that changes during training."""

    def __init__(self, recipe: UNetRecipe, group: ProcessGroup) -> None:
        self.recipe = recipe
        self.group = group
        torch.manual_seed(recipe.seed)
        torch.backends.cudnn.benchmark = True
        self.network = UNet(1, len(recipe.loss_weights), recipe.blocks, recipe.base_channels).to(group.device)
        if recipe.bfloat16 or group.device.type == "cpu":
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        distributed = group.distribute(self.network)
        self._forward = torch.compile(distributed, dynamic=False) if recipe.compile else distributed
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(
            self.optimiser, recipe.epochs, recipe.final_learning_rate
        )

    def step(self, batch: Batch) -> Tensor:
        """Learn from one batch, and return this process's part of its loss."""
        self.network.train()
        with torch.autocast(self.group.device.type, torch.bfloat16, enabled=self.recipe.bfloat16):
            predicted = self._forward(batch.image)
        pixels = self.group.all_reduce(batch.valid.sum())
        loss = masked_loss(predicted.float(), batch.labels, batch.valid, self.recipe.loss_weights, pixels)
        self.optimiser.zero_grad()
        (loss * self.group.world_size).backward()  # The processes' gradients are averaged, and the parts must add.
        self.optimiser.step()
        return loss.detach()

    def weights(self) -> dict[str, Tensor]:
        """The published layout's ``model_state``."""
        return {name: value.cpu().contiguous() for name, value in self.network.state_dict().items()}

    def state(self) -> dict[str, Any]:
        """What :meth:`restore` needs."""
        return {
            "model_state": self.weights(),
            "optimiser": self.optimiser.state_dict(),
            "schedule": self.schedule.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from :meth:`state`."""
        self.network.load_state_dict(state["model_state"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.schedule.load_state_dict(state["schedule"])


@torch.no_grad()
def validate(predict: Callable[[Tensor], Tensor], batches: Batches) -> dict[str, float]:
    """Score a function from normalised images to maps."""
    progress = tqdm(batches, "Validating", leave=False, disable=None if batches.group.is_main else True)
    sums = [batch_sums(predict(batch.image), batch.labels, batch.valid) for batch in progress]
    return summarise(batches.group.all_reduce(torch.stack(sums)), batches.outputs)
