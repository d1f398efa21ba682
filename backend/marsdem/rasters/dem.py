"""What counts as a DEM, in which unit and with which fill. Every command reads heights through here."""

from __future__ import annotations

import os

import numpy as np
from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box, divide_up
from marsdem.geo.mars import HEIGHT_LIMIT_M, POLAR_RADIUS_M
from marsdem.rasters.raster import Raster

METRES_IN_UNIT = {
    **dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0),
    **dict.fromkeys(("km", "kilometer", "kilometers", "kilometre", "kilometres"), 1000.0),
    **dict.fromkeys(("dm", "decimeter", "decimetre"), 0.1),
    **dict.fromkeys(("cm", "centimeter", "centimeters", "centimetre", "centimetres"), 0.01),
    **dict.fromkeys(("mm", "millimeter", "millimeters", "millimetre", "millimetres"), 0.001),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
}
NO_UNIT = ("", "none", "n/a", "unknown", "unspecified", "dn")
#: Stored values that programs write for nodata, often without saying so.
COMMON_FILLS = (-9999, -32767, -32768, 32767, 65535)
#: Words in the names of DEMs.
DEM_WORDS = {"dem", "dtm", "dteec", "dteed", "megt"}
#: Last words in the names of what is made from a DEM, or comes with one.
OTHER_WORDS = {"slope", "aspect", "roughness", "hillshade", "hillshaded", "shadedrelief", "ortho", "drg"}
RADIUS_WORDS = {"radius", "radii", "megr"}
LEAST_RADIUS_M = POLAR_RADIUS_M - HEIGHT_LIMIT_M
RADII_FIX = "subtract the areoid, as Ames Stereo Pipeline's dem_geoid does"
#: The values are judged on patches of this side, at this many places along each axis.
SAMPLE_PATCH_PX = 32
SAMPLE_PLACES = 3
#: Loose rock stands at 35 degrees. A picture's noise, read as metres, is steeper than that nearly everywhere.
STEEPEST_MEDIAN_GRADIENT = 1.0
#: Every height on Mars is under this in kilometres, and so is every I/F.
LARGEST_HEIGHT_KM = 22
#: Relief over width: no ground so near the datum is this flat, and little in kilometres is steeper.
FLATTEST_GRADIENT = 5e-4


class Dem(Raster):
    """A raster known to hold heights. ``read`` gives metres, and NaN for every kind of fill.

    Raises:
        MarsDEMError: For a picture, a slope layer, radii, or values whose unit cannot be told.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._metres_in_unit = METRES_IN_UNIT.get(self.band.unit, 1.0)
        self._is_ours = self.provenance is not None and bool(self.provenance.run)
        self._check_header()
        if not self._is_ours:
            self._check_values()

    def read_resized(self, file_box: Box, shape: tuple[int, int]) -> np.ndarray:
        heights_m = self._read_metres(file_box, shape)
        heights_m[np.abs(heights_m) > HEIGHT_LIMIT_M] = np.nan
        return heights_m

    def _read_metres(self, file_box: Box, shape: tuple[int, int]) -> np.ndarray:
        values = super().read_resized(file_box, shape)
        return values if self._metres_in_unit == 1 else values * self._metres_in_unit

    def _blank_undeclared_fill(self, stored: np.ndarray, file_box: Box) -> None:
        if self._is_ours:
            return
        for fill in COMMON_FILLS:
            # A scaled integer can hold a real height in any value but its extremes.
            if fill != -9999 or self.band.is_float or self.band.scale == 1:
                stored[stored == fill] = np.nan

    def _refusal(self, what: str, fix: str) -> MarsDEMError:
        return MarsDEMError(f"{self.file_name} {what}: {fix}.")

    def _check_header(self) -> None:
        band = self.band
        if self.provenance is not None and self.provenance.layer not in ("", "elevation"):
            raise self._refusal(f"is a {self.provenance.layer} layer", "choose the elevation layer")
        if band.unit not in (*METRES_IN_UNIT, *NO_UNIT):
            raise self._refusal(f"holds values in {band.unit}, not heights", "choose a DEM")
        if band.is_picture or (band.data_type == gdal.GDT_Byte and band.scale == 1):
            raise self._refusal("holds 8-bit brightness or colours, not heights", "choose a DEM")
        if band.unit in METRES_IN_UNIT or self._is_ours:
            return
        if self.name_words & RADIUS_WORDS:  # In kilometres they would pass for heights of about 3,400 m.
            raise self._refusal("holds radii, going by its name", RADII_FIX)
        if '"Radiometry"' in self.label and not self.name_words & DEM_WORDS:
            raise self._refusal("is a calibrated image, going by its label", "choose a DEM")
        last_word = self.stem.lower().replace("-", "_").rpartition("_")[2]
        if last_word in OTHER_WORDS:
            raise self._refusal(
                f"holds {last_word} values, going by its name", "choose a DEM, or rename it if it is one"
            )

    def _check_values(self) -> None:
        patches = [self._read_metres(box, box.shape) for box in self._sample_boxes()]
        values = np.concatenate([patch[np.isfinite(patch)] for patch in patches])
        if not values.size:
            return
        if np.median(values) > LEAST_RADIUS_M:
            raise self._refusal("holds radii, not heights", RADII_FIX)
        if self.band.unit in METRES_IN_UNIT or self.crs is None:
            return
        declare = "choose a DEM. If it is one, declare its unit with gdal_edit -units m, or km"
        pixel_m = float(np.linalg.norm(self.jacobian(*self.box.centre), axis=0).max())
        steps = np.concatenate([np.abs(np.diff(patch, axis=0)).ravel() for patch in patches])
        steps = steps[np.isfinite(steps)]
        if steps.size and np.median(steps) > STEEPEST_MEDIAN_GRADIENT * pixel_m:
            raise self._refusal("changes too sharply from pixel to pixel to be heights in metres", declare)
        gradient = np.ptp(values) / (pixel_m * max(self.box.shape))
        if np.abs(values).max() < LARGEST_HEIGHT_KM and 0 < gradient < FLATTEST_GRADIENT:
            raise self._refusal("has values too small to be heights in metres", declare)

    def _sample_boxes(self) -> list[Box]:
        width = divide_up(self.box.width, SAMPLE_PLACES)
        height = divide_up(self.box.height, SAMPLE_PLACES)
        return [part.middle(SAMPLE_PATCH_PX) for part in self.box.split(width, height)]
