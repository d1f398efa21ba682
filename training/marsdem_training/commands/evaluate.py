"""``marsdem-train evaluate``."""

from __future__ import annotations

import argparse
import json

from marsdem_training.commands.arguments import DATA_HELP, MOST_LOADERS, add_device, add_workers, workers
from marsdem_training.data import SPLITS, open_splits
from marsdem_training.data.simulated import is_simulated
from marsdem_training.evaluation import evaluate, flat_ground


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="NAME|FILE", help="a name from 'marsdem models', or an .onnx or .pt file")
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--split", choices=SPLITS, default="validation", help="default: %(default)s")
    add_device(parser)
    add_workers(parser)


def run(arguments: argparse.Namespace) -> None:
    (split,) = open_splits(arguments.data, arguments.split)
    loaders = min(workers(arguments) - 1, MOST_LOADERS)
    scores = evaluate(arguments.model, split, arguments.device, loaders)
    result = {
        "model": arguments.model,
        "split": arguments.split,
        "patches": len(split),
        "simulated": is_simulated(split),
    }
    baseline = {"flat_ground": flat_ground(split, loaders)} if "rmse_m" in scores else {}
    print(json.dumps({**result, "scores": scores, **baseline}, indent=1))
