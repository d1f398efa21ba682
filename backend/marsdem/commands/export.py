"""``marsdem export``."""

from __future__ import annotations

import argparse
import shutil
import tempfile
from pathlib import Path

from marsdem.errors import MarsDEMError
from marsdem.files import check_replaceable, publishing
from marsdem.models.store.catalogue import BUNDLED_FILE, list_models
from marsdem.models.store.hub import find_checkpoint
from marsdem.models.store.resolve import check_exporter, model_file
from marsdem.options import BUNDLED_MODEL


def configure(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(entry.name for entry in list_models())
    parser.add_argument(
        "model", metavar="CHECKPOINT|NAME", help=f"a .pt file, or one of {names}; with --deepness, an .onnx file too"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")
    parser.add_argument("--fp16", action="store_true", help="half the size, and faster on a GPU")
    parser.add_argument(
        "--deepness",
        action="store_true",
        help="give a U-Net fixed, square sides and its own normalisation, as the Deepness plugin needs",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--json", action="store_true", help="report the result as a JSON event")


def run(arguments: argparse.Namespace) -> None:
    model = arguments.model
    output = arguments.output
    check_replaceable([output], arguments.overwrite, [model, BUNDLED_FILE])
    if model == BUNDLED_MODEL:
        _copy_bundled(output, arguments.fp16, arguments.deepness)
    elif model.lower().endswith(".onnx"):
        _convert_onnx(model, output, arguments.fp16, arguments.deepness)
    else:
        _convert_checkpoint(model, output, arguments.fp16, arguments.deepness)
    if arguments.json:
        arguments.on_event({"event": "done", "path": str(output.absolute())})
    else:
        print(output)


def _copy_bundled(output: Path, fp16: bool, deepness: bool) -> None:
    """The bundled model ships as ONNX, so this needs no PyTorch."""
    if deepness:
        raise MarsDEMError("The bundled model needs the sun, which Deepness cannot give it: choose a U-Net.")
    if fp16:
        raise MarsDEMError("The bundled model is exported in full precision only: leave out --fp16.")
    with publishing(output) as draft:
        shutil.copyfile(BUNDLED_FILE, draft)


def _convert_onnx(model: str, output: Path, fp16: bool, deepness: bool) -> None:
    if fp16 or not deepness:
        raise MarsDEMError(f"{model} is exported already, and takes only --deepness: give its checkpoint instead.")
    check_exporter(model)
    from marsdem.export.deepness import export_for_deepness  # PyTorch is optional, and slow to load.

    export_for_deepness(model_file(model), output)


def _convert_checkpoint(model: str, output: Path, fp16: bool, deepness: bool) -> None:
    check_exporter(model)
    checkpoint = find_checkpoint(model)
    from marsdem.export.deepness import export_for_deepness
    from marsdem.export.onnx_file import export_checkpoint

    if not deepness:
        export_checkpoint(checkpoint, output, fp16)
        return
    with tempfile.TemporaryDirectory() as folder:
        any_size = Path(folder, "model.onnx")
        export_checkpoint(checkpoint, any_size, fp16)
        export_for_deepness(any_size, output)
