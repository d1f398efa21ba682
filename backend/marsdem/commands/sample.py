"""``marsdem sample``."""

from __future__ import annotations

import argparse

from marsdem.sample import write_sample


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", default=".", metavar="DIR", help="the folder for the two files")


def run(arguments: argparse.Namespace) -> None:
    print(*write_sample(arguments.output), sep="\n")
