"""The reference on the model's grid, and the choice of which one to use."""

from __future__ import annotations

import numpy as np

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.cells import CELL_PX
from marsdem.geo.crs import MarsCrs, apply_transform
from marsdem.geo.resample import resample, support
from marsdem.reference.patch import ReferencePatch
from marsdem.reference.remote import URLS, UnreachableError
from marsdem.scene.grid import ModelGrid

#: Projections are computed this many cells apart, and interpolated between.
NODE_CELLS = 16


class Anchor:
    """Gives the reference on cells of 8 model pixels."""

    def __init__(self, name: str, grid: ModelGrid, ground: MarsCrs, needed: Box) -> None:
        """``needed`` is the part of the model's grid that will be asked for."""
        self._grid, self._ground = grid, ground
        # A file is read under the whole image, so that its voids are filled alike for every extent.
        columns, rows = grid.to_image(*needed.lattice(17)) if name in URLS else grid.image.box.lattice(17)
        self.patch = ReferencePatch(name, *self._lonlat(columns, rows))
        self.name: str = self.patch.dem.name
        self.datum = "MOLA areoid" if name in URLS else f"that of {self.patch.dem.label}"

    def _lonlat(self, columns: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._ground.lonlat(*apply_transform(self._grid.image.transform, columns, rows))

    def positions(self, cells: Box) -> np.ndarray:
        """Where cells lie in ``patch``."""
        u, v = (axis / NODE_CELLS for axis in cells.centres())
        nodes = support(u, v)
        node_u, node_v = np.meshgrid(*(axis * NODE_CELLS * CELL_PX for axis in nodes.centres()))
        at_nodes = self.patch.cells(*self._lonlat(*self._grid.to_image(node_u, node_v)))
        # The interpolation's weights are float32, so it gets small numbers.
        origin = np.round(at_nodes[:, :1, :1])
        return np.stack([resample(part, nodes, u, v) for part in at_nodes - origin]) + origin

    def share_known(self, area: Box) -> float:
        """How much of a box of the image the reference covers."""
        return float(self.patch.is_known(self.patch.cells(*self._lonlat(*area.lattice(33)))).mean())


def choose_anchor(choice: str | None, grid: ModelGrid, needed: Box, notes: list[str]) -> Anchor | None:
    """The reference asked for, or by default MOLA where it can be had."""
    ground = grid.image.crs
    if choice is not None and choice.lower() in ("none", *URLS):
        choice = choice.lower()
    if ground is None and choice not in (None, "none"):
        raise MarsDEMError(
            f"{grid.image.label} has no CRS, so no reference can be placed on it: assign its Mars CRS, or use none."
        )
    if ground is not None and choice != "none":
        try:
            return Anchor(choice or "mola", grid, ground, needed)
        except UnreachableError as error:
            if choice is not None:
                raise
            notes.append(str(error))
    notes.append("Heights are relative: with no reference, the level and the longest wavelengths are unknown.")
    return None
