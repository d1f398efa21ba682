"""From a model's name or path to its ONNX file. Exports are cached."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from marsdem.errors import MarsDEMError, MissingExtraError
from marsdem.files import cache_folder, check_online, publishing
from marsdem.models.spec import FORMAT
from marsdem.models.store.catalogue import BUNDLED_FILE, list_models
from marsdem.models.store.exporter import check_torch_exists, export
from marsdem.models.store.hub import cached_checkpoint, find_checkpoint, sha256
from marsdem.models.store.published import PUBLISHED
from marsdem.options import BUNDLED_MODEL

KEPT_OWN_EXPORTS = 8


def model_file(choice: str) -> Path:
    """The ONNX file for a name or a path, downloaded and exported if need be."""
    if choice == BUNDLED_MODEL:
        return BUNDLED_FILE
    if choice not in PUBLISHED and not Path(choice).is_file():
        names = ", ".join(entry.name for entry in list_models())
        raise MarsDEMError(f"There is no model {choice}: give an .onnx or .pt file, or one of {names}.")
    if choice.lower().endswith(".onnx"):
        return Path(choice)
    return onnx_for(choice)


def check_exporter(name_or_path: str) -> None:
    """Say what stands in the way of an export, before anything slow is downloaded or imported."""
    packages = ["torch", "onnx"]
    if not find_spec("torch"):
        check_torch_exists()
    if name_or_path in PUBLISHED and not cached_checkpoint(PUBLISHED[name_or_path]):
        check_online(name_or_path)
        packages.append("huggingface_hub")
    if not all(map(find_spec, packages)):
        raise MissingExtraError("export", f"Converting {Path(name_or_path).name} to ONNX")


def onnx_for(name_or_checkpoint_path: str) -> Path:
    """Download and export on first use; afterwards, verify the cached file and return it."""
    source = name_or_checkpoint_path
    folder = cache_folder("models")
    if source in PUBLISHED:
        path = folder / f"{source}.v{FORMAT}.onnx"
    else:
        checkpoint = find_checkpoint(source).absolute()
        source = str(checkpoint)
        path = folder / f"own-{sha256(checkpoint)[:24]}-{checkpoint.stem[:40]}.v{FORMAT}.onnx"
    receipt = path.with_suffix(".sha256")
    with FileLock(path.with_suffix(".lock")):
        if not (path.is_file() and receipt.is_file() and receipt.read_bytes() == sha256(path).encode()):
            check_exporter(source)
            export(source, path)
            with publishing(receipt) as draft:
                draft.write_text(sha256(path))
            _forget_old_exports(folder)
    return path


def _forget_old_exports(folder: Path) -> None:
    newest_first = sorted(folder.glob("own-*.onnx"), key=lambda path: -path.stat().st_mtime)
    for path in newest_first[KEPT_OWN_EXPORTS:]:
        path.unlink(missing_ok=True)
        path.with_suffix(".sha256").unlink(missing_ok=True)
