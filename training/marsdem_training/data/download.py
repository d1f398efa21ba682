"""Fetch MCTED's tars."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from marsdem.errors import MarsDEMError
from marsdem.models.store import hub
from marsdem_training.data.patch import SPLITS, split_of

REPOSITORY = "ESA-Datalabs/MCTED"


def download_mcted(folder: Path, limits: Mapping[str, int | None]) -> list[Path]:
    """Fetch the first ``limits[split]`` tars of each split (None: all), skipping those already there."""
    tars = [file for file in hub.list_files(REPOSITORY, "dataset") if file.name.endswith(".tar")]
    if not tars:
        raise MarsDEMError(f"{REPOSITORY} no longer lists any .tar files: download it by hand and pass its folder.")
    wanted = []
    for split in SPLITS:
        own_tars = [tar for tar in tars if split_of(PurePosixPath(tar.name).name) == split]
        wanted += own_tars[: limits.get(split)]
    folder.mkdir(parents=True, exist_ok=True)
    needed = sum(file.size for file in wanted if not hub.is_present(file, folder))
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise MarsDEMError(
            f"The download needs {needed / 1e9:,.1f} GB and {folder} has {free / 1e9:,.1f} GB free: "
            "choose another folder, or fewer tars with --train-tars and --validation-tars."
        )
    return [hub.download(file, folder) for file in wanted]
