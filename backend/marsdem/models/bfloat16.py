"""The study's heavy U-Nets in bfloat16 through OpenVINO, which is twice as fast as float32 on CPUs that have it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence

import numpy as np

from marsdem.models.runners import Arrays


def rounded_kernels(weights: np.ndarray) -> np.ndarray:
    """Kernels in bfloat16's steps, each tap taking on the last one's rounding. Smooth maps feel only a kernel's sum."""
    taps = weights.reshape(-1, weights.shape[2] * weights.shape[3]).T.copy()
    carried = np.zeros_like(taps[0])
    for tap in taps:
        carried += tap
        tap[:] = ((carried.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
        carried -= tap
    return np.ascontiguousarray(taps.T).reshape(weights.shape)


class Bfloat16Runner:
    """Raises if OpenVINO is not installed or the CPU lacks the instructions."""

    batch = 1

    def __init__(self, content: bytes, tile_px: int, threads: int) -> None:
        # OpenVINO imports its model converter if it can, and that import sends usage statistics to Intel.
        sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
        import openvino

        core = openvino.Core()
        if "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            raise RuntimeError("this CPU has no bfloat16")
        model = core.read_model(content)
        model.reshape({"image": [1, 1, tile_px, tile_px]})
        for node in model.get_ordered_ops():
            if node.get_type_name() == "Convolution":
                kernels = rounded_kernels(node.input_value(1).get_node().get_data())
                node.input(1).replace_source_output(openvino.op.Constant(kernels).output(0))
        settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": threads, "ENABLE_CPU_PINNING": False}
        self._model = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16", **settings})
        self._local = threading.local()

    def run(self, items: Sequence[Arrays]) -> list[Arrays]:
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        results = (self._local.request.infer({"image": item["image"][None]}) for item in items)
        return [{port.get_any_name(): values[0] for port, values in result.items()} for result in results]
