"""The coarse reference DEM, scored alone to show what the image added."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from marsdem.analysis.compare.grid import SharedGrid
from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.options import GLOBAL_REFERENCES, NO_REFERENCE
from marsdem.rasters.provenance import Provenance, recorded_file_name


class Baseline:
    """The reference that the user chose, or else the prediction's own, which is left out if it cannot be had.

    Attributes:
        name: ``mola``, ``hrsc``, ``none`` or a file.
        trouble: Why some of it could not be read, fit to be stored in a report; empty if all could.
    """

    def __init__(self, grid: SharedGrid, chosen: str | None) -> None:
        self._grid = grid
        self._is_chosen = chosen is not None
        self._has_heights = False
        provenance = grid.prediction.provenance or Provenance()
        self.name = chosen or provenance.find_reference(grid.prediction.path) or NO_REFERENCE
        self.trouble = ""
        if not self._is_chosen and provenance.has_reference and self.name == NO_REFERENCE:
            missing = recorded_file_name(provenance.reference.partition("?")[0])  # A query may hold a token.
            self.trouble = f"{missing} is not on this computer: pass it with --reference."

    def heights_m(self, box: Box) -> np.ndarray:
        """A file may miss some tiles and cover others. A server that fails is not asked again."""
        heights_m = np.full(box.shape, np.nan)
        if self.name == NO_REFERENCE or (self.trouble and self.name in GLOBAL_REFERENCES):
            return heights_m
        try:
            heights_m = self._grid.reference(box, self.name)
        except MarsDEMError as error:
            self.trouble = str(error).replace(str(Path.home()), "~")
        self._has_heights |= bool(np.isfinite(heights_m).any())
        return heights_m

    def check_was_read(self) -> None:
        """After the last tile: a reference that the user chose must have given something."""
        if self._is_chosen and self.trouble and not self._has_heights:
            raise MarsDEMError(self.trouble)
