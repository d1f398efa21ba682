"""``marsdem-train score``."""

from __future__ import annotations

import argparse
import json

from marsdem.errors import MarsDEMError
from marsdem.models.runtime.model import Model
from marsdem.models.store.resolve import model_file
from marsdem.options import BUNDLED_MODEL
from marsdem_training.relief.validation import validate


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", default=BUNDLED_MODEL, help="a sun-aware model; by default the bundled one")
    parser.add_argument("--scenes", type=int, default=100, help="how many scenes to simulate")


def run(arguments: argparse.Namespace) -> None:
    if arguments.scenes < 1:
        raise MarsDEMError(f"--scenes is {arguments.scenes}: give 1 or more.")
    model = Model(model_file(arguments.model))
    if "detail" not in model.spec.outputs:
        raise MarsDEMError(f"{model.spec.name} is not a sun-aware model: score it with 'marsdem-train evaluate'.")
    print(json.dumps(validate(model, arguments.scenes), indent=1))
