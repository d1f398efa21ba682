"""Build the zip that QGIS installs: the plugin, the backend with its model, and the lists of packages to install."""

from __future__ import annotations

import re
import sys
import zipfile
from pathlib import Path

import tomllib

ROOT = Path(__file__).resolve().parents[1]
TOP = "marsdem_plugin"
#: The limit of QGIS's plugin repository.
MOST_BYTES = 25_000_000


def requirements() -> dict[str, list[str]]:
    """The installer's groups of packages, all from ``pyproject.toml``."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    base, extras = project["dependencies"], project["optional-dependencies"]
    return {
        # The GPU build also runs on a CPU, but is many times the download.
        "cpu": [line.replace("onnxruntime-gpu", "onnxruntime") for line in base],
        "cuda": base + extras["cuda"],
        **{name: extras[name] for name in ("export", "forest", "report")},
    }


def build(folder: Path = ROOT / "dist") -> Path:
    """Write the zip and return its path."""
    (version,) = re.findall(r'__version__ = "(.+)"', (ROOT / "backend/marsdem/__init__.py").read_text(encoding="utf-8"))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"marsdem-{version}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for source, inside in ((TOP, TOP), ("backend/marsdem", f"{TOP}/backend/marsdem")):
            for file in sorted((ROOT / source).rglob("*")):
                name = file.relative_to(ROOT / source)
                if file.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                    archive.write(file, f"{inside}/{name.as_posix()}")
        archive.write(ROOT / "LICENSE", f"{TOP}/LICENSE")
        metadata = (ROOT / "metadata.txt").read_text(encoding="utf-8")
        archive.writestr(f"{TOP}/metadata.txt", re.sub(r"(?m)^version=.*", f"version={version}", metadata))
        for group, lines in requirements().items():
            archive.writestr(f"{TOP}/requirements/{group}.txt", "\n".join([*lines, ""]))
    if path.stat().st_size > MOST_BYTES:
        sys.exit(f"{path} is over the {MOST_BYTES:,} bytes that QGIS's plugin repository takes.")
    return path


if __name__ == "__main__":
    print(build())
