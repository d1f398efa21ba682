"""Data sets, simulation, training and evaluation for MarsDEM."""

import marsdem  # noqa: F401 (it turns telemetry off, before any module here imports ONNX Runtime)
