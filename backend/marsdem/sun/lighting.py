"""Which sun lights each window: the user's, a seam map's, the label's, or an estimate."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from marsdem.geo.box import Box
from marsdem.options import Options
from marsdem.scene.grid import ModelGrid
from marsdem.sun.ephemeris import TYPICAL_INCIDENCE_DEG, Sun
from marsdem.sun.estimate import estimate_azimuth_deg
from marsdem.sun.recorded import recorded_sun
from marsdem.sun.seams import SeamMap, seam_map_beside


def grid_azimuth_deg(azimuth_deg: float, to_ground: np.ndarray) -> float:
    """A bearing from north as an angle clockwise from a grid's up."""
    across, down = np.linalg.solve(to_ground, [np.sin(np.radians(azimuth_deg)), np.cos(np.radians(azimuth_deg))])
    return float(np.degrees(np.arctan2(across, -down)) % 360)


class Lighting:
    """Answers for windows of the model's grid, so the answer never depends on the extent."""

    def __init__(self, grid: ModelGrid, options: Options) -> None:
        self._grid, self._incidence_deg = grid, options.incidence
        self._sun, self._seams = recorded_sun(grid.image), None
        if options.sun_azimuth is not None:
            incidence_deg = self._sun.incidence_deg if self._sun else TYPICAL_INCIDENCE_DEG
            self._sun = Sun(options.sun_azimuth % 360, incidence_deg, "given")
        elif path := options.seam_map or seam_map_beside(grid.image):
            self._seams = SeamMap(path, grid)
        #: The sun of every window, where that needs no pixels to tell.
        self.fixed_sun = self._told(self._sun) if self._sun and not self._seams else None

    def _told(self, sun: Sun) -> Sun:
        return replace(sun, incidence_deg=self._incidence_deg or sun.incidence_deg)

    def suns(
        self, window: Box, scores: np.ndarray, valid: np.ndarray, reference: np.ndarray | None
    ) -> list[tuple[Sun, np.ndarray | None]]:
        """The window's suns, the commonest first. Where there are several, each has its share of the ground."""
        found: list[tuple[Sun, np.ndarray | None]]
        if self._seams and (sources := self._seams.suns(window)):
            source = f"seam map {self._seams.name}, for each source image"
            found = [(replace(sun, source=source), share if sources[1:] else None) for sun, share in sources]
        elif self._sun:
            found = [(self._sun, None)]
        else:
            azimuth_deg = estimate_azimuth_deg(scores, valid, reference, self._grid.jacobian(*window.centre))
            evidence = "the image" if reference is None else "the image and the reference"
            found = [(Sun(azimuth_deg, TYPICAL_INCIDENCE_DEG, f"estimated from {evidence}, place by place"), None)]
        return [(self._told(sun), share) for sun, share in found]
