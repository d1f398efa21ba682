"""``marsdem-train sun``."""

from __future__ import annotations

import argparse
from pathlib import Path

from marsdem_training.commands.arguments import add_output, count
from marsdem_training.sun.recipe import train


def configure(parser: argparse.ArgumentParser) -> None:
    add_output(parser, "the run's folder; repeat the command to resume it")
    text = "lists of real 5 to 6 m images, with the columns file and sun_azimuth (clockwise from up)"
    parser.add_argument("--images", nargs="+", type=Path, default=[], metavar="CSV", help=text)
    parser.add_argument("--simulated-steps", type=count, default=6000, metavar="N", help="steps of the first stage")
    parser.add_argument("--mixed-steps", type=count, default=1500, metavar="N", help="steps with the real images")


def run(arguments: argparse.Namespace) -> None:
    print(train(arguments.output, arguments.images, arguments.simulated_steps, arguments.mixed_steps))
