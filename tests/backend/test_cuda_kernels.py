"""Every operator that is shipped or exported has a CUDA kernel, so that no step falls back to the CPU.

ONNX Runtime lists its CUDA kernels only where CUDA's libraries load. The table here follows its published list
(docs/OperatorKernels.md) at opset 17. Look a new operator up there before adding it.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto
from sklearn.ensemble import RandomForestRegressor

import marsdem
from marsdem.cli import main
from marsdem.export.onnx_file import IR_VERSION
from marsdem.models.features import FEATURE_COUNT
from marsdem.models.runtime.float16 import halved
from marsdem.models.store.catalogue import BUNDLED_FILE
from marsdem.networks import UNet
from marsdem.networks.relief import ReliefNet
from marsdem_training.forest.graph import forest_graph

OPSET = 17
FLOATS = {TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE}
NUMBERS = FLOATS | {TensorProto.INT32, TensorProto.INT64}
ANY = NUMBERS | {TensorProto.BOOL, TensorProto.UINT8, TensorProto.INT8}
TYPES_AND_OPERATORS = [
    (FLOATS, "AveragePool BatchNormalization Conv ConvTranspose Cos DepthToSpace Exp Gemm GlobalAveragePool"),
    (FLOATS, "GlobalMaxPool LeakyRelu Log MatMul MaxPool Reciprocal Relu Sigmoid Sin Softmax Softplus Sqrt Tanh"),
    (FLOATS | {TensorProto.BOOL}, "Pad"),
    (FLOATS | {TensorProto.INT32}, "ReduceMean Resize"),
    (FLOATS | {TensorProto.INT64}, "Clip"),
    (NUMBERS - {TensorProto.FLOAT16}, "Range"),
    (NUMBERS, "Abs Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Min Mul Neg Pow ReduceMax ReduceSum"),
    (NUMBERS, "Sub TopK Where"),
    (ANY, "Cast Concat ConstantOfShape Expand Flatten Gather GatherElements Identity Reshape Shape Slice Split"),
    (ANY, "Squeeze Transpose Unsqueeze"),
]
KERNELS = {operator: types for types, operators in TYPES_AND_OPERATORS for operator in operators.split()}
SHIPPED = sorted(Path(marsdem.__file__).parent.rglob("*.onnx"))


def without_kernels(model):
    """The operators that have no kernel for the type of their data. Constants become weights, and need none."""
    assert [(used.domain, used.version) for used in model.opset_import] == [("", OPSET)]
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.value_info, *graph.output)}
    types |= {weights.name: weights.data_type for weights in graph.initializer}
    missing = set()
    for node in graph.node:
        if node.op_type != "Constant":
            data = node.input[1] if node.op_type == "Where" else node.input[0]
            if types[data] not in KERNELS.get(node.op_type, ()):
                missing.add((node.op_type, TensorProto.DataType.Name(types[data])))
    return missing


def test_a_tangent_is_noticed():
    text = f'<opset_import: ["" : {OPSET}]> tangent (float[1] x) => (float[1] z) {{y = Tan(x) z = Sin(y)}}'
    assert without_kernels(onnx.parser.parse_model(text)) == {("Tan", "FLOAT")}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_models(path):
    assert not without_kernels(onnx.load(path))


def test_the_bundled_model_as_a_gpu_runs_it_in_half_precision():
    assert not without_kernels(halved(onnx.load(BUNDLED_FILE)))


@pytest.mark.parametrize(
    ("network", "flags"),
    [("relief", []), ("unet", []), ("unet", ["--fp16"]), ("unet", ["--deepness"]), ("unet", ["--deepness", "--fp16"])],
)
def test_exports(tmp_path, network, flags):
    torch.manual_seed(0)
    unet = {"model_state": UNet(1, 3, 2, base_ch=2).state_dict(), "patch_px": 32}
    torch.save(unet if network == "unet" else ReliefNet().checkpoint(), tmp_path / "model.pt")
    assert main(["export", str(tmp_path / "model.pt"), "-o", str(tmp_path / "model.onnx"), *flags]) == 0
    assert not without_kernels(onnx.load(tmp_path / "model.onnx"))


def test_the_forest():
    features = np.random.default_rng(0).random((20, FEATURE_COUNT))
    forest = RandomForestRegressor(2, max_depth=2, random_state=0).fit(features, features[:, 0])
    model = forest_graph({"relief": forest})
    model.ir_version = IR_VERSION
    assert not without_kernels(model)
