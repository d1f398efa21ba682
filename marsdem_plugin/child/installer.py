"""The private folder of packages that the backend needs and QGIS lacks."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from qgis.core import QgsApplication, QgsFeedback, QgsMessageLog

from marsdem.errors import MarsDEMError
from marsdem.files import is_offline

from .. import FOLDER
from ..text import tr
from . import process

#: Written into the zip from pyproject.toml.
REQUIREMENTS = FOLDER / "requirements"
#: Approximate downloads. ``cpu`` and ``cuda`` are two builds of one runtime; the rest are pyproject's extras.
DOWNLOAD_MB = {"cpu": 110, "cuda": 2000, "export": 360, "forest": 80, "report": 40}
#: The default index has only PyTorch's CUDA build for Linux. pip carries on without this one if it is out of reach.
TORCH_CPU_INDEX = "https://download.pytorch.org/whl/cpu"
CUDA_13_DRIVER, CUDA_13_CAPABILITY = 580, 7.5


def _root() -> Path:
    """Compiled packages suit one Python and one numpy, so an upgrade of QGIS starts afresh."""
    build = f"{sys.implementation.cache_tag}-numpy{np.__version__.split('.')[0]}"
    return Path(QgsApplication.qgisSettingsDirPath(), "marsdem", build)


def _folder(group: str) -> Path:
    return _root() / ("runtime" if group in ("cpu", "cuda") else group)


def installed_folders() -> list[Path]:
    """What the backend gets on its path. QGIS itself never does."""
    return [folder for folder in dict.fromkeys(map(_folder, DOWNLOAD_MB)) if folder.is_dir()]


def has_nvidia_driver() -> bool:
    """Whether the CUDA build is worth offering."""
    return shutil.which("nvidia-smi") is not None


def _needs_cuda_12(feedback: QgsFeedback) -> bool:
    cards: list[str] = []
    if program := shutil.which("nvidia-smi"):
        words = [program, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
        process.run(words, dict(os.environ), feedback, cards.append)
    found = re.match(r"(\d+)\S*, (\d+\.\d+)", cards[0] if cards else "")
    return not found or int(found[1]) < CUDA_13_DRIVER or float(found[2]) < CUDA_13_CAPABILITY


def install(group: str, feedback: QgsFeedback) -> None:
    """Install a group of packages. Its folder appears whole or not at all."""
    listed, final = REQUIREMENTS / f"{group}.txt", _folder(group)
    if not listed.is_file():
        raise MarsDEMError(tr("This copy of the plugin has no package lists: install the zip from 'make zip'."))
    final.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=final.parent, prefix=".installing") as scratch:
        target, pins, lines = Path(scratch, "new"), Path(scratch, "pins.txt"), [""]
        # Pinned, so that pip chooses packages that work with QGIS's numpy.
        pins.write_text(f"numpy=={np.__version__}\n")
        if group == "cuda" and _needs_cuda_12(feedback):
            pins.write_text(pins.read_text() + "onnxruntime-gpu<1.27\n")
        words = ["install", "--target", str(target), "--prefer-binary", "--no-input", "--disable-pip-version-check"]
        words += ["--no-user", "--no-warn-conflicts", "--retries=2", "-r", str(listed), "-c", str(pins)]
        if is_offline():
            words.append("--no-index")
        elif group == "export" and sys.platform == "linux":
            words += ["--extra-index-url", TORCH_CPU_INDEX]
        variables = {**process.environment(), "TMPDIR": scratch}
        if process.run([process.python(), "-m", "pip", *words], variables, feedback, lines.append):
            QgsMessageLog.logMessage("\n".join(lines), "MarsDEM")
            if "No module named pip" in lines[-1]:
                raise MarsDEMError(tr("QGIS's Python has no pip: install your system's python3-pip package."))
            cause = next((line for line in reversed(lines) if line.startswith("ERROR")), lines[-1])
            message = tr("The packages could not be installed ({}): check the network, the proxy and the free disk.")
            raise MarsDEMError(message.format(cause.removeprefix("ERROR: ")))
        # A second numpy would break GDAL's bindings.
        for pattern in ("numpy", "numpy.libs", "numpy-*", "bin"):
            for path in target.glob(pattern):
                shutil.rmtree(path)
        if final.exists():
            final.rename(Path(scratch, "old"))
        target.rename(final)
