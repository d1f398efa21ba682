"""Simulated CTX scenes with known heights. Inside this package, heights and lengths are in pixels."""

from marsdem_training.simulator.scene import SimulatedScene, simulate

__all__ = ["SimulatedScene", "simulate"]
