"""The processes that share one training run. Alone or under ``torchrun``, the arithmetic is the same."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import Tensor, distributed, nn

from marsdem.errors import MarsDEMError


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train together. Each takes an equal share of every batch."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is the one process that writes files and shows progress."""
        return self.rank == 0

    def all_reduce(self, values: Tensor) -> Tensor:
        """Sum over the processes, in place."""
        if self.world_size > 1:
            distributed.all_reduce(values)
        return values

    def barrier(self) -> None:
        """Return once every process has come this far."""
        self.all_reduce(torch.zeros(1, device=self.device)).item()

    def distribute(self, network: nn.Module) -> nn.Module:
        """Average gradients over the processes, and take batch-norm statistics from the whole batch."""
        if self.world_size == 1:
            return network
        if self.device.type == "cuda":
            return nn.parallel.DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(network))
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.__class__ = _CpuSyncBatchNorm
        return nn.parallel.DistributedDataParallel(network)


class _AllReduce(torch.autograd.Function):
    """A sum over the processes that gradients flow back through."""

    @staticmethod
    def forward(_context: object, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        return _AllReduce.forward(context, gradients[0])


class _CpuSyncBatchNorm(nn.BatchNorm2d):
    """PyTorch's ``SyncBatchNorm`` runs only on GPUs."""

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or self.running_mean is None or self.running_var is None:
            return super().forward(features)
        values = features.double()
        axes = (0, 2, 3)
        count = torch.full_like(self.running_mean, values[:, 0].numel(), dtype=values.dtype)
        count, total, squares = _AllReduce.apply(torch.stack([count, values.sum(axes), values.square().sum(axes)]))
        mean = total / count
        variance = squares / count - mean.square()
        with torch.no_grad():
            self.running_mean.lerp_(mean.float(), self.momentum or 0)
            self.running_var.lerp_((variance * count / (count - 1).clamp(min=1)).float(), self.momentum or 0)
        scale = self.weight * (variance + self.eps).rsqrt()
        return ((values - mean[:, None, None]) * scale[:, None, None] + self.bias[:, None, None]).to(features.dtype)


def choose_device(name: str) -> torch.device:
    """``auto``, ``cuda`` or ``cpu`` as this process's device."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        raise MarsDEMError(
            f"PyTorch sees {torch.cuda.device_count()} GPU(s) and this run needs {index + 1}: "
            "install its CUDA build, start fewer processes, or pass --device cpu."
        )
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def process_group(device_name: str) -> Iterator[ProcessGroup]:
    """Join the other processes that ``torchrun`` started, if there are any."""
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
        # A wrapped network that outlived the group would keep its threads running into the exit, which aborts.
        gc.collect()
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
