"""``marsdem export``."""

from __future__ import annotations

import argparse
from pathlib import Path

from marsdem.files import check_replaceable
from marsdem.models.store.hub import find_checkpoint
from marsdem.models.store.published import PUBLISHED
from marsdem.models.store.resolve import check_exporter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT|NAME", help=f"a .pt file, or one of {', '.join(PUBLISHED)}")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")
    parser.add_argument("--fp16", action="store_true", help="half the size, and faster on a GPU")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
    parser.add_argument("--json", action="store_true", help="report the result as a JSON event")


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    check_replaceable([output], arguments.overwrite, [arguments.checkpoint])
    check_exporter(arguments.checkpoint)
    checkpoint = find_checkpoint(arguments.checkpoint)
    from marsdem.export.onnx_file import export_checkpoint

    export_checkpoint(checkpoint, output, arguments.fp16)
    if arguments.json:
        arguments.on_event({"event": "done", "path": str(output.absolute())})
    else:
        print(output)
