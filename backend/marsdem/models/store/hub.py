"""Verified downloads from the Hugging Face hub, for the published checkpoints and for MCTED."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from filelock import FileLock

from marsdem.errors import MarsDEMError, MissingExtraError, cause_of
from marsdem.files import cache_folder, check_online, publish
from marsdem.models.spec import check_size
from marsdem.models.store.published import PUBLISHED, REPOSITORY, PublishedModel

TIMEOUT_S = 15
ATTEMPTS = 2  # huggingface_hub itself resumes a transfer that is cut; this covers one that arrives damaged.


@dataclass(frozen=True)
class RemoteFile:
    """One file of a repository, at the commit that was listed."""

    repository: str
    kind: str
    revision: str
    name: str
    size: int
    sha256: str | None


def sha256(path: Path) -> str:
    """The hexadecimal digest of a file of any size."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


@contextmanager
def _contacting(subject: str) -> Iterator[None]:
    check_online(subject)
    try:
        yield
    except ImportError as error:
        raise MissingExtraError("export", f"Downloading {subject}") from error
    except Exception as error:  # The hub's client raises from a different HTTP library in each major version.
        cause = cause_of(error)
        raise MarsDEMError(
            f"{subject} could not be downloaded from the Hugging Face hub ({cause}): "
            "check the connection and any proxy, then try again."
        ) from error


def list_files(repository: str, kind: str) -> list[RemoteFile]:
    """The files of a ``model`` or ``dataset`` repository, sorted by name."""
    with _contacting(repository):
        from huggingface_hub import HfApi

        describe = HfApi().model_info if kind == "model" else HfApi().dataset_info
        listing = describe(repository, files_metadata=True, timeout=TIMEOUT_S)
    revision = listing.sha or "main"
    return [
        RemoteFile(repository, kind, revision, file.rfilename, file.size or 0, file.lfs.sha256 if file.lfs else None)
        for file in sorted(listing.siblings or [], key=lambda file: file.rfilename)
    ]


def is_present(remote: RemoteFile, folder: Path) -> bool:
    """Whether an earlier :func:`download` finished. Only verified files get their final name."""
    path = folder / remote.name
    return path.is_file() and path.stat().st_size == remote.size


def download(remote: RemoteFile, folder: Path) -> Path:
    """Fetch a file to its own relative path under ``folder``, unless it is there."""
    relative = PurePosixPath(remote.name.replace("\\", "/"))
    if relative.is_absolute() or ".." in relative.parts or ":" in remote.name:
        raise MarsDEMError(f"{remote.repository} lists {remote.name}, outside its own folder: do not use this mirror.")
    final = folder / relative
    staging = folder / ".downloading"
    for parent in (final.parent, staging):
        parent.mkdir(parents=True, exist_ok=True)
    with FileLock(staging / f"{relative.name}.lock"):
        for _ in range(ATTEMPTS):
            if is_present(remote, folder):
                break
            with _contacting(remote.name):
                from huggingface_hub import hf_hub_download

                fetched = Path(
                    hf_hub_download(
                        remote.repository,
                        remote.name,
                        repo_type=remote.kind,
                        revision=remote.revision,
                        local_dir=staging,
                    )
                )
            if remote.sha256 in (None, sha256(fetched)):
                publish(fetched, final)
            fetched.unlink(missing_ok=True)
    if not is_present(remote, folder):
        raise MarsDEMError(f"{remote.name} arrived damaged {ATTEMPTS} times: check the connection and any proxy.")
    return final


def cached_checkpoint(model: PublishedModel) -> Path | None:
    """The model's checkpoint, if it has been downloaded."""
    folder = cache_folder("checkpoints")
    found = folder.rglob(f"*{model.file_ending}")
    return next((path for path in found if ".downloading" not in path.relative_to(folder).parts), None)


def published_checkpoint(model: PublishedModel) -> Path:
    """The model's checkpoint, downloaded on first use."""
    if cached := cached_checkpoint(model):
        return cached
    for remote in list_files(REPOSITORY, "model"):
        if remote.name.endswith(model.file_ending):
            return download(remote, cache_folder("checkpoints"))
    raise MarsDEMError(f"{REPOSITORY} has no file ending in {model.file_ending}: pass a checkpoint's path instead.")


def find_checkpoint(name_or_path: str) -> Path:
    """A published model's checkpoint, or the user's own file."""
    if name_or_path in PUBLISHED:
        return published_checkpoint(PUBLISHED[name_or_path])
    if not Path(name_or_path).is_file():
        raise MarsDEMError(f"{name_or_path} is not a file or a model's name: choose one of {', '.join(PUBLISHED)}.")
    check_size(Path(name_or_path))
    return Path(name_or_path)
