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
#: A pool starts with this many seeds and gains one every other step, so that training need not wait for it to fill.
FIRST_POOL_SEEDS = 8
#: Muon trains the kernels with at least this many channels each way, and AdamW the stems, heads and norms.
LEAST_MUON_CHANNELS = 16
MUON_WEIGHT_DECAY = 0.05
LARGEST_GRADIENT_NORM = 2.0
#: The learning rate rises over this many steps, or a tenth of a short run, and falls to zero over this share of it.
WARM_UP_STEPS = 100
DECAY_SHARE = 0.7


class Pool(Generic[Item]):
    """The items of the last ``size`` seeds. Its content depends on the step alone, so a resumed run sees the same."""

    def __init__(self, make: Callable[[int], list[Item]], first_seed: int, size: int, steps_per_seed: float) -> None:
        self._make = make
        self._first_seed = first_seed
        self._size = size
        self._steps_per_seed = steps_per_seed
        self._items: dict[int, list[Item]] = {}

    def draw(self, step: int, count: int, random: np.random.Generator) -> list[Item]:
        """Random items for a step. The pool fills while the first steps run."""
        newest = int(step / self._steps_per_seed) + min(self._size, FIRST_POOL_SEEDS + step // 2)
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


class _Optimiser:
    """Muon for a network's wide kernels, and AdamW for the rest."""

    def __init__(self, network: nn.Module, rate: float) -> None:
        weights = list(network.parameters())
        self._kernels = [each for each in weights if each.ndim == 4 and min(each.shape[:2]) >= LEAST_MUON_CHANNELS]
        others = [each for each in weights if all(each is not kernel for kernel in self._kernels)]
        # Muon takes matrices, so it gets views of the kernels.
        self._matrices = [nn.Parameter(_channels_last(kernel.data).view(len(kernel), -1)) for kernel in self._kernels]
        self.parts = [
            torch.optim.Muon(self._matrices, rate, weight_decay=MUON_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(others, rate, weight_decay=0, fused=True),
        ]

    def step(self, rate: float) -> None:
        for matrix, kernel in zip(self._matrices, self._kernels):
            matrix.grad = None if kernel.grad is None else _channels_last(kernel.grad).reshape(matrix.shape)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate
            part.step()


def fit(network: nn.Module, objective: Objective, steps: int, rate: float, checkpoint: Path) -> None:
    """Train a network in place, and leave it ready to evaluate.

    Args:
        network: On the device that it is to be trained on.
        objective: Its losses. Each step's generator is seeded with the step's number.
        steps: How many in all.
        rate: The highest learning rate.
        checkpoint: Written as training goes on, and carried on from if it exists.
    """
    network.to(memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    optimiser = _Optimiser(network, rate)
    start = _resume(network, optimiser, checkpoint) if checkpoint.exists() else 0
    history: list[list[float]] = []
    for step in tqdm(range(start, steps), checkpoint.stem, steps, initial=start, disable=None):
        losses = objective(step, np.random.default_rng(step))
        network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), LARGEST_GRADIENT_NORM)
        optimiser.step(rate * _rate_share(step, steps))
        history.append([loss.item() for loss in losses.values()])
        steps_done = step + 1
        if steps_done % CHECKPOINT_STEPS == 0 or steps_done == steps:
            means = ", ".join(f"{name} {mean:.4f}" for name, mean in zip(losses, np.mean(history, 0)))
            tqdm.write(f"{checkpoint.stem} step {steps_done}: {means}")
            history.clear()
            states = [part.state_dict() for part in optimiser.parts]
            with publishing(checkpoint) as draft:
                torch.save({"model_state": network.state_dict(), "optimisers": states, "step": steps_done}, draft)
    network.eval()


def _channels_last(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1)


def _rate_share(step: int, steps: int) -> float:
    rising = (step + 1) / min(WARM_UP_STEPS, steps / 10)
    falling = (steps - step) / (DECAY_SHARE * steps)
    return min(rising, 1, falling)


def _resume(network: nn.Module, optimiser: _Optimiser, checkpoint: Path) -> int:
    """Load a checkpoint, and return how many steps it has had."""
    saved = torch.load(checkpoint, "cpu", weights_only=True)
    network.load_state_dict(saved["model_state"])
    for part, state in zip(optimiser.parts, saved["optimisers"]):
        part.load_state_dict(state)
    return saved["step"]
