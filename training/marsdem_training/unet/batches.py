"""Labelled batches. Order and augmentation follow from the seed and the epoch alone, whoever loads them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from marsdem.errors import MarsDEMError
from marsdem.models.preprocess import normalise_patch
from marsdem_training.data import Patch, Split
from marsdem_training.data.labels import label_maps
from marsdem_training.unet.processes import ProcessGroup

#: A square has eight symmetries: one of these of OpenCV's flips, with or without a transpose before it.
FLIPS = (None, 0, 1, -1)
SYMMETRIES = 2 * len(FLIPS)


class Batch(NamedTuple):
    """Maps (N, C, H, W). Under ``torchrun`` a short last batch can leave a process with N = 0."""

    image: Tensor
    labels: Tensor
    valid: Tensor


def turned(patch: Patch, symmetry: int) -> Patch:
    """One of the square's eight symmetries; 0 is the identity."""
    is_transposed, flip_index = divmod(symmetry, len(FLIPS))

    def turn(array: np.ndarray) -> np.ndarray:
        if is_transposed:
            array = cv2.transpose(array)
        return array if FLIPS[flip_index] is None else cv2.flip(array, FLIPS[flip_index])

    valid = turn(patch.valid.view(np.uint8)).view(bool)
    return replace(patch, image=turn(patch.image), elevation_m=turn(patch.elevation_m), valid=valid)


class Batches(Dataset):
    """One pass over a split: this process's share of each batch.

    Args:
        split: The patches.
        batch_size: Over all processes.
        outputs: How many label maps to make.
        group: Whose share to load, and onto which device.
        workers: Loading processes; 0 loads in this one.
        random: Shuffles the patches; without it they come sorted by name.
        augment: Also draw a symmetry for each patch from ``random``.
    """

    def __init__(
        self,
        split: Split,
        batch_size: int,
        outputs: int,
        group: ProcessGroup,
        workers: int = 0,
        random: np.random.Generator | None = None,
        augment: bool = False,
    ) -> None:
        self.split = split
        self.outputs = outputs
        self.group = group
        self.workers = workers
        self.side_px = split.patch_px
        order = random.permutation(len(split)) if random else np.arange(len(split))
        self.symmetries = (
            random.integers(SYMMETRIES, size=len(split)) if random and augment else np.zeros(len(split), int)
        )
        self.shares = [
            order[start : start + batch_size][group.rank :: group.world_size]
            for start in range(0, len(split), batch_size)
        ]

    def __len__(self) -> int:
        return len(self.shares)

    def __getitem__(self, step: int) -> Batch | MarsDEMError:
        share = self.shares[step]
        side = self.side_px
        image = np.empty((len(share), 1, side, side), np.float32)
        labels = np.empty((len(share), self.outputs, side, side), np.float32)
        valid = np.empty(image.shape, bool)
        for place, index in enumerate(share):
            try:
                patch = turned(self.split[index], self.symmetries[index])
            except MarsDEMError as error:
                return error  # Raised in a worker, it would reach the user inside a traceback.
            if len(patch.image) != side:
                return MarsDEMError(f"{patch.name} is not {side} px wide, as the others are: remove it.")
            image[place] = normalise_patch(patch.image)
            labels[place] = label_maps(patch, self.outputs)
            valid[place] = patch.valid
        return Batch(*map(torch.from_numpy, (image, labels, valid)))

    def __iter__(self) -> Iterator[Batch]:
        device = self.group.device
        cv2.setNumThreads(0)  # Patches are too small to share out, and OpenCV's pool does not survive a fork.
        for batch in DataLoader(self, batch_size=None, num_workers=self.workers, pin_memory=device.type == "cuda"):
            if isinstance(batch, MarsDEMError):
                raise batch
            yield Batch(*(tensor.to(device, non_blocking=True) for tensor in batch))
