"""Small data sets in MCTED's layout that a model can really learn from."""

import tarfile

import numpy as np

from marsdem_training.data import Patch
from marsdem_training.data.simulated import add_patch


def make_patch(name, seed, side_px=32):
    """Ripples whose brightness is their height. Taller ones are longer, so relief shows in the texture."""
    random = np.random.default_rng(seed)
    angle, phase, size = random.uniform(0.3, 2.8), random.uniform(0, 2 * np.pi), random.uniform(1, 3)
    rows, columns = np.indices((side_px, side_px)) * 32 / side_px
    wave = np.sin((columns * np.cos(angle) + rows * np.sin(angle)) / size + phase)
    valid = random.random(wave.shape) > 0.2 * random.random()
    return Patch(name, (128 + 100 * wave).astype(np.uint8), (1000 + size * wave).astype(np.float32), valid)


def write_tar(path, patches):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for patch in patches:
            add_patch(archive, patch)
    return path


def write_data(folder, train, validation, side_px=32):
    for first, count, stem in ((0, train, "train"), (1000, validation, "val")):
        patches = (make_patch(f"scene{seed // 4}_{seed:05d}", seed, side_px) for seed in range(first, first + count))
        write_tar(folder / f"data/{stem}-000.tar", patches)
    return folder
