"""The study's 5-block U-Net for timing, and the loop that its users run today."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import torch

from marsdem.export.onnx_file import export_checkpoint
from marsdem.models.preprocess import PATCH_PX, normalise_patch
from marsdem.networks import UNet
from marsdem_training.data import Patch
from marsdem_training.data.labels import label_maps
from marsdem_training.simulator import simulate

STEPS, CROP_PX = 200, 64


def five_block(folder: Path) -> Path:
    """Briefly trained on simulated crops, since random weights amplify rounding as trained ones do not."""
    path = folder / "five-block.onnx"
    if not path.exists():
        torch.manual_seed(0)
        network, random = UNet(1, 3, 5).train(), np.random.default_rng(0)
        optimiser = torch.optim.AdamW(network.parameters(), 3e-4, fused=True)
        scenes = [simulate(seed, 256, 280, 55) for seed in range(24)]
        for _ in range(STEPS):
            corners = [(scenes[random.integers(24)], *random.integers(0, 256 - CROP_PX, 2)) for _ in range(4)]
            crops = [(scene, np.s_[top : top + CROP_PX, left : left + CROP_PX]) for scene, top, left in corners]
            images = torch.from_numpy(np.stack([normalise_patch(scene.image[where])[None] for scene, where in crops]))
            labels = torch.from_numpy(
                np.stack(
                    [
                        label_maps(Patch("", scene.image[where], scene.elevation_m[where], scene.valid[where]))
                        for scene, where in crops
                    ]
                )
            )
            optimiser.zero_grad()
            (network(images) - labels).abs().mean().backward()
            optimiser.step()
        torch.save({"model_state": network.state_dict(), "epoch": 1}, path.with_suffix(".pt"))
        export_checkpoint(path.with_suffix(".pt"), path)
    return path


@torch.no_grad()
def pytorch_mpx_per_s(device: str = "cpu", batch: int = 1, repeats: int = 6) -> float:
    """The baseline: eager float32 on 518 px patches, with no reading or writing, at its best of several tries."""
    network, patches = UNet(1, 3, 5).eval().to(device), torch.randn(batch, 1, PATCH_PX, PATCH_PX)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        network(patches.to(device)).cpu()
        seconds.append(time.perf_counter() - start)
    return batch * PATCH_PX**2 / 1e6 / min(seconds)
