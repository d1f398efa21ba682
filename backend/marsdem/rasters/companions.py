"""How a run names its layers, and how one of them finds the others."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.rasters.gdal_calls import reading
from marsdem.rasters.locations import check_is_local
from marsdem.rasters.provenance import Provenance

#: Processing lets users name each output, so in a folder of up to this many rasters every one is looked at.
MOST_FILES_SEARCHED = 64


def layer_path(folder: Path, stem: str, layer: str) -> Path:
    """Where a run on the image ``stem`` puts one of its layers."""
    return folder / f"{stem}_{layer}.tif"


def run_stem(elevation_path: str | os.PathLike[str]) -> str:
    """What to name things after that are made from an elevation layer."""
    return Path(elevation_path).stem.removesuffix("_elevation")


def read_provenance(path: str | os.PathLike[str]) -> Provenance | None:
    """A file's record; None if there is no such file, or MarsDEM did not make it."""
    name = os.fspath(path)
    try:
        check_is_local(name)
        with reading(name):
            return Provenance.from_tags(gdal.OpenEx(name, gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR).GetMetadata())
    except MarsDEMError:
        return None


def find_companions(
    elevation_path: str | os.PathLike[str], provenance: Provenance | None, layers: Iterable[str]
) -> dict[str, str]:
    """The files of some layers that came from the same run as an elevation layer.

    A file's name proves nothing, as a later run may have replaced only some of them. Only beside a DEM that MarsDEM
    did not make does ``<stem>_slope.tif`` go by its name, and then only if MarsDEM did not make that either.
    """
    elevation = Path(elevation_path)
    found = {}
    for layer in layers:
        for path in _candidates(elevation, layer, search_folder=bool(provenance and provenance.run)):
            if _belongs(read_provenance(path), layer, provenance):
                found[layer] = str(path)
                break
    return found


def _candidates(elevation: Path, layer: str, search_folder: bool) -> Iterator[Path]:
    """The file of the usual name first, then the others in a small folder."""
    stem, separator, ending = elevation.name.rpartition("_elevation")
    usual = elevation.with_name(f"{stem}_{layer}{ending}")
    if separator and usual.is_file():
        yield usual
    if search_folder:
        others = list(itertools.islice(elevation.parent.glob(f"*{elevation.suffix}"), MOST_FILES_SEARCHED + 1))
        if len(others) <= MOST_FILES_SEARCHED:
            yield from sorted(others)


def _belongs(candidate: Provenance | None, layer: str, elevation: Provenance | None) -> bool:
    if elevation is None or not elevation.run:
        return candidate is None or not candidate.run
    return candidate is not None and candidate.run == elevation.run and candidate.layer == layer
