"""Which images a batch holds, and which of them are tiles of one mosaic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from osgeo import osr

from marsdem.errors import MarsDEMError
from marsdem.layers.catalogue import LAYERS
from marsdem.scene.image import Image

IMAGE_SUFFIXES = (".tif", ".tiff", ".cub", ".jp2", ".img", ".vrt", ".png", ".jpg", ".jpeg", ".zip")
#: Tiles whose edges lie within this many pixels of each other abut.
GAP_PX = 2


@dataclass(frozen=True)
class Task:
    """One image, with the tiles that it must meet."""

    image: str
    stem: str
    neighbours: tuple[str, ...]


def find_images(sources: Sequence[str], reference: str | None) -> list[str]:
    """Expand folders, and ``.txt`` lists of one path a line. Layers and the reference in a folder are passed over."""
    paths: list[Path] = []
    for source in map(Path, sources):
        if source.is_dir():
            paths += [
                path
                for path in sorted(source.glob("[!.]*"))
                if path.suffix.lower() in IMAGE_SUFFIXES
                and not path.stem.endswith(tuple(f"_{name}" for name in LAYERS))
                and path.absolute() != Path(reference or "").absolute()
            ]
        elif source.suffix.lower() == ".txt":
            try:
                lines = [line.strip().strip('"') for line in source.read_text("utf-8-sig").splitlines()]
            except UnicodeDecodeError as error:
                raise MarsDEMError(f"{source} is not UTF-8 text: save it as UTF-8.") from error
            paths += [source.parent / line for line in lines if line and not line.startswith("#")]
        else:
            paths.append(source)
    if not paths:
        raise MarsDEMError(f"There are no images in {', '.join(sources)}: give rasters, folders of them or .txt lists.")
    return list(dict.fromkeys(str(path.absolute()) for path in paths))


def _abutting(home: Image, images: Sequence[Image], corners: np.ndarray) -> list[Image]:
    """The images on the same grid that touch ``home`` and do not overlap it."""
    starts = np.stack(home.pixels_of(*corners[:, :2].T), 1)
    overlap = np.minimum(starts + corners[:, 2:], (home.box.width, home.box.height)) - np.maximum(starts, 0)
    near = [images[index] for index in np.flatnonzero(np.abs(overlap.min(1)) <= GAP_PX).tolist()]
    return [
        image
        for image in near
        if image is not home
        and np.allclose(np.delete(image.transform, [0, 3]), np.delete(home.transform, [0, 3]), rtol=1e-5, atol=0)
        and osr.SpatialReference(image.wkt).IsSame(osr.SpatialReference(home.wkt))
    ]


def plan(paths: Sequence[str], pixel_size_m: float | None) -> tuple[list[Task], dict[str, str]]:
    """The tasks, and a message for each image that cannot be used."""
    images: dict[str, Image] = {}
    refused = {}
    for path in paths:
        try:
            image = Image(path, pixel_size_m)
            image.close()
        except MarsDEMError as error:
            refused[path] = str(error)
            continue
        if twin := images.get(image.stem.lower()):
            refused[path] = f"{image.file_name} would get the same layer names as {twin.name}: rename one."
        else:
            images[image.stem.lower()] = image
    placed = [image for image in images.values() if image.crs]
    corners = np.array([(*image.transform[::3], image.box.width, image.box.height) for image in placed])
    tasks = [
        Task(
            image.name,
            image.stem,
            tuple(sorted(other.name for other in _abutting(image, placed, corners))) if image.crs else (),
        )
        for image in images.values()
    ]
    return tasks, refused
