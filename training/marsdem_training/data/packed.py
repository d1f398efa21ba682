"""Decoded patches as fixed-size records, so that loading one is a single read and nothing stays in memory."""

from __future__ import annotations

import hashlib
import json
import math
from pathlib import Path

import numpy as np
from filelock import FileLock
from joblib import Parallel, delayed
from tqdm import tqdm

from marsdem.errors import MarsDEMError
from marsdem.files import publishing
from marsdem_training.data.patch import SPLITS, Patch, Split, check_scenes_apart
from marsdem_training.data.source import SourceSplit, open_source

INDEX = "marsdem-pack.json"
SHARD_PATCHES = 256


def _record(side_px: int) -> np.dtype:
    square = (side_px, side_px)
    mask_bytes = math.ceil(side_px**2 / 8)
    return np.dtype([("elevation_m", "<f4", square), ("image", "u1", square), ("valid", "u1", (mask_bytes,))])


class PackedSplit(Split):
    """One split of a pack."""

    def __init__(self, folder: Path, side_px: int, names: list[str], shards: list[str]) -> None:
        self.names = names
        self._shards = [folder / shard for shard in shards]
        self._record = _record(side_px)

    def __getitem__(self, index: int) -> Patch:
        shard, place = divmod(range(len(self))[index], SHARD_PATCHES)  # Indexed as a list is.
        path = self._shards[shard]
        records = np.fromfile(path, self._record, count=1, offset=place * self._record.itemsize)
        if not len(records):
            raise MarsDEMError(f"{path} is cut short: run 'marsdem-train pack' again.")
        image = records["image"][0]
        valid = np.unpackbits(records["valid"][0], count=image.size).view(bool).reshape(image.shape)
        return Patch(self.names[index], image, records["elevation_m"][0], valid)


def open_pack(folder: Path) -> dict[str, PackedSplit]:
    """The splits of a folder that :func:`pack` wrote."""
    try:
        index = json.loads((folder / INDEX).read_bytes())
        return {split: PackedSplit(folder, index["patch_px"], **index[split]) for split in SPLITS}
    except (ValueError, KeyError, TypeError) as error:
        raise MarsDEMError(f"{folder / INDEX} is damaged: run 'marsdem-train pack' again.") from error


def pack(source: Path, folder: Path, workers: int = 1) -> dict[str, int]:
    """Pack tars or an extracted folder, keeping the shards that an earlier run finished. Returns the splits' sizes."""
    splits = open_source(source)
    check_scenes_apart(splits, source)
    side_px = next(split.patch_px for split in splits.values() if len(split))
    shards: dict[Path, SourceSplit] = {}
    index: dict[str, object] = {"patch_px": side_px}
    for split_name, split in splits.items():
        parts = [
            SourceSplit({name: split.members[name] for name in split.names[start : start + SHARD_PATCHES]})
            for start in range(0, len(split), SHARD_PATCHES)
        ]
        files = [f"{split_name}-{_identity(part)}.patches" for part in parts]
        shards.update(zip((folder / file for file in files), parts))
        index[split_name] = {"names": split.names, "shards": files}
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        for leftover in folder.glob(".*.partial.patches"):
            leftover.unlink()
        jobs = [
            delayed(_write_shard)(part, path, side_px)
            for path, part in shards.items()
            if not (path.is_file() and path.stat().st_size == len(part) * _record(side_px).itemsize)
        ]
        list(tqdm(Parallel(workers, return_as="generator")(jobs), "Packing", len(jobs), unit="shard", disable=None))
        with publishing(folder / INDEX) as draft:
            draft.write_text(json.dumps(index))
        for stale in set(folder.glob("*.patches")) - shards.keys():
            stale.unlink()
    return {split_name: len(split) for split_name, split in splits.items()}


def _identity(part: SourceSplit) -> str:
    """Changes when any of the part's source files does."""
    files = sorted({member.file for members in part.members.values() for member in members.values()})
    stamps = [(status.st_size, status.st_mtime_ns) for status in (Path(file).stat() for file in files)]
    return hashlib.sha256(json.dumps([part.names, stamps]).encode()).hexdigest()[:16]


def _write_shard(part: SourceSplit, path: Path, side_px: int) -> None:
    with publishing(path) as draft, draft.open("wb") as stream:
        for patch in part:
            if len(patch.image) != side_px:
                raise MarsDEMError(f"{patch.name} is not {side_px} px wide, as the others are: remove it.")
            fields = patch.elevation_m, patch.image, np.packbits(patch.valid)
            stream.write(np.array(fields, _record(side_px)).tobytes())
