"""MCTED as it is published: four files a patch, read in place from tars or an extracted folder."""

from __future__ import annotations

import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image

from marsdem.errors import MarsDEMError
from marsdem_training.data.patch import SPLITS, Patch, Split, split_of

ROLES = ("optical", "elevation", "initial_nan_mask", "deviation_mask")
MAX_MEMBER_BYTES = 200_000_000
END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)


class Member(NamedTuple):
    """Where one file's bytes lie: a whole file, or a stretch of a tar."""

    file: str
    offset: int
    size: int

    def decode(self, mode: str) -> np.ndarray:
        with Path(self.file).open("rb") as stream:
            stream.seek(self.offset)
            content = stream.read(min(self.size, MAX_MEMBER_BYTES))
        return np.array(Image.open(io.BytesIO(content), formats=("PNG", "TIFF", "JPEG")).convert(mode))


class SourceSplit(Split):
    """Decodes each patch when it is asked for."""

    def __init__(self, members: Mapping[str, Mapping[str, Member]]) -> None:
        self.members = members
        self.names = sorted(members)

    def __getitem__(self, index: int) -> Patch:
        name = self.names[index]
        arrays = []
        for role in ROLES:
            member = self.members[name][role]
            try:
                arrays.append(member.decode("F" if role == "elevation" else "L"))
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                raise MarsDEMError(f"{name}.{role} in {member.file} is damaged: fetch that file again.") from error
        image, elevation, gaps, outliers = arrays
        if {array.shape for array in arrays} != {(len(image), len(image))}:
            raise MarsDEMError(f"The four files of {name} in {member.file} are not squares of one size: remove them.")
        finite = np.isfinite(elevation)
        if not finite.all():
            elevation[~finite] = elevation[finite].mean() if finite.any() else 0
        return Patch(name, image, elevation, finite & (gaps == 0) & (outliers == 0))


def open_source(source: Path) -> dict[str, SourceSplit]:
    """Find every patch under a folder, or in one tar."""
    if not source.exists():
        raise MarsDEMError(f"{source} does not exist: make it with 'marsdem-train download' or 'simulate'.")
    found: dict[str, dict[str, dict[str, Member]]] = {split: {} for split in SPLITS}
    for split, file_name, member in _members(source):
        name, _, role = PurePosixPath(file_name).stem.rpartition(".")
        if name and role in ROLES and not name.startswith("."):
            found[split].setdefault(name, {})[role] = member
    for patches in found.values():
        for name, members in patches.items():
            if missing := [role for role in ROLES if role not in members]:
                beside = next(iter(members.values())).file
                raise MarsDEMError(f"{name} ({beside}) has no {missing[0]} file: fetch it again.")
    if not any(found.values()):
        raise MarsDEMError(f"{source} holds no patches: give the folder with MCTED's .tar files, or their contents.")
    return {split: SourceSplit(members) for split, members in found.items()}


def _members(source: Path) -> Iterator[tuple[str, str, Member]]:
    if source.is_file():
        yield from _tar_members(source)
    for folder, subfolders, files in os.walk(source, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        split = split_of(os.path.relpath(folder, source))
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix == ".tar":
                yield from _tar_members(path)
            else:
                yield split, path.name, Member(str(path), 0, path.stat().st_size)


def _tar_members(path: Path) -> Iterator[tuple[str, str, Member]]:
    try:
        with path.open("rb") as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            entries = archive.getmembers()
            stream.seek(archive.offset)
            if stream.read(len(END_OF_TAR)) != END_OF_TAR:  # tarfile takes a cut or damaged header for the end.
                raise tarfile.ReadError
    except tarfile.TarError as error:
        raise MarsDEMError(f"{path} is cut short, compressed or not a tar: delete it and fetch it again.") from error
    for entry in entries:
        name = PurePosixPath(entry.name.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts or not (entry.isfile() or entry.isdir()):
            raise MarsDEMError(f"{path} holds {entry.name}, which leads outside it: delete it and fetch it again.")
        yield split_of(path.name), name.name, Member(str(path), entry.offset_data, entry.size)
