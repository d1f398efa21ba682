"""A checkpoint and an export that release 0.1.0 made still load, export and give the layers that it gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from worlds import read

import marsdem
from marsdem.cli import main
from marsdem.export.onnx_file import run_file, textures
from marsdem.layers.catalogue import LAYERS
from marsdem.networks import UNet

RELEASE = Path(__file__).parents[1] / "releases/0.1.0"


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(RELEASE, tmp_path / "stored"))


@pytest.mark.parametrize(
    ("model", "export_flags"),
    [("unet.onnx", None), ("unet.pt", None), ("unet.pt", []), ("unet.onnx", ["--deepness"])],
)
def test_the_stored_layers_are_given_again(stored, tmp_path, model, export_flags):
    model = stored / model
    if export_flags is not None:
        assert main(["export", str(model), "-o", str(tmp_path / "again.onnx"), *export_flags]) == 0
        model = tmp_path / "again.onnx"
    layers = marsdem.predict(stored / "scene.tif", tmp_path, model=model, reference="none", float32=True).layers
    for name in "elevation", "slope", "roughness", "confidence":
        rounding = LAYERS[name].step / 2 + 1e-5  # That release did not round its layers.
        np.testing.assert_allclose(read(layers[name]), read(stored / f"unet/scene_{name}.tif"), atol=rounding)


def test_the_checkpoint_loads_as_the_manual_shows(stored):
    network = UNet(in_channels=1, out_channels=3, num_blocks=2, base_ch=2).eval()
    network.load_state_dict(torch.load(stored / "unet.pt", weights_only=True)["model_state"])
    image = textures(1, 64)
    exported = run_file(stored / "unet.onnx", ["elevation", "slope", "roughness"], {"image": image.numpy()})
    np.testing.assert_allclose(network(image).detach(), np.hstack(exported), atol=1e-5)
