"""Calling GDAL: its errors as ours, and its options for one block of code."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from osgeo import gdal

from marsdem.errors import MarsDEMError, cause_of

gdal.UseExceptions()


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn GDAL's errors into one that names the file, and keep its warnings off the terminal."""
    gdal.PushErrorHandler("CPLQuietErrorHandler")
    try:
        yield
    except RuntimeError as error:
        cause = cause_of(error)
        raise MarsDEMError(f"{name} cannot be read as a raster ({cause}): fetch or export it again.") from error
    finally:
        gdal.PopErrorHandler()


@contextmanager
def configured(options: Mapping[str, str]) -> Iterator[None]:
    """GDAL's configuration options, for this thread and this block only."""
    for key, value in options.items():
        gdal.SetThreadLocalConfigOption(key, value)
    try:
        yield
    finally:
        for key in options:
            gdal.SetThreadLocalConfigOption(key, None)
