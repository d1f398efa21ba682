"""The backend's failures, as the errors that the plugin shows or offers a way out of."""

from __future__ import annotations

from marsdem.errors import MarsDEMError

from ..text import tr
from . import environment, packages


class MissingPackages(MarsDEMError):
    """The backend needs a group of ``packages.DOWNLOAD_MB``."""

    def __init__(self, group: str) -> None:
        advice = tr(
            "MarsDEM needs its '{}' packages: choose Raster > MarsDEM > Install packages, or run marsdem:install."
        )
        super().__init__(advice.format(group))
        self.group = group


def is_runtime_absent(cause: str) -> bool:
    """Whether an import's error says that one of the runtime's packages is not there at all."""
    return any(cause.endswith(f"No module named '{name}'") for name in packages.RUNTIME_MODULES)


def check_undamaged() -> None:
    """Refuse a runtime whose files have changed since the install."""
    if name := packages.damaged_file(environment.packages_root()):
        raise import_failure(tr("{} is missing or damaged").format(name))


def import_failure(cause: str) -> MarsDEMError:
    """An offer to install where a package is absent, and otherwise what stops it from loading."""
    if is_runtime_absent(cause):
        return MissingPackages("cpu")
    message = tr(
        "A package cannot be loaded ({}): install it again with Raster > MarsDEM > Install packages, "
        "or choose Diagnose there for the details."
    )
    return MarsDEMError(message.format(cause.rstrip(". ")))
