"""Whether CUDA can work here, and if not, why and what to do."""

from __future__ import annotations

import contextlib
import ctypes
import io
import sys

import onnxruntime

CUDA = "CUDAExecutionProvider"
CUDA_SUCCESS = 0
INSTALL_LIBRARIES = (
    "install NVIDIA's libraries with pip install \"onnxruntime-gpu[cuda,cudnn]\", or with the plugin's installer"
)


def driver_version() -> int:
    """The newest CUDA that the NVIDIA driver runs, as 13000 for 13.0; 0 with no driver or no card."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    version = ctypes.c_int()
    cards = ctypes.c_int()
    if driver.cuInit(0) != CUDA_SUCCESS:
        return 0
    if driver.cuDeviceGetCount(ctypes.byref(cards)) != CUDA_SUCCESS or cards.value == 0:
        return 0
    if driver.cuDriverGetVersion(ctypes.byref(version)) != CUDA_SUCCESS:
        return 0
    return version.value


def cuda_obstacle() -> str | None:
    """What rules CUDA out before any session is tried, with its fix. Loads NVIDIA's libraries otherwise."""
    if sys.platform == "darwin":
        return "macOS has no CUDA"
    driver = driver_version()
    if not driver:
        return "no NVIDIA GPU with a working driver was found: install the driver and check it with nvidia-smi"
    if CUDA not in onnxruntime.get_available_providers():
        return f"this ONNX Runtime is the CPU build: uninstall onnxruntime, then {INSTALL_LIBRARIES}"
    built_for = str(getattr(onnxruntime, "cuda_version", "") or "0").split(".")[0]
    if int(built_for) > driver // 1000:
        return (
            f"this ONNX Runtime needs CUDA {built_for} and the driver runs {driver // 1000}: "
            "update the driver, or install onnxruntime-gpu 1.26, the last for CUDA 12, with nvidia-cudnn-cu12<9.11"
        )
    if hasattr(onnxruntime, "preload_dlls"):
        with contextlib.redirect_stdout(io.StringIO()):  # It prints its failures, and --json owns that stream.
            onnxruntime.preload_dlls()
    return None
