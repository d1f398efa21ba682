"""An ONNX model on the best device, and at the lowest precision, that is shown to work."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from marsdem.errors import MarsDEMError, cause_of
from marsdem.files import cache_folder, publishing
from marsdem.models.runtime.device import INSTALL_LIBRARIES, cuda_obstacle
from marsdem.models.runtime.session import Arrays, CpuSession, Session
from marsdem.models.spec import ModelSpec, check_size

#: Smaller networks gain less from reduced precision than it costs to set up.
HEAVY_MODEL_BYTES = 4_000_000
#: Four of the study's patches fill a large card, and a block of the image seldom needs more at once.
PATCH_BATCH = 4


class Model:
    """Many threads may call ``run`` at once."""

    def __init__(self, path: Path, device: str = "auto", threads: int = 1, float32: bool = False) -> None:
        check_size(path)
        content, self._path = path.read_bytes(), path
        self.sha256 = hashlib.sha256(content).hexdigest()
        try:
            self._cpu = CpuSession(content)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise MarsDEMError(f"{path} is not an ONNX model that this runtime can load: export it again.") from error
        self.spec = ModelSpec.from_metadata(self._cpu.session.get_modelmeta().custom_metadata_map, str(path))
        self._may_reduce = not float32 and self.spec.normalisation == "patch" and len(content) > HEAVY_MODEL_BYTES
        self._runner: Session = self._cpu
        self.device, self.precision = "cpu", "float32"
        if self.spec.normalisation == "features":
            self.device_reason = "a forest's time goes into its features, which need no GPU"
            return
        obstacle = (
            "it was asked for" if device == "cpu" else cuda_obstacle() or self._adopt(self._cuda_runners(content))
        )
        if obstacle and device == "cuda":
            raise MarsDEMError(f"CUDA cannot be used, as {obstacle}.")
        self.device, self.device_reason = (
            ("cpu", obstacle) if obstacle else ("cuda", "it gave the CPU's result on a test image")
        )
        if obstacle and self._may_reduce and find_spec("openvino"):
            from marsdem.models.runtime.bfloat16 import Bfloat16Session

            self._adopt(iter([("bfloat16", partial(Bfloat16Session, content, self.spec.tile_px, threads))]))

    def _cuda_runners(self, content: bytes) -> Iterator[tuple[str, Callable[[], Session]]]:
        """From the fastest to the plainest."""
        from marsdem.models.runtime.cuda import BoundSession, cuda_provider

        axes = {given.name: given.shape for given in self._cpu.session.get_inputs()}
        can_batch = self.spec.normalisation == "patch" and isinstance(axes["image"][0], str)

        def runner(is_half: bool, is_tuned: bool) -> Session:
            graph = content
            if is_half:
                import onnx

                from marsdem.models.runtime.float16 import halved

                graph = halved(onnx.load_from_string(content)).SerializeToString()
            return BoundSession(graph, cuda_provider(is_half, is_tuned), axes, PATCH_BATCH if can_batch else 1)

        for is_half in (True, False) if self._may_reduce else (False,):
            for is_tuned in True, False:
                yield "float16" if is_half else "float32", partial(runner, is_half, is_tuned)

    def _expected(self, inputs: Arrays) -> Arrays:
        """The CPU's float32 result on the probe. It is kept, as it takes a heavy model over a second."""
        path = cache_folder("probes") / f"{self.sha256[:32]}-{hashlib.sha256(inputs['image'].data).hexdigest()[:8]}.npz"
        if not path.exists():
            with publishing(path) as draft:
                np.savez(draft, **self._cpu.run([inputs])[0])  # type: ignore[arg-type]
        with np.load(path) as saved:
            return dict(saved)

    def _adopt(self, candidates: Iterator[tuple[str, Callable[[], Session]]]) -> str | None:
        """Take the first runner that reproduces the CPU's result. Returns why none did."""
        from marsdem.models.runtime.probe import agrees, probe_inputs

        inputs, cause = probe_inputs(self.spec), ""
        for precision, make in candidates:
            try:
                if agrees((runner := make()).run([inputs])[0], self._expected(inputs), self.spec.pixel_size_m):
                    self._runner, self.precision = runner, precision
                    return None
                cause = "its result differed from the CPU's"
            except Exception as error:
                cause = cause_of(error)[:200]
        return f"a test run on the GPU failed ({cause}): free its memory, or {INSTALL_LIBRARIES}"

    @property
    def batch(self) -> int:
        """How many items ``run`` is best given."""
        return self._runner.batch

    def run(self, items: Sequence[Arrays]) -> list[Arrays]:
        """The outputs that the spec lists, for each set of inputs."""
        try:
            return [{name: result[name] for name in self.spec.outputs} for result in self._runner.run(items)]
        except Exception as error:
            fix = (
                "use --device cpu"
                if self.device == "cuda"
                else "export it again, or use fewer --threads if memory is short"
            )
            raise MarsDEMError(f"{self._path.name} failed to run ({str(error)[:200].strip()}): {fix}.") from error

    def cancel(self) -> None:
        """Make the CPU's runs in other threads fail at once."""
        self._cpu.run_options.terminate = True
