"""``marsdem-train simulate``."""

from __future__ import annotations

import argparse

from marsdem.errors import MarsDEMError
from marsdem.models.preprocess import PATCH_PX
from marsdem.models.spec import TILE_RANGE_PX
from marsdem_training.commands.arguments import add_output, count
from marsdem_training.data import SPLITS
from marsdem_training.data.simulated import write_simulated


def configure(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "receives the tars")
    for split, default in zip(SPLITS, (256, 64)):
        parser.add_argument(f"--{split}", type=count, default=default, metavar="N", help=f"patches (default {default})")
    parser.add_argument("--patch-px", type=int, default=PATCH_PX, metavar="N", help="their side (default %(default)s)")
    parser.add_argument("--seed", type=count, default=0, help="the same seed gives the same patches")
    parser.add_argument("--overwrite", action="store_true", help="replace the tars that the folder holds")


def run(arguments: argparse.Namespace) -> None:
    least_px, most_px = TILE_RANGE_PX
    if not least_px <= arguments.patch_px <= most_px:
        raise MarsDEMError(f"--patch-px is {arguments.patch_px}: give a value from {least_px} to {most_px}.")
    counts = {split: getattr(arguments, split) for split in SPLITS}
    write_simulated(arguments.output, counts, arguments.patch_px, arguments.seed, arguments.overwrite)
    print(f"{sum(counts.values())} simulated patches are in {arguments.output}.")
