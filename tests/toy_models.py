"""Tiny ONNX models whose right answers are known, to test the engine apart from any training."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from marsdem.models.spec import ModelSpec


def convolution(path, kernels, spec):
    """A model that convolves its image with 3 x 3 kernels, one for each output channel."""
    (name,) = spec.outputs
    image, output = (
        helper.make_tensor_value_info(label, TensorProto.FLOAT, ["batch", channels, "rows", "columns"])
        for label, channels in (("image", 1), (name, len(kernels)))
    )
    weights = numpy_helper.from_array(np.array(kernels, np.float32)[:, None], "weights")
    node = helper.make_node("Conv", ["image", "weights"], [name], pads=[1] * 4)
    graph = helper.make_graph([node], "toy", [image], [output], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, spec.to_metadata())
    onnx.save(model, path)
    return path


CENTRE = np.outer([0, 1, 0], [0, 1, 0])


def heights_model(path):
    """Takes brightness for height, about each patch's own mean as the study's networks do."""
    return convolution(path, [20 * CENTRE], ModelSpec("toy heights"))


def gradients_model(path):
    """Returns the gradients of the brightness."""
    across = np.outer([0, 1, 0], [-0.5, 0, 0.5])
    return convolution(path, [across, across.T], ModelSpec("toy gradients", ("gradients",), tile_px=256))
