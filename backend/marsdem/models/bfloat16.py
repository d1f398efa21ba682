"""The study's heavy U-Nets in bfloat16 through OpenVINO, which is twice as fast as float32 on CPUs that have it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence

from marsdem.models.runners import Arrays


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
        settings = {"INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": threads, "ENABLE_CPU_PINNING": False}
        self._model = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16", **settings})
        self._local = threading.local()

    def run(self, items: Sequence[Arrays]) -> list[Arrays]:
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        results = (self._local.request.infer({"image": item["image"][None]}) for item in items)
        return [{port.get_any_name(): values[0] for port, values in result.items()} for result in results]
