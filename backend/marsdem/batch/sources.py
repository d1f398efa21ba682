"""Which images a batch holds. Every file of a folder is either one of them, part of one, or accounted for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from osgeo import gdal

from marsdem.batch.report import REPORT_NAME
from marsdem.errors import MarsDEMError
from marsdem.rasters.companions import read_provenance
from marsdem.rasters.gdal_calls import reading
from marsdem.rasters.locations import gdal_name, is_remote
from marsdem.rasters.raster import HEADER_ENDINGS, Raster

#: A file of one of these kinds is tried even if GDAL does not know it, so that a damaged image is reported as failed.
IMAGE_SUFFIXES = (".tif", ".tiff", ".cub", ".jp2", ".img", ".vic", ".vrt", ".png", ".jpg", ".jpeg", ".zip")
#: Detached labels, which stand for the data files that they name.
LABEL_SUFFIXES = (".lbl", ".xml")
#: What goes with an image or a seam map, and needs no mention.
SIDECAR_ENDINGS = (
    *HEADER_ENDINGS,
    *(".aux.xml", ".ovr", ".msk", ".prj", ".wld", ".tfw", ".pgw", ".jgw", ".j2w"),
    *(".shp", ".shx", ".dbf", ".cpg", ".qix", ".qml", ".sbn", ".sbx"),
)


@dataclass
class Sources:
    """``images`` are full paths or GDAL names. ``passed_over`` says why each other file of a folder is not one."""

    images: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)


def find_images(sources: Sequence[str], reference: str | None) -> Sources:
    """Expand folders, and ``.txt`` lists of one path a line."""
    found = Sources()
    for source in sources:
        path = Path(source).absolute()
        if is_remote(source) or source.startswith("/vsi"):
            found.images.append(source)
        elif path.is_dir():
            _add_folder(path, reference, found)
        elif path.suffix.lower() == ".txt":
            found.images += _listed_in(path)
        else:
            found.images.append(str(path))
    if not found.images:
        raise MarsDEMError(f"There are no images in {', '.join(sources)}: give rasters, folders of them or .txt lists.")
    found.images = list(dict.fromkeys(found.images))
    return found


def _listed_in(path: Path) -> list[str]:
    try:
        lines = [line.strip().strip('"') for line in path.read_text("utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise MarsDEMError(f"{path} is not UTF-8 text: save it as UTF-8.") from error
    return [str(path.parent / line) for line in lines if line and not line.startswith("#")]


def _add_folder(folder: Path, reference: str | None, found: Sources) -> None:
    paths = [path for path in sorted(folder.glob("[!.]*")) if not path.name.lower().endswith(SIDECAR_ENDINGS)]
    reference_parts = _files_of(Path(reference)) if reference else []
    labels = {part: path for path in paths if path.suffix.lower() in LABEL_SUFFIXES for part in _files_of(path)}
    for path in paths:
        is_label_data = labels.get(path, path) != path
        if is_label_data or path.name == REPORT_NAME or _is_our_layer(path):
            continue
        if path.is_dir():
            found.passed_over[str(path)] = "It is a folder: name it too, if it holds images."
        elif any(path.samefile(part) for part in reference_parts):
            found.passed_over[str(path)] = "It is the reference."
        elif _may_be_image(path):
            found.images.append(str(path))
        else:
            found.passed_over[str(path)] = "GDAL does not know it as a raster."


def _files_of(path: Path) -> list[Path]:
    """A raster's own file and those that its label names; none if it cannot be opened."""
    with suppress(MarsDEMError):
        return Raster(path).files()
    return []


def _is_our_layer(path: Path) -> bool:
    provenance = read_provenance(path) if path.suffix.lower() in (".tif", ".vrt") else None
    return provenance is not None and bool(provenance.layer)


def _may_be_image(path: Path) -> bool:
    if path.name.lower().removesuffix(".gz").endswith(IMAGE_SUFFIXES):
        return True
    # A table of numbers would pass for a grid of points, and a GeoPackage of features for one of tiles.
    with reading(path.name):
        name = gdal_name(path)
        return bool(gdal.IdentifyDriverEx(name, gdal.OF_RASTER)) and path.suffix.lower() not in (
            ".csv",
            ".txt",
            ".gpkg",
        )
