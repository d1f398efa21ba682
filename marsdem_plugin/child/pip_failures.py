"""Why pip failed, read from what it printed."""

from __future__ import annotations

import platform
import re
from collections.abc import Sequence

from marsdem.errors import MarsDEMError
from marsdem.files import is_offline

#: After a failed connection pip also says that it found no version, so these are looked for first, and in this order.
CAUSES = {
    r"No space left|not enough space|quota exceeded": "the disk is full: free some of it",
    r"Permission denied|Access is denied|Read-only file": "a folder cannot be written: check its permissions",
    r"SOCKS support": "pip cannot use a SOCKS proxy: choose an HTTP proxy in QGIS's network options",
    r"ProxyError|407 Proxy": "the proxy refused or did not answer: check it in QGIS's network options",
    r"CERTIFICATE_VERIFY_FAILED": "the server's certificate is not trusted: set PIP_CERT to your network's certificate",
    r"ssl module in Python is not available": "QGIS's Python has no SSL: repair the QGIS installation",
    r"connection broken|ConnectionError|timed out|Max retries|incomplete-download": (
        "the package index could not be reached: check the network and the proxy"
    ),
}
NO_VERSION = r"No matching distribution|ResolutionImpossible|conflicting dependencies"


class PipFailed(MarsDEMError):
    """The download failed.

    Attributes:
        output: What pip printed.
    """

    def __init__(self, output: Sequence[str]) -> None:
        super().__init__(f"The packages could not be installed, as {_cause(output)}.")
        self.output = output


def _cause(output: Sequence[str]) -> str:
    text = "\n".join(output)
    for pattern, cause in CAUSES.items():
        if re.search(pattern, text, re.IGNORECASE):
            return cause
    errors = [line.removeprefix("ERROR: ") for line in output if line.startswith("ERROR")]
    unmet = [error.rstrip(".") for error in errors if re.search(NO_VERSION, error)]
    if unmet and is_offline():
        return f"MARSDEM_OFFLINE is set and PIP_FIND_LINKS lacks a wheel ({unmet[0]}): add it, or unset MARSDEM_OFFLINE"
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    if unmet and "(from versions: none)" in text:  # pip does not say that the index answered with an error.
        return (
            f"the package index offered nothing ({unmet[0]}): check that no firewall or sign-in page is in the way, "
            f"and try later. If the network is sound, there is no release for {system}"
        )
    if unmet:
        return f"no release suits {system} with QGIS's numpy ({unmet[0]}): use another version of QGIS"
    last_words = (errors or [line for line in output if line] or ["no message"])[-1]
    return f"pip failed ({last_words}): choose Raster > MarsDEM > Diagnose for the details"
