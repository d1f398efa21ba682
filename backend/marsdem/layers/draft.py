"""Layers in the making: a hidden folder that a later run can carry on, published only when complete."""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from marsdem.errors import MarsDEMError, cause_of
from marsdem.files import publish, publishing
from marsdem.geo.box import Box
from marsdem.geo.crs import apply_transform
from marsdem.layers import geotiff
from marsdem.layers.geotiff import LayerFile, Moments
from marsdem.layers.product import Product
from marsdem.rasters.raster import NO_TRANSFORM
from marsdem.scene.image import Image

CHECKPOINT_S = 2.0


class Draft:
    """The layers' files, and a journal of the blocks that are safely in them."""

    def __init__(self, folder: Path, product: Product, image: Image, tags: Mapping[str, str]) -> None:
        self._product, self._journal = product, folder / f"{tags['MARSDEM_RUN']}-{tags['MARSDEM_DEVICE']}.json"
        self._wkt = image.wkt
        self.done: dict[int, dict[str, Moments]] = {}
        self._files: dict[str, LayerFile] = {}
        paths = {name: folder / f"{name}.tif" for name in product.names}
        with suppress(OSError, RuntimeError, ValueError):  # Nothing to resume, or nothing usable.
            self._resume(paths)
        if not self._files:
            for path in folder.iterdir():
                if path.name != "lock":
                    path.unlink()
            self._create(paths, image, tags)
        self._saved_at = time.monotonic()

    def _resume(self, paths: Mapping[str, Path]) -> None:
        """Reopen the files, and keep the journal's blocks that read back as they were written."""
        journal = json.loads(self._journal.read_text())
        files, done = {name: LayerFile(path) for name, path in paths.items()}, {}
        for index, layers in journal.items():
            place = self._in_file(self._product.blocks[int(index)])
            if all(files[name].holds(place, moments) for name, moments in layers.items()):
                done[int(index)] = layers
        self._files, self.done = files, done

    def _create(self, paths: Mapping[str, Path], image: Image, tags: Mapping[str, str]) -> None:
        product = self._product
        x, y = apply_transform(product.transform, product.box.left, product.box.top)
        transform = (float(x), *product.transform[1:3], float(y), *product.transform[4:])
        is_placed = image.has_transform or transform != NO_TRANSFORM
        for name, path in paths.items():
            created = geotiff.create(path, name, product.box, transform if is_placed else None, image.wkt, tags)
            self._files[name] = LayerFile(path, created)

    def _in_file(self, block: Box) -> Box:
        return block.moved(-self._product.box.left, -self._product.box.top)

    def write(self, block: Box, layers: Mapping[str, np.ndarray]) -> dict[str, Moments]:
        """Write a block of every layer. Any thread may."""
        moments, place = {}, self._in_file(block)
        for name, values in layers.items():
            values = np.ascontiguousarray(values)
            self._files[name].write(values, place.left, place.top)
            moments[name] = geotiff.moments(values)
        return moments

    def record(self, index: int, moments: dict[str, Moments]) -> None:
        """Note a written block, and now and then make the notes durable."""
        self.done[index] = moments
        if time.monotonic() - self._saved_at > CHECKPOINT_S:
            self.checkpoint()

    def checkpoint(self) -> None:
        for file in self._files.values():
            file.sync()
        with publishing(self._journal) as path:
            path.write_text(json.dumps(self.done))
        self._saved_at = time.monotonic()

    def is_empty(self) -> bool:
        """Whether no pixel has a value."""
        return not any(moments[0] for block in self.done.values() for moments in block.values())

    def publish(self, finals: Mapping[str, Path]) -> None:
        """Complete every file, then name them."""
        # Finishing rewrites the files' headers, which a kill could leave half done.
        self._journal.unlink(missing_ok=True)
        blocks = [self.done[index] for index in sorted(self.done) if self.done[index]]

        def finish(name: str) -> None:
            self._files[name].finish([block[name] for block in blocks], self._wkt)

        with ThreadPoolExecutor() as pool:
            list(pool.map(finish, self._files))
        for name, file in self._files.items():
            Path(f"{finals[name]}.ovr").unlink(missing_ok=True)
            geotiff.publish_sidecar(file.path, finals[name])
            publish(file.path, finals[name])

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def draft_folder(output: Path, stem: str) -> Path:
    return output / f".{stem}.partial"


@contextmanager
def drafting(output: Path, product: Product, image: Image, tags: Mapping[str, str]) -> Iterator[Draft]:
    """Open or resume a draft. An interruption keeps it if it holds work; success and failure remove it."""
    folder = draft_folder(output, image.stem)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / "lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise MarsDEMError(
            f"Another run is writing {image.stem} in {output}: wait for it, or choose another folder."
        ) from error
    draft, keep = None, False
    try:
        draft = Draft(folder, product, image, tags)
        yield draft
    except KeyboardInterrupt:
        keep = any(folder.glob("*.json"))
        raise
    except (RuntimeError, OSError) as error:
        cause = cause_of(error)
        raise MarsDEMError(
            f"The layers could not be written in {output} ({cause}): free some disk, or choose another folder."
        ) from error
    finally:
        if draft:
            with suppress(RuntimeError):
                draft.close()
        lock.release()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)
