"""The optimisation loop that both stages share: Muon, a rolling pool of scenes, and checkpoints."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from marsdem.files import publishing

Item = TypeVar("Item")
CHECKPOINT_STEPS = 250


class Pool(Generic[Item]):
    """The items of the last ``size`` seeds. Its content depends on the step alone, so a resumed run sees the same."""

    def __init__(self, make: Callable[[int], list[Item]], first_seed: int, size: int, steps_per_seed: float) -> None:
        self._make, self._first_seed, self._size, self._steps_per_seed = make, first_seed, size, steps_per_seed
        self._items: dict[int, list[Item]] = {}

    def draw(self, step: int, count: int, random: np.random.Generator) -> list[Item]:
        """Random items for a step. The pool fills while the first steps run."""
        newest = int(step / self._steps_per_seed) + min(self._size, 8 + step // 2)
        oldest = max(0, newest - self._size)
        self._items = {seed: items for seed, items in self._items.items() if seed >= oldest}
        drawn = []
        for seed in map(int, random.integers(oldest, newest, count)):
            if seed not in self._items:
                self._items[seed] = self._make(self._first_seed + seed)
            drawn.append(self._items[seed][random.integers(len(self._items[seed]))])
        return drawn


class Objective(Protocol):
    """The losses of one step, by name. They are summed."""

    def __call__(self, step: int, random: np.random.Generator) -> dict[str, Tensor]: ...


def fit(network: nn.Module, objective: Objective, steps: int, rate: float, checkpoint: Path) -> None:
    """Train ``network`` in place, carrying on from ``checkpoint`` if it exists."""
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    kernels = [weight for weight in network.parameters() if weight.ndim == 4 and min(weight.shape[:2]) >= 16]
    others = [weight for weight in network.parameters() if all(weight is not kernel for kernel in kernels)]
    # Muon takes matrices, so it gets views of the kernels.
    matrices = [nn.Parameter(kernel.data.permute(0, 2, 3, 1).view(len(kernel), -1)) for kernel in kernels]
    optimisers = [
        torch.optim.Muon(matrices, rate, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, weight_decay=0, fused=True),
    ]
    start = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(saved["model_state"])
        for optimiser, state in zip(optimisers, saved["optimisers"]):
            optimiser.load_state_dict(state)
        start = saved["step"]
    history: list[list[float]] = []
    for step in tqdm(range(start, steps), checkpoint.stem, steps, initial=start, disable=None):
        losses = objective(step, np.random.default_rng(step))
        network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for matrix, kernel in zip(matrices, kernels):
            matrix.grad = None if kernel.grad is None else kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(
                (step + 1) / min(100, steps / 10), 1, (steps - step) / (0.7 * steps)
            )
            optimiser.step()
        history.append([loss.item() for loss in losses.values()])
        if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == steps:
            means = ", ".join(f"{name} {mean:.4f}" for name, mean in zip(losses, np.mean(history, 0)))
            tqdm.write(f"{checkpoint.stem} step {step + 1}: {means}")
            history.clear()
            states = [optimiser.state_dict() for optimiser in optimisers]
            with publishing(checkpoint) as draft:
                torch.save({"model_state": network.state_dict(), "optimisers": states, "step": step + 1}, draft)
    network.eval()
