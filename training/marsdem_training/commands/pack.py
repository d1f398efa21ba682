"""``marsdem-train pack``."""

from __future__ import annotations

import argparse
from pathlib import Path

from marsdem_training.commands.arguments import add_output, add_workers, workers
from marsdem_training.data.packed import pack


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, help="a folder of MCTED's tars or extracted files")
    add_output(parser, "receives the pack, 1.4 MB a patch; repeat the command to resume")
    add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    sizes = pack(arguments.source, arguments.output, workers(arguments))
    print(f"{sizes['train']:,} training and {sizes['validation']:,} validation patches are in {arguments.output}.")
