"""``marsdem models``."""

from __future__ import annotations

import argparse
import json
import textwrap
from dataclasses import asdict

from marsdem.models.store.catalogue import list_models


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(arguments: argparse.Namespace) -> None:
    if arguments.json:
        print(json.dumps([asdict(entry) for entry in list_models()]))
        return
    for entry in list_models():
        print(f"{entry.name}: {entry.title}\n{textwrap.indent(textwrap.fill(entry.details, 96), '    ')}\n")
