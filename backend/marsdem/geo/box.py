"""Rectangles of pixels."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Box:
    """Columns ``left`` to ``right`` and rows ``top`` to ``bottom``, the ends excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def around(cls, columns: np.ndarray, rows: np.ndarray) -> Box:
        """The smallest box that holds these points."""
        (left, top), (right, bottom) = (np.nanmin(columns), np.nanmin(rows)), (np.nanmax(columns), np.nanmax(rows))
        # A bound that falls on a pixel's edge, give or take rounding, adds no pixel.
        return cls(*map(int, np.floor([left + 1e-4, top + 1e-4])), *map(int, np.ceil([right - 1e-4, bottom - 1e-4])))

    @property
    def width(self) -> int:
        return max(0, self.right - self.left)

    @property
    def height(self) -> int:
        return max(0, self.bottom - self.top)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    def __and__(self, other: Box) -> Box:
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def grown(self, columns: int, rows: int | None = None) -> Box:
        """With a margin on every side."""
        rows = columns if rows is None else rows
        return Box(self.left - columns, self.top - rows, self.right + columns, self.bottom + rows)

    def moved(self, columns: int, rows: int) -> Box:
        return Box(self.left + columns, self.top + rows, self.right + columns, self.bottom + rows)

    def coarser(self, factor: int) -> Box:
        """The cells of ``factor`` pixels that cover this box."""
        return Box(self.left // factor, self.top // factor, -(-self.right // factor), -(-self.bottom // factor))

    def finer(self, factor: int) -> Box:
        return Box(self.left * factor, self.top * factor, self.right * factor, self.bottom * factor)

    def within(self, outer: Box) -> tuple[slice, slice]:
        """The rows and columns of this box in an array that holds ``outer``."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.height), slice(left, left + self.width)

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns and the rows of the pixels' centres."""
        return np.arange(self.left, self.right) + 0.5, np.arange(self.top, self.bottom) + 0.5

    def lattice(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows of ``count`` x ``count`` points from corner to corner."""
        columns, rows = np.meshgrid(
            np.linspace(self.left, self.right, count), np.linspace(self.top, self.bottom, count)
        )
        return columns, rows

    def split(self, width: int, height: int) -> Iterator[Box]:
        """Pieces of at most this size, row by row."""
        for top in range(self.top, self.bottom, height):
            for left in range(self.left, self.right, width):
                yield Box(left, top, left + width, top + height) & self
