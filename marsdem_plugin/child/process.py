"""Child processes on QGIS's own Python."""

from __future__ import annotations

import os
import shutil
import subprocess  # nosec B404
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote, urlsplit

from qgis.core import QgsFeedback, QgsNetworkAccessManager
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtNetwork import QNetworkProxy

from marsdem.errors import MarsDEMError

from ..text import tr


class Cancelled(Exception):
    """The user stopped the work."""


def check_cancelled(feedback: QgsFeedback) -> None:
    """Raise ``Cancelled`` if the user asked for it."""
    if feedback.isCanceled():
        raise Cancelled


def python() -> str:
    """QGIS's interpreter. On Windows and macOS ``sys.executable`` is QGIS itself."""
    folders = (
        Path(sys.prefix, "bin"),
        Path(sys.prefix),
        Path(sys.executable).parent,
        Path(sys.executable).parent / "bin",
    )
    for name in (f"python3.{sys.version_info.minor}", "python3", "python"):
        if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
            return found
    raise MarsDEMError(tr("QGIS's Python was not found in {}: repair the QGIS installation.").format(sys.prefix))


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


def environment(first_on_path: Sequence[Path] = ()) -> dict[str, str]:
    """QGIS's own variables, so that a child finds the same GDAL and PROJ, with QGIS's proxy settings."""
    path = os.pathsep.join(
        filter(None, [*map(str, first_on_path), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])
    )
    variables = {**os.environ, **_proxy_variables(), "PYTHONPATH": path, "PYTHONSAFEPATH": "1", "PYTHONUTF8": "1"}
    if sys.platform != "linux" and sys.prefix == sys.base_prefix:
        variables.setdefault("PYTHONHOME", sys.prefix)
    return variables


def run(words: Sequence[str], variables: dict[str, str], feedback: QgsFeedback, on_line: Callable[[str], None]) -> int:
    """Run a program to its end, handing over each line that it prints, and return its exit status."""
    # The programs are fixed, and get their words as a list, with no shell.
    with subprocess.Popen(  # nosec B603
        words,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=variables,
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as child:
        connection = feedback.canceled.connect(child.terminate, Qt.ConnectionType.DirectConnection)
        try:
            check_cancelled(feedback)
            for line in child.stdout or ():
                on_line(line.rstrip())
        except BaseException:
            child.terminate()
            raise
        finally:
            feedback.canceled.disconnect(connection)
    if child.returncode:
        check_cancelled(feedback)
    return child.returncode
