"""Check CUDA against the CPU, and time it beside PyTorch: ``python -m benchmarks.cuda``. Needs no GDAL."""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.networks import five_block, pytorch_mpx_per_s
from marsdem.errors import MarsDEMError
from marsdem.models.runtime.model import Model
from marsdem.models.runtime.probe import TOLERANCE, probe_inputs
from marsdem.models.store.catalogue import BUNDLED_FILE

TIMED_WINDOWS = 64


def check(path: Path) -> float:
    """Print a model's agreement with the CPU on an image other than the probe, and return its Mpx/s."""
    gpu = Model(path, "cuda")
    cpu = Model(path, "cpu", float32=True)
    item = probe_inputs(gpu.kind.windowing)
    item["image"] = item["image"][:, ::-1].copy()
    (found,) = gpu.run([item])
    (expected,) = cpu.run([item])
    errors = {
        name: float(np.sqrt(np.mean((found[name] - values) ** 2)) / values.std()) for name, values in expected.items()
    }
    start = time.perf_counter()
    gpu.run([item] * TIMED_WINDOWS)
    rate = TIMED_WINDOWS * item["image"].size / 1e6 / (time.perf_counter() - start)
    print(f"{gpu.spec.name}: {gpu.precision}, batch {gpu.batch}, {rate:.1f} Mpx/s, error over spread {errors}")
    if max(errors.values()) > TOLERANCE:
        raise MarsDEMError(f"{gpu.spec.name} differs between CUDA and the CPU.")
    return rate


if __name__ == "__main__":
    try:
        check(BUNDLED_FILE)
        with tempfile.TemporaryDirectory() as folder:
            ours = check(five_block(Path(folder)))
    except MarsDEMError as error:
        sys.exit(str(error))
    if not torch.cuda.is_available():
        sys.exit("PyTorch is the CPU build: install its CUDA build for the comparison.")
    theirs = pytorch_mpx_per_s("cuda", batch=16)
    print(f"PyTorch, batch 16, on {torch.cuda.get_device_name()}: {theirs:.1f} Mpx/s. Ratio: {ours / theirs:.1f}")
