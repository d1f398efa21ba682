"""``marsdem-train download``."""

from __future__ import annotations

import argparse

from marsdem_training.commands.arguments import add_output, count
from marsdem_training.data import SPLITS
from marsdem_training.data.download import download_mcted


def configure(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "receives the tars, 117 GB in all; repeat the command to resume")
    for split in SPLITS:
        parser.add_argument(f"--{split}-tars", type=count, metavar="N", help=f"only the first N {split} tars")


def run(arguments: argparse.Namespace) -> None:
    tars = download_mcted(arguments.output, {split: getattr(arguments, f"{split}_tars") for split in SPLITS})
    print(f"{len(tars)} tars are in {arguments.output}.")
