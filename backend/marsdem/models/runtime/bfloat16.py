"""The study's heavy U-Nets in bfloat16 through OpenVINO, which is twice as fast as float32 on CPUs that have it.

Most of the rounding error would arise in the cheapest layers. So the first two convolutions get each weight, and the
first each pixel, as a sum of two bfloat16 numbers; and the heads run in float32, as 8 bits would terrace the heights.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from marsdem.models.spec import Arrays


def _rounded(values: np.ndarray) -> np.ndarray:
    """Float32 values on bfloat16's steps."""
    return ((values.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)


def _rounded_kernels(weights: np.ndarray) -> np.ndarray:
    """Each tap takes on the last one's rounding, since smooth maps feel only a kernel's sum."""
    taps = weights.reshape(-1, weights.shape[2] * weights.shape[3]).T.copy()
    carried = np.zeros_like(taps[0])
    for tap in taps:
        carried += tap
        tap[:] = _rounded(carried)
        carried -= tap
    return np.ascontiguousarray(taps.T).reshape(weights.shape)


def _constant(port: Any) -> np.ndarray:
    """The weights behind an input, through any reshaping."""
    node = port.get_node()
    return node.get_data() if node.get_type_name() == "Constant" else _constant(node.input_value(0))


class Bfloat16Session:
    """Raises if OpenVINO is not installed, the CPU lacks the instructions, or the graph is not one of the study's."""

    batch = 1

    def __init__(self, content: bytes, tile_px: int, threads: int) -> None:
        # OpenVINO imports its model converter if it can, and that import sends usage statistics to Intel.
        sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
        import openvino

        core = openvino.Core()
        if "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            raise RuntimeError("this CPU has no bfloat16")
        model = core.read_model(content)
        self._names = [result.get_any_name() for result in model.outputs]
        sums = [result.input_value(0).get_node() for result in model.get_results()]
        heads = [node.input_value(0).get_node() for node in sums]
        self._weights = np.stack([_constant(node.input_value(1)).ravel() for node in heads])
        self._biases = np.stack([_constant(node.input_value(1)).ravel() for node in sums])
        model = openvino.Model([heads[0].input_value(0)], model.get_parameters())
        convolutions = [node for node in model.get_ordered_ops() if node.get_type_name() == "Convolution"]
        for index, node in enumerate(convolutions):
            weights = _constant(node.input_value(1))
            source = node.input_value(0)
            kernels = _rounded_kernels(weights)
            if index == 0:
                kernels = np.concatenate([kernels, kernels, weights - kernels], 1)
                source.get_node().set_partial_shape(openvino.PartialShape([1, 3, tile_px, tile_px]))
            elif index == 1:
                kernels = np.concatenate([kernels, weights - kernels], 1)
                node.input(0).replace_source_output(openvino.opset13.concat([source, source], 1).output(0))
            node.input(1).replace_source_output(openvino.op.Constant(kernels).output(0))
        model.validate_nodes_and_infer_types()
        settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": threads, "ENABLE_CPU_PINNING": False}
        self._model = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16", **settings})
        self._local = threading.local()

    def _run_one(self, image: np.ndarray) -> Arrays:
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        high = _rounded(image)
        split_image = np.concatenate([high, image - high, high])
        features = self._local.request.infer([split_image[None]], share_outputs=True)[0][0]
        maps = np.einsum("hc,cp->hp", self._weights, features.reshape(len(features), -1)) + self._biases
        return {name: values.reshape(image.shape) for name, values in zip(self._names, maps)}

    def run(self, items: Sequence[Arrays]) -> list[Arrays]:
        return [self._run_one(item["image"]) for item in items]
