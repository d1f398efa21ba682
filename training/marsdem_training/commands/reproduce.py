"""``marsdem-train reproduce``."""

from __future__ import annotations

import argparse

from marsdem.errors import MarsDEMError
from marsdem_training.commands.arguments import DATA_HELP, add_device, add_output, add_workers, loaders, workers
from marsdem_training.data import open_splits
from marsdem_training.data.packed import INDEX, pack
from marsdem_training.data.simulated import write_simulated
from marsdem_training.evaluation import flat_ground
from marsdem_training.forest.training import train_forest
from marsdem_training.recipes import RECIPES, ForestRecipe, UNetRecipe, add_settings, adjusted, given_settings
from marsdem_training.study.presets import PRESETS, SIMULATED_PATCH_PX, SIMULATED_PATCHES
from marsdem_training.study.report import Results, write_report
from marsdem_training.unet.processes import process_group
from marsdem_training.unet.training import train_unet


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", nargs="?", metavar="DATA", help=f"{DATA_HELP}; the small preset can simulate its own")
    add_output(parser, "receives the models and report.html; repeat the command to resume")
    parser.add_argument("--preset", choices=PRESETS, default="published", help="small takes minutes on a CPU")
    add_device(parser)
    add_workers(parser)
    add_settings(parser, without=("blocks", "loss_weights"))


def run(arguments: argparse.Namespace) -> None:
    if arguments.data is None and arguments.preset != "small":
        raise MarsDEMError("The published preset needs data: give MCTED's folder, or pass --preset small.")
    folder = arguments.output
    settings = {**PRESETS[arguments.preset], **given_settings(arguments)}
    recipes = {name: adjusted(recipe, settings) for name, recipe in RECIPES.items()}
    data = arguments.data or folder / "packed"
    with process_group(arguments.device) as group:
        if group.is_main and arguments.data is None and not (data / INDEX).is_file():
            write_simulated(folder / "simulated", SIMULATED_PATCHES, SIMULATED_PATCH_PX, seed=0, overwrite=True)
            pack(folder / "simulated", data)
        group.barrier()
        train, validation = open_splits(data)
        loader_count = loaders(arguments, group.device.type)
        histories = {
            name: train_unet(name, recipe, train, validation, folder / name, group, loader_count)
            for name, recipe in recipes.items()
            if isinstance(recipe, UNetRecipe)
        }
    # The forest comes last and outside the group, whose other processes would time out waiting for it.
    if group.is_main:
        forest = train_forest(
            adjusted(ForestRecipe(), settings), train, validation, folder / "forest", workers(arguments)
        )
        results = Results(settings, histories, forest, flat_ground(validation, loader_count))
        print(write_report(results, train, validation, folder))
