"""MCTED, and anything in its layout: download, read, pack and label."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from marsdem.errors import MarsDEMError
from marsdem_training.data.packed import INDEX, open_pack
from marsdem_training.data.patch import SPLITS, Patch, Split, check_scenes_apart
from marsdem_training.data.source import open_source

__all__ = ["SPLITS", "Patch", "Split", "open_splits"]


def open_splits(data: str | PathLike[str], *wanted: str) -> list[Split]:
    """Open a pack, tars or an extracted folder.

    Args:
        data: A folder, or one tar.
        *wanted: Names from ``SPLITS``; by default both, training first.

    Returns:
        One sequence of :class:`Patch` for each name, sorted by patch name and read from disk on demand.
    """
    path = Path(data)
    splits = open_pack(path) if (path / INDEX).is_file() else open_source(path)
    check_scenes_apart(splits, path)
    for name in wanted or SPLITS:
        if not len(splits[name]):
            raise MarsDEMError(
                f"{path} has no {name} patches: tars or subfolders with 'train' in their names are for training, "
                "and all others for validation."
            )
    return [splits[name] for name in wanted or SPLITS]
