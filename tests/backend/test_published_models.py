"""The study's networks and inputs, against fixtures that its reference implementation made."""

import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from osgeo import gdal
from PIL import Image

import marsdem
from marsdem.errors import MissingExtraError
from marsdem.export.onnx_file import export_checkpoint
from marsdem.models.features import patch_features
from marsdem.models.preprocess import normalise_patch
from marsdem.models.store.published import PUBLISHED
from marsdem.networks import UNet

FIXTURES = {"multitask-4block": (3, 4), "elevation-3block": (1, 3)}
SAMPLED = np.s_[..., ::7, ::7]


@pytest.fixture(scope="module")
def expected(shared):
    return dict(np.load(shared / "marsdemnet/expected.npz"))


@pytest.fixture(scope="module")
def image(shared):
    return np.array(Image.open(next(shared.glob("marsdemnet/patch/*.optical.png"))).convert("L"))


@pytest.fixture(scope="module", params=FIXTURES)
def fixture(request, shared, expected, tmp_path_factory):
    """A checkpoint, its export and the reference implementation's outputs."""
    checkpoint, model = shared / f"marsdemnet/tiny-{request.param}.pt", tmp_path_factory.mktemp("onnx") / "model.onnx"
    export_checkpoint(checkpoint, model)
    return request.param, checkpoint, model, expected[request.param.replace("-", "_")]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("elevation-4block", 7_849_025),
        ("multitask-3block", 1_947_779),
        ("multitask-4block", 7_849_091),
        ("multitask-5block", 31_448_195),
    ],
)
def test_parameter_counts_equal_the_card(name, parameters):
    with torch.device("meta"):
        network = UNet(in_channels=1, out_channels=3 if "multi" in name else 1, num_blocks=int(name[-6]), base_ch=32)
    assert sum(weights.numel() for weights in network.parameters()) == parameters == PUBLISHED[name].parameters


def test_inputs_match(image, expected):
    np.testing.assert_allclose(normalise_patch(image)[SAMPLED], expected["optical"], atol=1e-6)
    np.testing.assert_allclose(patch_features(image), expected["forest_features"], rtol=1e-5)


def test_pytorch_matches(fixture, image):
    name, checkpoint, _, outputs = fixture
    network = UNet(1, *FIXTURES[name], base_ch=4).eval()
    network.load_state_dict(torch.load(checkpoint, weights_only=True)["model_state"], strict=True)
    with torch.no_grad():
        predicted = network(torch.from_numpy(normalise_patch(image))[None, None])
    np.testing.assert_allclose(predicted[0].numpy()[SAMPLED], outputs, atol=2e-3)


def test_a_bare_onnx_session_matches(fixture, image):
    _, _, model, outputs = fixture
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    assert [output.name for output in session.get_outputs()] == ["elevation", "slope", "roughness"][: len(outputs)]
    predicted = np.hstack(session.run(None, {"image": normalise_patch(image)[None, None]}))
    np.testing.assert_allclose(predicted[0][SAMPLED], outputs, atol=5e-3)


def test_predict_matches(fixture, image, tmp_path):
    _, _, model, outputs = fixture
    Image.fromarray(image).save(tmp_path / "patch.png", transparency=0)
    result = marsdem.predict(tmp_path / "patch.png", tmp_path, model=model, reference="none", pixel_size=6, threads=1)
    has_data = image[SAMPLED] > 0
    layers = [
        gdal.Open(str(result.layers[name])).ReadAsArray()[SAMPLED] for name in ("elevation", "slope", "roughness")
    ]
    offsets = (layers[0] - outputs[0])[has_data]
    np.testing.assert_allclose(offsets, offsets.mean(), atol=0.01)
    for layer, head in zip(layers[1:], outputs[1:]):
        np.testing.assert_allclose(layer[has_data], np.maximum(head, 0)[has_data], atol=0.01)


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=24)))
def test_normalising_is_a_percentile_clip_and_a_z_score(patch):
    clipped = np.clip(patch.astype(float), *np.percentile(patch, (2, 98)))
    spread = clipped.std() if clipped.std() >= 1e-6 else 1
    np.testing.assert_allclose(normalise_patch(patch), (clipped - clipped.mean()) / spread, atol=2e-3)


@given(st.integers(0, 255))
def test_a_featureless_patch_has_finite_features(level):
    features = patch_features(np.full((20, 20), level, np.uint8))
    assert features.shape == (63,) and np.isfinite(features).all()


def test_features_name_their_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.feature", None)
    with pytest.raises(MissingExtraError, match=r"\[forest\]"):
        patch_features(np.ones((8, 8)))


def test_the_model_list_needs_only_the_standard_library():
    code = "import sys, marsdem.models.store.published; print({'numpy', 'torch', 'filelock'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
