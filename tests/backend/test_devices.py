import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from toy_models import heights_model
from worlds import SUN, read, world

import marsdem
from marsdem.cli import main
from marsdem.errors import MarsDEMError
from marsdem.export.onnx_file import export_checkpoint
from marsdem.models.preprocess import normalise_patch
from marsdem.models.runtime import cuda, probe
from marsdem.models.runtime import model as runtime_model
from marsdem.models.runtime.bfloat16 import Bfloat16Session
from marsdem.models.runtime.device import cuda_obstacle
from marsdem.models.runtime.model import Model
from marsdem.models.runtime.session import CPU
from marsdem.models.spec import ModelSpec
from marsdem.models.store.catalogue import BUNDLED_FILE
from marsdem.networks import UNet

needs_gpu = pytest.mark.skipif(cuda_obstacle() is not None, reason="no usable NVIDIA GPU")
needs_no_gpu = pytest.mark.skipif(cuda_obstacle() is None, reason="this machine has a GPU")


@needs_no_gpu
def test_without_a_gpu_auto_says_why_and_cuda_fails_with_the_fix(tmp_path, capsys):
    words = ["predict", str(world().write_image(tmp_path / "a.tif")), "-o", str(tmp_path), "--reference=none"]
    assert main([*words, "--device=cuda"]) == 1
    assert "install the driver" in capsys.readouterr().err
    assert main(words) == 0
    assert "on CPU, as no NVIDIA GPU" in capsys.readouterr().err
    assert main(["doctor", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["device"] == "cpu"


@needs_no_gpu
def test_a_provider_that_silently_falls_back_is_caught(monkeypatch):
    """As when a driver is present and NVIDIA's libraries are not."""
    monkeypatch.setattr(runtime_model, "cuda_obstacle", lambda: None)
    assert Model(BUNDLED_FILE).device == "cpu"
    with pytest.raises(MarsDEMError, match=r"test run on the GPU failed.*onnxruntime-gpu\[cuda,cudnn\]"):
        Model(BUNDLED_FILE, "cuda")


@needs_gpu
@pytest.mark.parametrize("is_bundled", [True, False])
def test_cuda_gives_the_cpus_layers(is_bundled, tmp_path):
    options = {"reference": "none", "model": "marsdem" if is_bundled else heights_model(tmp_path / "toy.onnx"), **SUN}
    image = world(1408).write_image(tmp_path / "a.tif")
    on_gpu, on_cpu = (marsdem.predict(image, tmp_path / device, device=device, **options) for device in ("cuda", "cpu"))
    assert on_gpu.metadata["MARSDEM_DEVICE"] == "cuda"
    expected = read(on_cpu.layers["elevation"])
    np.testing.assert_allclose(read(on_gpu.layers["elevation"]), expected, atol=0.01 * expected.std())


@pytest.mark.parametrize("is_bundled", [True, False])
def test_the_cuda_path_with_its_buffers_on_the_cpu(is_bundled, tmp_path, monkeypatch):
    """Everything but the provider itself: fixed shapes, bound buffers, padded batches and the probe."""
    options = {"reference": "none", "model": "marsdem" if is_bundled else heights_model(tmp_path / "toy.onnx"), **SUN}
    image = world(768).write_image(tmp_path / "a.tif")
    expected = read(marsdem.predict(image, tmp_path / "cpu", device="cpu", **options).layers["elevation"])
    monkeypatch.setattr(runtime_model, "cuda_obstacle", lambda: None)
    monkeypatch.setattr(cuda, "cuda_provider", lambda *_: (CPU, {}))
    bound = marsdem.predict(image, tmp_path / "bound", device="cuda", **options)
    np.testing.assert_allclose(read(bound.layers["elevation"]), expected, atol=0.001 * expected.std())


def test_a_batch_is_halved_until_it_fits(tmp_path, monkeypatch):
    content, bind = heights_model(tmp_path / "toy.onnx").read_bytes(), cuda._OneShape

    def small_card(*arguments):
        if len(arguments[-1]["image"]) > 2:
            raise RuntimeError("Failed to allocate memory for requested buffer of size 4396744704")
        return bind(*arguments)

    monkeypatch.setattr(cuda, "_OneShape", small_card)
    runner = cuda.BoundSession(content, (CPU, {}), {"image": ["batch", 1, "rows", "columns"]}, 8)
    results = runner.run([{"image": np.full((1, 8, 8), level, np.float32)} for level in range(5)])
    assert (runner.batch, [result["elevation"].mean() for result in results]) == (2, [0, 20, 40, 60, 80])


def test_bfloat16_is_used_only_where_the_model_passes_its_check(tmp_path, monkeypatch):
    if sys.platform != "linux" or "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU is not known to have bfloat16")
    torch.manual_seed(0)
    network, path = UNet(1, 1, 3, 8), tmp_path / "small.onnx"
    torch.save({"model_state": network.state_dict()}, tmp_path / "small.pt")
    export_checkpoint(tmp_path / "small.pt", path)
    monkeypatch.setattr(runtime_model, "HEAVY_MODEL_BYTES", 0)
    exact = Model(path, "cpu", float32=True)
    inputs = [{"image": normalise_patch(world(768).image[:518, :518])[None]}]
    expected, found = (
        exact.run(inputs)[0]["elevation"],
        Bfloat16Session(path.read_bytes(), 518, 1).run(inputs)[0]["elevation"],
    )
    error = np.sqrt(np.mean((found - expected) ** 2)) / expected.std()
    assert exact.precision == "float32" and 0 < error < 0.05
    assert not [name for name in sys.modules if "telemetry" in name and "openvino" in name]
    for tolerance, precision in (2 * error, "bfloat16"), (error / 2, "float32"):
        monkeypatch.setattr(probe, "TOLERANCE", tolerance)
        assert Model(path, "cpu").precision == precision


@pytest.mark.parametrize(("output", "unit_m"), [("elevation", 1), ("detail", 6)])
def test_rounding_that_would_spoil_the_slopes_fails_the_check(output, unit_m):
    heights, noise = world().heights[None] * 5, np.random.default_rng(0).normal(size=(1, 384, 384))
    assert probe.TOLERANCE * heights.std() > 0.1
    spec = ModelSpec("any", (output,))
    assert probe.agrees({output: (heights + 0.01 * noise) / unit_m}, {output: heights / unit_m}, spec)
    assert not probe.agrees({output: (heights + 0.1 * noise) / unit_m}, {output: heights / unit_m}, spec)


def test_onnx_runtimes_telemetry_is_off():
    """The switch works only if it is set before ONNX Runtime loads."""
    program = "import os, marsdem, sys; print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).split() == [
        "1",
        "False",
    ]
