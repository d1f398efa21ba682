"""The model's grid: square pixels on the ground, fixed to the whole image so that no extent can move it.

Rows of the image stay rows, and each is stretched and slid along itself. That undoes the narrow pixels of cylindrical
maps and the shear of sinusoidal ones, and is the identity for an image whose pixels are already square.
"""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import ArrayLike

from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.geo.resample import resample, support
from marsdem.scene.image import Image

#: Distortion below this is left in the model's input. Slopes and heights still use the true local scale.
TOLERANCE = 0.04
MAX_DISTORTION = 1.5


class ModelGrid:
    """Maps the image's (column, row) to the model's (u, v) and back."""

    def __init__(self, image: Image, pixel_size_m: float, pixel_range_m: tuple[float, float] | None) -> None:
        self.image = image
        across_m, down_m = image.spacing_m
        low, high = pixel_range_m or (pixel_size_m * (1 - TOLERANCE), pixel_size_m * (1 + TOLERANCE))
        self.pixel_size_m = float(down_m if low <= down_m <= high else pixel_size_m)
        self._row_scale = down_m / self.pixel_size_m
        self._rows = np.linspace(0, image.box.height, 65)
        middle = image.box.centre[0]
        matrices = np.nan_to_num(image.jacobian(middle, np.clip(self._rows, 0.5, image.box.height - 0.5)))
        widths_m = np.maximum(np.linalg.norm(matrices[..., 0], axis=-1), 0.02 * across_m)
        lean_m = (matrices[..., 0] * matrices[..., 1]).sum(-1) / widths_m
        self._is_separable = (
            np.abs(widths_m / across_m - 1).max() < 2 * TOLERANCE and np.abs(lean_m).max() < TOLERANCE * down_m
        )
        if self._is_separable:
            stretch = across_m / self.pixel_size_m
            self._stretch, self._slide = np.full(65, 1.0 if abs(stretch - 1) < TOLERANCE else stretch), np.zeros(65)
        else:
            self._stretch = widths_m / self.pixel_size_m
            self._slide = np.cumsum(lean_m) * self._rows[1] / self.pixel_size_m - self._stretch * middle
            self._slide -= self._slide.min()
        self.box = self.cover(image.box)

    def _row_terms(self, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        row = np.asarray(row, float)
        knot = np.clip(row // self._rows[1], 0, 63).astype(int)
        share = row / self._rows[1] - knot
        stretch, slide = (terms[knot] + share * np.diff(terms)[knot] for terms in (self._stretch, self._slide))
        return stretch, slide

    def from_image(self, column: ArrayLike, row: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        stretch, slide = self._row_terms(row)
        return stretch * column + slide, np.asarray(row) * self._row_scale

    def to_image(self, u: ArrayLike, v: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        row = np.asarray(v) / self._row_scale
        stretch, slide = self._row_terms(row)
        return (u - slide) / stretch, row

    def cover(self, box: Box) -> Box:
        """The model's pixels that cover a box of the image."""
        u, v = self.from_image(*box.lattice(65))
        covering = Box.around(u, v)
        return Box(
            covering.left, covering.top, max(covering.right, covering.left + 1), max(covering.bottom, covering.top + 1)
        )

    def positions(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Where the centres of a box of the image fall, in the form that ``resample`` takes."""
        columns, rows = box.centres()
        return self.from_image(columns, rows[0] if self._is_separable else rows[:, None])[0], rows * self._row_scale

    def jacobian(self, u: float, v: float) -> np.ndarray:
        """The matrix from a step in (u, v) to metres (east, north), at the nearest place on the image."""
        column, row = np.clip(self.to_image(u, v), 0.5, np.array(self.image.box.shape[::-1]) - 0.5)
        steps = np.array(self.from_image(column + np.array([0, 1, 0]), row + np.array([0, 0, 1])))
        return self.image.jacobian(column, row) @ np.linalg.inv(steps[:, 1:] - steps[:, :1])

    def check(self, area: Box) -> None:
        """Refuse an area that one grid cannot hold without bending its landforms."""
        for u, v in zip(*(axis.ravel() for axis in self.from_image(*area.lattice(2)))):
            matrix = self.jacobian(u, v)
            if not np.isfinite(matrix).all() or np.linalg.cond(matrix) > MAX_DISTORTION:
                raise MarsDEMError(
                    f"{self.image.label} spans too much of Mars for one grid: cut out the part you need."
                )

    def read(self, box: Box) -> np.ndarray:
        """The image on a box of this grid, NaN where it has no data."""
        if self._is_separable and self._row_scale == 1 and self._stretch[0] == 1:
            return self.image.read(box)
        u, v = box.centres()
        columns, rows = self.to_image(u, v[0] if self._is_separable else v[:, None])[0], v / self._row_scale
        stretch = float(self._row_terms(min(rows.mean(), self.image.box.height))[0])
        # Shrinking needs a blur first, or noise would fold into the relief's wavelengths.
        sigmas = [0.3 * max(scale**-2 - 1, 0) ** 0.5 for scale in (stretch, self._row_scale)]
        source = support(columns, rows).grown(int(4 * max(sigmas))) & self.image.box
        if not source.area:
            return np.full(box.shape, np.nan, np.float32)
        values = self.image.read(source)
        if max(sigmas) > 0.3:
            kernels = [cv2.getGaussianKernel(2 * int(2 * sigma + 0.5) + 1, max(sigma, 0.01)) for sigma in sigmas]
            values = cv2.sepFilter2D(values, -1, *kernels)
        pixels = resample(values, source, columns, rows)
        is_off = (columns < 0) | (columns > self.image.box.width) | (rows[:, None] > self.image.box.height)
        pixels[is_off] = np.nan
        return pixels
