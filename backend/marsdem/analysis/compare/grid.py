"""The ground that a prediction and a DTM share, as cells of the coarser one's size on the prediction's grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple
from itertools import product

import numpy as np

from marsdem.analysis.terrain import Terrain
from marsdem.analysis.window import Window
from marsdem.errors import MarsDEMError
from marsdem.geo.box import Box
from marsdem.reference.patch import ReferencePatch

OUTLINE_POINTS = 1024
LATTICE_CELLS = 32
MAX_SUPERSAMPLING = 4
MAX_READ_PX = 4096
MAX_CELLS = 4_000_000_000


class SharedGrid:
    """Reads both rasters as cell means, NaN where they have no data.

    Attributes:
        step: The prediction's pixels along one side of a cell.
        corner: The prediction's column and row at the grid's top left.
        box: All the cells.
        cell_m: The side of a square of one cell's true area.
    """

    def __init__(self, prediction: Terrain, truth: Terrain) -> None:
        if bool(prediction.wkt) != bool(truth.wkt) or not (prediction.wkt or prediction.size == truth.size):
            raise MarsDEMError(
                f"{truth.path if prediction.wkt else prediction.path} has no CRS, so the two rasters cannot be lined "
                "up: assign its Mars CRS, or compare two rasters of the same size that have none."
            )
        self.prediction, self.truth = prediction, truth
        low, high = self._overlap()
        middle = (low + high) / 2
        pixel_m = _pixel_m(prediction, middle)
        truth_pixel_m = _pixel_m(truth, self._across(prediction, truth, middle)) if truth.wkt else pixel_m
        self.step = int(np.clip(round(truth_pixel_m / pixel_m), 1, (high - low).min()))
        self.corner, self.box = low, Box(0, 0, *((high - low) // self.step).tolist())
        if self.box.area > MAX_CELLS:
            raise MarsDEMError(f"The two rasters share over {MAX_CELLS:,} pixels: crop {truth.path} to the site.")
        self.cell_m = self.step * pixel_m
        self._truth_px_per_cell = self.cell_m / truth_pixel_m

    @property
    def transform(self) -> tuple[float, ...]:
        """The grid's geotransform, in the prediction's CRS."""
        (x, y), (_, xc, xr, _, yc, yr) = (
            self.prediction.to_map(self.corner),
            np.multiply(self.prediction.transform, self.step),
        )
        return x, xc, xr, y, yc, yr

    def metres_per_cell(self, box: Box) -> np.ndarray:
        """For each row of a box, the matrix from a step in columns and rows to metres east and north."""
        cells = np.stack(np.broadcast_arrays(box.centre[0], box.centres()[1]), -1)
        return self.step * self.prediction.metres_per_pixel(self._pixels(cells))

    def predicted(self, box: Box) -> np.ndarray:
        pixels = box.finer(self.step).moved(*self.corner.tolist())
        window = Window(self.prediction, np.array(astuple(pixels)), 1)
        heights = window["elevation"][pixels.within(Box(*window.corner, *(window.corner + window.size)))]
        return heights.reshape(box.height, self.step, box.width, self.step).mean((1, 3), np.float64)

    def true(self, box: Box) -> np.ndarray:
        """A finer DTM is sampled several times in each cell."""
        grid = self._mapped(box.grown(1), lambda pixels: self._across(self.prediction, self.truth, pixels))
        # The median ignores the one step across which longitudes may wrap.
        along_column, along_row = (np.median(np.diff(line, axis=0), 0) for line in (grid[0], grid[:, 0]))
        centres = grid[1:-1, 1:-1].reshape(-1, 2)
        columns, rows = (positions[self.truth.holds(*centres.T)] for positions in centres.T)
        if not columns.size:
            return np.full(box.shape, np.nan)
        needed = Box.around(columns, rows).grown(int(np.ceil(self._truth_px_per_cell)))
        window = Window(self.truth, np.array(astuple(needed)), 1) if max(needed.shape) <= MAX_READ_PX else None
        count = int(np.clip(round(self._truth_px_per_cell), 1, MAX_SUPERSAMPLING))
        total = np.zeros(box.area)
        for across, down in product((np.arange(count) + 0.5) / count - 0.5, repeat=2):
            points = centres + (across * along_column + down * along_row)
            total += window.sample("elevation", *points.T) if window else self.truth.sample(["elevation"], points)[0]
        return total.reshape(box.shape) / count**2

    def reference(self, box: Box, name: str) -> np.ndarray:
        """The smoothest surface through a coarse DEM's cells: the best that it gives without the image."""
        if not self.prediction.wkt:
            raise MarsDEMError(f"{self.prediction.path} has no CRS, so no reference can be placed on it: assign one.")
        patch = ReferencePatch(name, *_lonlat(self.prediction, self._pixels(np.stack(box.lattice(9), -1))))
        cells = self._mapped(box, lambda pixels: np.moveaxis(patch.cells(*_lonlat(self.prediction, pixels)), 0, -1))
        cells = np.ascontiguousarray(np.moveaxis(cells, -1, 0))
        return np.where(patch.is_known(cells), patch.heights_m(cells), np.nan)

    def _pixels(self, cells: np.ndarray) -> np.ndarray:
        return self.corner + self.step * cells

    def _mapped(self, box: Box, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A costly function from the prediction's pixels to another raster's, at every cell's centre."""

        def exact(columns: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return function(self._pixels(np.stack(np.meshgrid(box.left + columns + 0.5, box.top + rows + 0.5), -1)))

        sides = box.width, box.height
        lattice = exact(*(LATTICE_CELLS * np.arange(side // LATTICE_CELLS + 3) for side in sides))
        if not all(np.abs(np.diff(lattice, 2, axis)).max() < 0.1 for axis in (0, 1)):
            # Longitudes wrap here, or the projection bends sharply.
            return np.nan_to_num(exact(*map(np.arange, sides)), nan=-1e6)
        for axis, side in zip((1, 0), sides):
            node, rest = np.divmod(np.arange(side), LATTICE_CELLS)
            share = np.expand_dims(rest / LATTICE_CELLS, (1 - axis, 2))
            lattice = lattice.take(node, axis) + share * np.diff(lattice, axis=axis).take(node, axis)
        return lattice

    def _overlap(self) -> tuple[np.ndarray, np.ndarray]:
        """Shared ground is bounded by parts of the two outlines. Returns its corners in the prediction's pixels."""
        prediction, truth = self.prediction, self.truth
        along = np.linspace(0, 1, OUTLINE_POINTS)
        ring = np.vstack([np.column_stack([along, np.full_like(along, side)]) for side in (0, 1)])
        ring = np.vstack([ring, ring[:, ::-1]])
        own, other = (0.5 + ring * np.subtract(terrain.size, 1) for terrain in (prediction, truth))
        other = self._across(truth, prediction, other)
        points = np.vstack(
            [own[truth.holds(*self._across(prediction, truth, own).T)], other[prediction.holds(*other.T)]]
        )
        if not len(points):
            raise MarsDEMError(f"{truth.path} does not overlap {prediction.path}: choose a DTM of the same ground.")
        spacing = np.array(prediction.size) // OUTLINE_POINTS
        low = np.clip(np.floor(points.min(0)) - spacing, 0, np.subtract(prediction.size, 1))
        return low.astype(int), np.clip(np.ceil(points.max(0)) + spacing, low + 1, prediction.size).astype(int)

    @staticmethod
    def _across(source: Terrain, target: Terrain, pixels: np.ndarray) -> np.ndarray:
        if not source.wkt:
            return pixels
        return target.to_pixels(np.stack(target.crs.xy(*_lonlat(source, pixels), near=target.centre), -1))


def _pixel_m(terrain: Terrain, pixel: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(terrain.metres_per_pixel(pixel)))))


def _lonlat(terrain: Terrain, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return terrain.crs.lonlat(*np.moveaxis(terrain.to_map(pixels), -1, 0))
