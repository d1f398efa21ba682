"""Simulated patches in MCTED's layout, so that every recipe runs with no download."""

from __future__ import annotations

import io
import math
import tarfile
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image
from tqdm import tqdm

from marsdem.files import check_replaceable, publishing
from marsdem.sun.ephemeris import sun_from_product_id
from marsdem.sun.position import Sun
from marsdem_training.data.patch import SPLITS, Patch, Split
from marsdem_training.simulator import simulate

#: No real product ID starts so, which lets reports tell simulated data from MCTED.
PREFIX = "z99_"
TAR_PATCHES = 750
MIN_SCENE_PX = 256
FIRST_SCENE_SEED = 2**40  # Clear of the scenes that train and select the bundled model.
ORBIT_RANGE = (1300, 68_000)
#: How many orbits later a stereo pair's second image is taken.
PAIR_GAP_RANGE = (60, 2000)
LATITUDE_RANGE_DEG = (-60, 60)
LEVEL_RANGE_M = (-4000, 3000)
HIGHEST_INCIDENCE_DEG = 80
LEAST_VALID_SHARE = 0.5


def is_simulated(split: Split) -> bool:
    """Whether any of the patches were made by :func:`write_simulated`."""
    return any(name.startswith(PREFIX) for name in split.names)


def credit_for(model: str, train: Split) -> str:
    """What a trained model says about its origin, so that one from simulated data never passes for the study's."""
    source = "simulated patches" if is_simulated(train) else "patches in MCTED's layout"
    return f"MarsDEMNet's {model} (Harshith Kethavath), trained with marsdem-train on {len(train):,} {source}"


def write_simulated(folder: Path, counts: Mapping[str, int], patch_px: int, seed: int, overwrite: bool = False) -> None:
    """Write ``counts[split]`` patches a split, as ``data/train-000.tar``, ``data/val-000.tar`` and on."""
    earlier = sorted(folder.glob("data/*.tar"))
    check_replaceable(earlier, overwrite)
    written = set()
    for split_number, (split, stem) in enumerate(zip(SPLITS, ("train", "val"))):
        patches = islice(_patches(np.random.default_rng([seed, split_number]), patch_px), counts[split])
        progress = iter(tqdm(patches, f"Simulating {split}", counts[split], unit="patch", disable=None))
        for number in range(math.ceil(counts[split] / TAR_PATCHES)):
            path = folder / "data" / f"{stem}-{number:03d}.tar"
            written.add(path)
            with publishing(path) as draft, tarfile.open(draft, "w") as archive:
                for patch in islice(progress, TAR_PATCHES):
                    add_patch(archive, patch)
    for path in set(earlier) - written:
        path.unlink()


def add_patch(archive: tarfile.TarFile, patch: Patch) -> None:
    """Append a patch's four members."""
    members = {
        "optical.png": Image.fromarray(patch.image).convert("RGB"),
        "elevation.tif": Image.fromarray(patch.elevation_m),
        "initial_nan_mask.png": Image.fromarray(np.where(patch.valid, 0, 255).astype(np.uint8)),
        "deviation_mask.png": Image.new("L", patch.image.shape),
    }
    for ending, picture in members.items():
        stream = io.BytesIO()
        picture.save(stream, "PNG" if ending.endswith("png") else "TIFF")
        entry = tarfile.TarInfo(f"{patch.name}.{ending}")
        entry.size = stream.tell()
        stream.seek(0)
        archive.addfile(entry, stream)


def _product(random: np.random.Generator) -> tuple[str, Sun]:
    """Two made-up product IDs, and the sun that the first one implies."""
    while True:
        orbit = random.integers(*ORBIT_RANGE)
        latitude = random.uniform(*LATITUDE_RANGE_DEG)
        west = random.integers(360)
        place = f"{round(10 * latitude) + 1800}_xn_{abs(int(latitude)):02d}{'s' if latitude < 0 else 'n'}{west:03d}w"
        name = f"{PREFIX}{orbit:06d}_{place}_{PREFIX}{orbit + random.integers(*PAIR_GAP_RANGE):06d}_{place}"
        sun = sun_from_product_id(name)
        if sun and sun.incidence_deg < HIGHEST_INCIDENCE_DEG:
            return name, sun


def _patches(random: np.random.Generator, patch_px: int) -> Iterator[Patch]:
    across = math.ceil(MIN_SCENE_PX / patch_px)
    while True:
        name, sun = _product(random)
        scene_seed = FIRST_SCENE_SEED + int(random.integers(FIRST_SCENE_SEED))
        scene = simulate(scene_seed, across * patch_px, sun.azimuth_deg, sun.incidence_deg)
        image = np.where(scene.valid, np.clip(np.rint(scene.image * (255 / scene.image.max())), 1, 255), 0)
        elevation = scene.elevation_m + random.uniform(*LEVEL_RANGE_M)
        for row, column in np.ndindex(across, across):
            window = np.s_[row * patch_px : (row + 1) * patch_px, column * patch_px : (column + 1) * patch_px]
            if scene.valid[window].mean() >= LEAST_VALID_SHARE:
                yield Patch(
                    name=f"{name}_{row * across + column:05d}",
                    image=image[window].astype(np.uint8),
                    elevation_m=elevation[window].astype(np.float32),
                    valid=scene.valid[window],
                )
