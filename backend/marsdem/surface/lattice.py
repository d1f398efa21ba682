"""Overlapping tiles fixed to a grid, computed on demand and summed. Nothing here depends on the order of requests."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Optional

import numpy as np

from marsdem.geo.box import Box

Key = tuple[int, int]
#: A tile's maps by name, already weighted; None where the tile is empty.
Tile = Optional[dict[str, np.ndarray]]


class Axis:
    """Equal spans that cover a length, with weights that sum to one."""

    def __init__(
        self, length: int, longest: int, overlap: int, multiple: int = 1, fixed: bool = False, margin: int = 0
    ) -> None:
        """Spans start on a ``multiple``, and shrink to fit unless ``fixed``. Their outer ``margin`` gets no weight."""
        length = -(-length // multiple) * multiple
        count = max(1, -(-(length - overlap) // (longest - overlap)))
        self.size = longest if fixed else -(-(length + (count - 1) * overlap) // (count * multiple)) * multiple
        self.length = max(length, self.size)
        self.starts = np.rint(np.linspace(0, self.length - self.size, count) / multiple).astype(int) * multiple
        self._margin = margin

    def touching(self, start: int, stop: int) -> range:
        """The spans that have weight in an interval."""
        first = int(np.searchsorted(self.starts + self.size - self._margin, start, "right"))
        last = int(np.searchsorted(self.starts + self._margin, stop, "left"))
        return range(min(first, len(self.starts) - 1), max(last, 1))

    def weights(self, index: int, step: int = 1) -> np.ndarray:
        """A span's weight on its cells of ``step`` pixels."""
        at = self.starts[index] + (np.arange(self.size // step) + 0.5) * step

        def handed_on(boundary: int) -> np.ndarray:
            """The weight of the spans after ``boundary``."""
            if not 0 <= boundary < len(self.starts) - 1:
                return np.full(at.shape, float(boundary < 0))
            begin, end = self.starts[boundary + 1], self.starts[boundary] + self.size
            trim = self._margin or (end - begin) / 8  # Networks are at their worst on their own edge.
            t = np.clip((at - begin - trim) / (end - begin - 2 * trim), 0, 1)
            return t * t * (3 - 2 * t)

        return (handed_on(index - 1) - handed_on(index)).astype(np.float32)


class Lattice:
    """The tiles that two axes make."""

    def __init__(self, across: Axis, down: Axis) -> None:
        self.across, self.down = across, down
        self.box = Box(0, 0, across.length, down.length)

    def tile(self, key: Key) -> Box:
        left, top = int(self.across.starts[key[0]]), int(self.down.starts[key[1]])
        return Box(left, top, left + self.across.size, top + self.down.size)

    def touching(self, box: Box) -> list[Key]:
        return [
            (i, j) for j in self.down.touching(box.top, box.bottom) for i in self.across.touching(box.left, box.right)
        ]

    def reach(self, box: Box) -> Box:
        """All the pixels of the tiles that a box needs."""
        keys = self.touching(box)
        first, last = self.tile(keys[0]), self.tile(keys[-1])
        return Box(first.left, first.top, last.right, last.bottom)

    def weights(self, key: Key, step: int = 1) -> np.ndarray:
        return np.outer(self.down.weights(key[1], step), self.across.weights(key[0], step))


class Mosaic:
    """Computes each tile once while it stays among the most recently used, whichever thread asks."""

    def __init__(self, lattice: Lattice, compute: Callable[[Sequence[Key]], list[Tile]], batch: int = 1) -> None:
        """``compute`` is a method of the mosaic's owner. It is held weakly, or each run's memory would outlive it."""
        self.lattice, self._batch = lattice, batch
        self._compute: Any = weakref.WeakMethod(compute)
        self.capacity = 16
        self._tiles: OrderedDict[Key, Future[Tile]] = OrderedDict()
        self._lock = threading.Lock()

    def fetch(self, box: Box) -> dict[Key, Tile]:
        """The tiles that a box needs. A thread waits for another's tile only when it has none left to compute."""
        keys = self.lattice.touching(box)
        futures: dict[Key, Future[Tile]] = {}
        while len(futures) < len(keys):
            claimed: list[Key] = []
            with self._lock:
                for key in keys:
                    if key not in self._tiles and key not in futures and len(claimed) < self._batch:
                        self._tiles[key] = Future()
                        claimed.append(key)
                    if key in self._tiles:
                        futures[key] = self._tiles[key]
                        self._tiles.move_to_end(key)
                while len(self._tiles) > max(self.capacity, len(keys)):
                    self._tiles.popitem(last=False)
            try:
                for key, tile in zip(claimed, self._compute()(claimed) if claimed else ()):
                    futures[key].set_result(tile)
            except BaseException as error:
                for key in claimed:
                    futures[key].set_exception(error)
                raise
        return {key: futures[key].result() for key in keys}

    def read(self, name: str, cells: Box, step: int) -> np.ndarray:
        """The sum of one map over cells of ``step`` pixels. Past the lattice's edge, slopes carry on."""
        whole = self.lattice.box.coarser(step)
        # Enough of the inside to mirror, even for cells that lie wholly outside.
        overhang = max(0, -cells.left, -cells.top, cells.right - whole.right, cells.bottom - whole.bottom)
        inside = cells.grown(2 * overhang + 1) & whole if overhang else cells
        total = np.zeros(inside.shape, np.float32)
        for key, tile in self.fetch(inside.finer(step)).items():
            place = self.lattice.tile(key).coarser(step)
            if tile is not None and (part := place & inside).area:
                total[part.within(inside)] += tile[name][part.within(place)]
        if overhang:
            total = np.pad(total, overhang, "reflect", reflect_type="odd")[cells.within(inside.grown(overhang))]
        return total
