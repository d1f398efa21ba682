"""An ONNX model on the best device that really works."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from marsdem.errors import MarsDEMError
from marsdem.models.device import cuda_obstacle
from marsdem.models.spec import MAX_MODEL_BYTES, ModelSpec

Arrays = dict[str, np.ndarray]


def session_options(threads: int = 1) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return options


class Model:
    """Many threads may call ``run`` at once: on the CPU each then has a core to itself."""

    def __init__(self, path: Path, device: str = "auto", threads: int = 1) -> None:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise MarsDEMError(f"{path} is over the limit of {MAX_MODEL_BYTES / 1e9:g} GB: use a smaller model.")
        # From bytes, a model cannot name other files to load.
        content = path.read_bytes()
        self.sha256 = hashlib.sha256(content).hexdigest()
        self._path, self._run_options = path, onnxruntime.RunOptions()
        try:
            self._session = onnxruntime.InferenceSession(content, session_options(), providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise MarsDEMError(f"{path} is not an ONNX model that this runtime can load: export it again.") from error
        self.spec = ModelSpec.from_metadata(self._session.get_modelmeta().custom_metadata_map, str(path))
        self._inputs = [given.name for given in self._session.get_inputs()]
        self.device, self.precision, self.batch = "cpu", "float32", 1
        obstacle = "it was asked for" if device == "cpu" else cuda_obstacle()
        if obstacle and device == "cuda":
            raise MarsDEMError(f"CUDA cannot be used, as {obstacle}.")
        self.device_reason = obstacle

    def run(self, items: Sequence[Arrays]) -> list[Arrays]:
        """Outputs by name for each set of inputs, with no batch axis on either."""
        results = []
        for item in items:
            outputs = self._session.run(
                self.spec.outputs, {name: item[name][None] for name in self._inputs}, self._run_options
            )
            results.append({name: values[0] for name, values in zip(self.spec.outputs, outputs)})
        return results

    def cancel(self) -> None:
        """Make runs in other threads fail at once."""
        self._run_options.terminate = True
