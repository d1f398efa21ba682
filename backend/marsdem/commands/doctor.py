"""``marsdem doctor``."""

from __future__ import annotations

import argparse
import sys
from importlib import import_module, metadata, util

from marsdem import __version__
from marsdem.errors import MarsDEMError
from marsdem.files import cache_folder, is_offline
from marsdem.models.store.catalogue import BUNDLED_FILE

REQUIRED = {
    "numpy": "reinstall MarsDEM",
    "osgeo.gdal": "install GDAL's Python bindings from conda-forge, your system or QGIS",
    "cv2": "pip install opencv-python-headless",
    "onnxruntime": "pip install onnxruntime-gpu, or onnxruntime on a Mac",
}
EXTRAS = {"export": "torch", "forest": "skimage", "report": "matplotlib", "cluster": "distributed"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(arguments: argparse.Namespace) -> int:
    checks = [("marsdem", True, f"{__version__} on Python {sys.version.split()[0]}")]
    for module, fix in REQUIRED.items():
        try:
            checks.append((module, True, import_module(module).__version__))
        except ImportError as error:
            checks.append((module, False, f"{error}: {fix}"))
    runtimes = [name for name in ("onnxruntime", "onnxruntime-gpu") if any(metadata.distributions(name=name))]
    device, reason = "none", "the model cannot run"
    if all(ok for _, ok, _ in checks):
        from marsdem.models.runtime.model import Model

        try:
            model = Model(BUNDLED_FILE)
            device, reason = model.device, model.device_reason
        except MarsDEMError as error:
            checks.append(("model", False, str(error)))
    if runtimes[1:]:
        checks.append(
            ("runtimes", False, "onnxruntime and onnxruntime-gpu overwrite each other: uninstall both, install one")
        )
    present = [extra for extra, module in EXTRAS.items() if util.find_spec(module)]
    checks.append(("extras", True, ", ".join(present) or "none"))
    checks.append(("cache", True, f"{cache_folder('')}{' (offline)' if is_offline() else ''}"))
    if arguments.json:
        rows = [{"name": name, "ok": ok, "detail": detail} for name, ok, detail in checks]
        arguments.on_event({"device": device, "device_reason": reason, "checks": rows})
    else:
        for name, ok, detail in checks:
            print(f"{'ok' if ok else 'FAULT':6}{name:13}{detail}")
        print(f"Models run on: {device.upper()}, as {reason}.")
    return 0 if all(ok for _, ok, _ in checks) else 1
