"""What every way of running a model has in common, and the plain one: ONNX Runtime on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import onnxruntime

CPU = "CPUExecutionProvider"
#: A model's inputs or outputs by name, with no batch axis.
Arrays = dict[str, np.ndarray]


class Session(Protocol):
    """Many threads may call ``run`` at once. It is fastest given ``batch`` items."""

    batch: int

    def run(self, items: Sequence[Arrays]) -> list[Arrays]: ...


def session_options() -> onnxruntime.SessionOptions:
    """One thread a run: windows in parallel use the cores better than one window split between them."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return options


class CpuSession:
    """Float32, and the standard that the other runners are held to."""

    batch = 1

    def __init__(self, content: bytes) -> None:
        self.session = onnxruntime.InferenceSession(content, session_options(), providers=[CPU])
        self.run_options = onnxruntime.RunOptions()
        self._inputs = [given.name for given in self.session.get_inputs()]
        self._outputs = [made.name for made in self.session.get_outputs()]

    def run(self, items: Sequence[Arrays]) -> list[Arrays]:
        feeds = ({name: item[name][None] for name in self._inputs} for item in items)
        results = (self.session.run(None, feed, self.run_options) for feed in feeds)
        return [{name: values[0] for name, values in zip(self._outputs, result)} for result in results]
