"""From a path that a user gave to the name that GDAL opens, for rasters and vector files alike.

Only a name that the user typed may lead to the network. A file, which may come from anyone, never does.
"""

from __future__ import annotations

import html
import os
import posixpath
import re
from pathlib import Path
from urllib.parse import urlsplit

from osgeo import gdal

from marsdem.errors import MarsDEMError
from marsdem.files import check_online
from marsdem.rasters.gdal_calls import reading

REMOTE = re.compile(r"/vsi(?:curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)|(?:https?|ftps?)://", re.IGNORECASE)
#: GDAL's prefixes for a member of an archive.
ARCHIVE_PREFIX = re.compile(r"^(?:/vsi(?:zip|gzip|tar)/)+")
#: A driver's own syntax, such as ``NETCDF:file.nc:height``. One letter would be a Windows drive.
DRIVER_PREFIX = re.compile(r"[A-Z0-9_]{2,}:")
#: Drivers whose files only describe data that lie elsewhere, perhaps on a server, and cannot be checked for that.
INDIRECT_DRIVERS = {"WMS", "WMTS", "WCS", "WFS", "OAPIF", "OGCAPI", "STACIT", "STACTA", "GTI", "GDALG", "PLMOSAIC"}
VRT_DRIVERS = {"VRT", "OGR_VRT"}
JSON_DRIVERS = {"GeoJSON", "GeoJSONSeq", "TopoJSON", "JSONFG"}
#: GDAL fetches the CRS of a GeoJSON that links to one.
LINKED_CRS = re.compile(r'"crs"\s*:\s*\{.{0,500}?"type"\s*:\s*"(?:link|url)', re.IGNORECASE | re.DOTALL)
VRT_SOURCE = re.compile(r"<(?:SourceFilename|SourceDataset|SrcDataSource)([^>]*)>([^<]*)", re.IGNORECASE)
#: A VRT of VRTs seldom goes past two levels, and one that names itself never ends.
DEEPEST_VRT = 8


def gdal_name(path: str | os.PathLike[str]) -> str:
    """The name under which GDAL finds a file, a gzipped file, a file in a zip or the one raster in a zip."""
    name = os.fspath(path)
    if is_remote(name):
        check_online(file_name_of(name))
        return name
    if name.startswith("/vsi") or (DRIVER_PREFIX.match(name) and not Path(name).exists()):
        return name
    file = Path(name).absolute()
    if _is_zip(file):
        return _only_raster_in(file)
    if any(map(_is_zip, file.parents)):
        return f"/vsizip/{file.as_posix()}"  # Backslashes would not find the member, even on Windows.
    if not file.exists():
        raise MarsDEMError(f"{path} does not exist: check the path.")
    return f"/vsigzip/{file.as_posix()}" if file.suffix.lower() == ".gz" else str(file)


def is_remote(name: str) -> bool:
    """Whether opening a GDAL name would make a request."""
    return REMOTE.search(name) is not None


def file_name_of(name: str) -> str:
    """The last part of a GDAL name, for messages. A URL loses its query, which may hold a token."""
    return posixpath.basename(urlsplit(name).path) if is_remote(name) else Path(name).name


def local_path(name: str) -> Path:
    """A GDAL name as a user would type it: ``/vsizip/a.zip/b.tif`` is ``a.zip/b.tif``."""
    return Path(ARCHIVE_PREFIX.sub("", name))


def file_on_disk(name: str) -> Path | None:
    """The file that holds a GDAL name's bytes: itself, or its archive."""
    path = local_path(name)
    return next((file for file in (path, *path.parents) if os.path.isfile(file)), None)  # noqa: PTH113 (never raises)


def read_text(name: str) -> str:
    """A small text file, wherever GDAL can find it."""
    file = gdal.VSIFOpenL(name, "rb")
    if file is None:
        raise MarsDEMError(f"{file_name_of(name)} cannot be read: check its permissions.")
    try:
        return bytes(gdal.VSIFReadL(1, gdal.VSIStatL(name).size, file) or b"").decode(errors="replace")
    finally:
        gdal.VSIFCloseL(file)


def sibling(name: str, file_name: str) -> str | None:
    """The file of this name, in any case, in the same folder or zip as ``name``."""
    if is_remote(name):
        return None
    if name.startswith("/vsigzip/"):
        name = str(local_path(name))
    folder = name[: -len(file_name_of(name))]
    return next((folder + entry for entry in gdal.ReadDir(folder) or () if entry.lower() == file_name.lower()), None)


def check_is_local(name: str) -> None:
    """Refuse a local file that would make GDAL contact a server. Call it before the file is opened."""
    if not is_remote(name) and _leads_to_network(name, DEEPEST_VRT):
        raise MarsDEMError(
            f"{file_name_of(name)} points to data that may lie on a server, and MarsDEM makes no request on a file's "
            "word: if you trust it, save a local copy with gdal_translate or ogr2ogr, and use that."
        )


def _leads_to_network(name: str, levels_left: int) -> bool:
    if is_remote(name) or not levels_left:
        return True
    with reading(file_name_of(name)):
        driver = gdal.IdentifyDriverEx(name)
        driver_name = driver.ShortName if driver else ""
        if driver_name not in VRT_DRIVERS | JSON_DRIVERS or not gdal.VSIStatL(name):
            return driver_name in INDIRECT_DRIVERS
        text = read_text(name)
    if driver_name in JSON_DRIVERS:
        return LINKED_CRS.search(text) is not None
    if "&#" in text or "<![CDATA[" in text:  # Either could hide an address.
        text = html.unescape(text).replace("<![CDATA[", "")
    sources = set()
    for attributes, written in VRT_SOURCE.findall(text):
        source = html.unescape(written).strip()
        is_relative = re.search(r"relativeToVRT\W+(?:1|true)", attributes, re.IGNORECASE) and not is_remote(source)
        sources.add(os.path.join(os.path.dirname(name), source) if is_relative else source)  # noqa: PTH118, PTH120
    return any(_leads_to_network(source, levels_left - 1) for source in sources)


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _only_raster_in(archive: Path) -> str:
    root = f"/vsizip/{archive.as_posix()}"
    members = [
        f"{root}/{member}"
        for member in gdal.ReadDirRecursive(root) or ()
        if "__MACOSX" not in member and not member.endswith(("/", ".ovr"))
    ]
    rasters = [member for member in members if gdal.IdentifyDriverEx(member, gdal.OF_RASTER)]
    if len(rasters) != 1:
        raise MarsDEMError(f"{archive} holds {len(rasters)} rasters: name one, as in {archive.name}/image.tif.")
    return rasters[0]
