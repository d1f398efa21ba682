"""From a path that a user gave to the name that GDAL opens."""

from __future__ import annotations

import os
import re
from pathlib import Path

from osgeo import gdal

from marsdem.errors import MarsDEMError


def gdal_name(path: str | os.PathLike[str]) -> str:
    """The name under which GDAL finds a file, a gzipped file, a file in a zip or the one raster in a zip."""
    name = os.fspath(path)
    if name.startswith("/vsi") or (re.match(r"[A-Z0-9_]{2,}:", name) and not Path(name).exists()):
        return name
    name = str(Path(name).absolute())
    if name.lower().endswith(".zip") and Path(name).is_file():
        members = [m for m in gdal.ReadDirRecursive(f"/vsizip/{name}") or () if "__MACOSX" not in m and m[-1] != "/"]
        rasters = [
            m for m in members if gdal.IdentifyDriverEx(f"/vsizip/{name}/{m}", gdal.OF_RASTER) and ".ovr" not in m
        ]
        if len(rasters) != 1:
            raise MarsDEMError(f"{path} holds {len(rasters)} rasters: name one, as in {Path(name).name}/image.tif.")
        return f"/vsizip/{name}/{rasters[0]}"
    if any(parent.suffix.lower() == ".zip" and parent.is_file() for parent in Path(name).parents):
        return f"/vsizip/{name}"
    if not Path(name).exists():
        raise MarsDEMError(f"{path} does not exist: check the path.")
    return f"/vsigzip/{name}" if name.lower().endswith(".gz") else name
