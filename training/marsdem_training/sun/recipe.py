"""Train on simulated ground, then on that and real images together, and export."""

from __future__ import annotations

import csv
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from marsdem.errors import MarsDEMError
from marsdem.export.onnx_file import OPSET
from marsdem.files import publishing
from marsdem.sun.landforms import NETWORK_FILE, TEXTURE_CELL_PX, lit_from_left, texture_of
from marsdem_training.relief.fitting import Objective, Pool, fit
from marsdem_training.simulator.scene import simulate
from marsdem_training.sun.network import SideNet

SCENE_PX = 256
POOL_SCENES = 1000
STEPS_PER_SCENE = 3
BATCH = 32
#: How many of a batch are real, in the second stage.
REAL_IN_BATCH = 18
#: A sample is cut with this side, and turned into a smaller square so that little of it is empty.
CUT_CELLS = 80
SAMPLE_CELLS = 64
#: An estimated sun is off by about this much, and the network must not mind.
AZIMUTH_ERROR_DEG = 12
RATE = 6e-3
MIXED_RATE = 3e-3


@dataclass(frozen=True)
class LitTexture:
    """A texture, and its sun clockwise from up."""

    texture: np.ndarray
    azimuth_deg: float


def train(folder: Path, indexes: Sequence[Path], simulated_steps: int, mixed_steps: int) -> Path:
    """Run or resume both stages, and return the ONNX file.

    Args:
        folder: For the checkpoints and the result.
        indexes: CSV files of real images. With none there is no second stage.
        simulated_steps: Of the first stage.
        mixed_steps: Of the second.
    """
    real = [each for index in indexes for each in _read_index(index)]
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    network = SideNet()
    fit(network, _objective(network, [], 0), simulated_steps, RATE, folder / "simulated.pt")
    if real:
        fit(network, _objective(network, real, simulated_steps), mixed_steps, MIXED_RATE, folder / "mixed.pt")
    path = folder / NETWORK_FILE.name
    _export(network, path)
    return path


def _read_index(index: Path) -> list[LitTexture]:
    textures = []
    least_px = CUT_CELLS * TEXTURE_CELL_PX
    try:
        for row in csv.DictReader(index.read_text(encoding="utf-8-sig").splitlines()):
            pixels = np.array(Image.open(index.parent / row["file"]).convert("F"))
            if min(pixels.shape) < least_px:
                raise MarsDEMError(f"{row['file']} is under {least_px} pixels a side: leave it out of {index.name}.")
            textures.append(LitTexture(texture_of(pixels), float(row["sun_azimuth"])))
    except (KeyError, ValueError) as error:
        raise MarsDEMError(f"{index.name} needs the columns file and sun_azimuth, the latter in degrees.") from error
    return textures


def _simulated(seed: int) -> list[LitTexture]:
    scene = simulate(seed, SCENE_PX)
    return [LitTexture(texture_of(np.where(scene.valid, scene.image, np.nan)), scene.azimuth_deg)]


def _objective(network: SideNet, real: Sequence[LitTexture], first_seed: int) -> Objective:
    pool = Pool(_simulated, first_seed, POOL_SCENES, STEPS_PER_SCENE)
    # A large image is worth more than a small one, but less than its area: it is all one kind of ground.
    sides = np.sqrt([each.texture.size for each in real])

    def losses(step: int, random: np.random.Generator) -> dict[str, Tensor]:
        sources: list[LitTexture] = []
        if real:
            sources += [real[index] for index in random.choice(len(real), REAL_IN_BATCH, p=sides / sides.sum())]
        sources += pool.draw(step, BATCH - len(sources), random)
        samples = torch.from_numpy(np.stack([_sample(source, random) for source in sources]))[:, None]
        with torch.autocast("cpu", torch.bfloat16):
            log_odds = network(samples)
        return {"side": torch.nn.functional.softplus(-log_odds).mean()}

    return losses


def _sample(source: LitTexture, random: np.random.Generator) -> np.ndarray:
    """A random square, lit from the left. The network sees it turned as well, so no other label is needed."""
    top, left = (random.integers(extent - CUT_CELLS + 1) for extent in source.texture.shape)
    cut = source.texture[top : top + CUT_CELLS, left : left + CUT_CELLS]
    sample = lit_from_left(cut, random.normal(source.azimuth_deg, AZIMUTH_ERROR_DEG), SAMPLE_CELLS)
    return sample[::-1] if random.random() < 0.5 else sample


def _export(network: SideNet, path: Path) -> None:
    with publishing(path) as draft, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, SAMPLE_CELLS, SAMPLE_CELLS),),
            draft,
            input_names=["texture"],
            output_names=["log_odds"],
            dynamic_axes={"texture": {2: "rows", 3: "columns"}},
            opset_version=OPSET,
            dynamo=False,
        )
