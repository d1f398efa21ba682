"""Calling GDAL: its errors as ours, and its options for one block of code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from osgeo import gdal

from marsdem.errors import MarsDEMError, cause_of

gdal.UseExceptions()
#: Otherwise GDAL leaves a ``.properties`` file beside each gzipped input.
READING_OPTIONS = {"CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO"}
#: Faults of the installation, as GDAL words them, each with its fix. They are no fault of the file at hand.
SETUP_FAULTS = {
    r"proj\.db|proj_create.*database": "set PROJ_DATA to the folder that holds proj.db",
    r"missing codec|compression support is not configured": "use a GDAL that has this codec, or another compression",
}


def fix_for(error: BaseException, otherwise: str) -> str:
    """What to do about one of GDAL's errors: mend the installation where that is at fault, or else ``otherwise``."""
    fixes = [fix for pattern, fix in SETUP_FAULTS.items() if re.search(pattern, str(error), re.IGNORECASE)]
    return fixes[0] if fixes else otherwise


@contextmanager
def handling_messages(handler: str | Callable[[int, int, str], None] = "CPLQuietErrorHandler") -> Iterator[None]:
    """Keep GDAL's warnings off the terminal. A handler gets each one's level, number and text."""
    gdal.PushErrorHandler(handler)
    try:
        yield
    finally:
        gdal.PopErrorHandler()


@contextmanager
def reading(file_name: str) -> Iterator[None]:
    """Turn GDAL's errors into one that names the raster."""
    try:
        with handling_messages(), configured(READING_OPTIONS):
            yield
    except RuntimeError as error:
        fix = fix_for(error, "fetch or export it again")
        raise MarsDEMError(f"{file_name} cannot be read as a raster ({cause_of(error)}): {fix}.") from error


@contextmanager
def configured(options: Mapping[str, str]) -> Iterator[None]:
    """GDAL's configuration options for this block, and for this thread alone from GDAL 3.4 on."""
    get_option = getattr(gdal, "GetThreadLocalConfigOption", gdal.GetConfigOption)
    set_option = getattr(gdal, "SetThreadLocalConfigOption", gdal.SetConfigOption)
    earlier = {key: get_option(key, None) for key in options}
    for key, value in options.items():
        set_option(key, value)
    try:
        yield
    finally:
        for key, value in earlier.items():
            set_option(key, value)
