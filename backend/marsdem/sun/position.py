"""The sun's place in the sky, and how it is known."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Medians over 2,702 CTX products: MRO passes in mid-afternoon.
TYPICAL_AZIMUTH_DEG = 270.0
TYPICAL_INCIDENCE_DEG = 49.0
MORNING_AZIMUTH_DEG = 90.0
GIVEN = "given"
ASSUMED = "assumed, as is typical of CTX"


@dataclass(frozen=True)
class Sun:
    """Azimuth clockwise from north and incidence from the vertical, each with where it came from."""

    azimuth_deg: float
    incidence_deg: float
    azimuth_source: str
    incidence_source: str

    @classmethod
    def from_azimuth(cls, azimuth_deg: float, source: str) -> Sun:
        """A sun of which only the direction is known."""
        return cls(azimuth_deg % 360, TYPICAL_INCIDENCE_DEG, source, ASSUMED)

    @property
    def is_up(self) -> bool:
        """A sun below the horizon, or one that is no number, shows that its record is wrong."""
        return self.azimuth_deg >= 0 and 0 < self.incidence_deg < 90


def grid_azimuth_deg(azimuth_deg: float, to_ground: np.ndarray) -> float:
    """A bearing from north as an angle clockwise from the up of a grid with this matrix (2, 2) to the ground."""
    bearing = np.radians(azimuth_deg)
    across, down = np.linalg.solve(to_ground, [np.sin(bearing), np.cos(bearing)])
    return float(np.degrees(np.arctan2(across, -down)) % 360)
