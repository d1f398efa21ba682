"""What a child must be told of this QGIS: its packages' folder, its proxy, and the data of its PROJ and GDAL."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from urllib.parse import quote, urlsplit

import numpy as np
from osgeo import gdal
from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsProjUtils
from qgis.PyQt.QtNetwork import QNetworkProxy

from .. import BACKEND
from . import packages, process

GDAL_FOLDER_OPTIONS = ("GDAL_DATA", "GDAL_DRIVER_PATH")


def packages_root() -> Path:
    """Compiled packages suit one Python and one numpy, so an upgrade of QGIS starts afresh."""
    build = f"{sys.implementation.cache_tag}-numpy{np.__version__.split('.')[0]}"
    return Path(QgsApplication.qgisSettingsDirPath(), "marsdem", build)


def qgis_variables() -> dict[str, str]:
    """QGIS's environment, with the settings that it keeps inside its own process."""
    return {**os.environ, **_proxy_variables(), **_data_variables()}


def backend_variables() -> dict[str, str]:
    """The environment of a child that runs the backend."""
    return process.python_variables(qgis_variables(), [BACKEND, *packages.installed_folders(packages_root())])


def _proxy_variables() -> dict[str, str]:
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    if not proxy.hostName():
        return {}
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    address = f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"
    direct = [urlsplit(url).hostname or url for url in manager.noProxyList() + manager.excludeList() if url]
    return {"http_proxy": address, "https_proxy": address, "no_proxy": ",".join(["localhost", "127.0.0.1", *direct])}


def _data_variables() -> dict[str, str]:
    """On macOS, QGIS gives these folders to the libraries directly, and leaves them out of its environment."""
    variables = {name: folder for name in GDAL_FOLDER_OPTIONS if (folder := gdal.GetConfigOption(name))}
    proj_folders = os.pathsep.join(QgsProjUtils.searchPaths())
    if proj_folders:
        variables["PROJ_DATA"] = proj_folders
        variables["PROJ_LIB"] = proj_folders  # Its name before PROJ 9.1.
    return variables
