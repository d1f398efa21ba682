"""Simulated CTX scenes with known heights. Inside this package, heights and lengths are in pixels.

The ranges that quantities are drawn from are not measurements. They are set wide, to cover what real images show, and
each stands beside the name of what it draws. A seed fixes a scene only while the draws keep their order.
"""

from marsdem_training.simulator.scene import SimulatedScene, simulate

__all__ = ["SimulatedScene", "simulate"]
