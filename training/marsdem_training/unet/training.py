"""A whole run: epochs, early stopping, logs and checkpoints that survive a kill."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from marsdem.errors import MarsDEMError
from marsdem.export.checkpoint import load_checkpoint
from marsdem.files import publishing
from marsdem_training.data import Split
from marsdem_training.data.simulated import credit_for
from marsdem_training.metrics import SCORING_BATCH
from marsdem_training.recipes import UNetRecipe
from marsdem_training.runs import check_same_run, claimed
from marsdem_training.unet.batches import Batches
from marsdem_training.unet.learner import Learner, validate
from marsdem_training.unet.processes import ProcessGroup

BEST = "best.pt"
LAST = "last.pt"
History = list[dict[str, float]]


def train_unet(
    name: str, recipe: UNetRecipe, train: Split, validation: Split, folder: Path, group: ProcessGroup, workers: int = 0
) -> History:
    """Train a U-Net, or carry on from the last finished epoch.

    Args:
        name: Stored in the checkpoints.
        recipe: The network and its training.
        train: The patches to learn from.
        validation: The patches that choose the best epoch.
        folder: Receives the checkpoints and logs.
        group: The processes that share the work.
        workers: How many more load this one's batches.

    Returns:
        One row of scores an epoch.
    """
    if train.patch_px < 2 * 2**recipe.blocks:  # Batch norm needs more than one pixel at the bottom.
        raise MarsDEMError(f"{train.patch_px} px patches are too small for {recipe.blocks} blocks: lower --blocks.")
    settings = {**asdict(recipe), "data": train.fingerprint + validation.fingerprint}
    del settings["compile"]  # It changes only the speed.
    about = {"name": name, "patch_px": train.patch_px, "credit": credit_for("U-Net", train)}
    with ExitStack() as stack:
        if group.is_main:
            stack.enter_context(claimed(folder))
        stack.enter_context(_enough_memory())
        learner = Learner(recipe, group)
        history = _resume(learner, folder, settings)
        log = None
        if group.is_main:
            log = stack.enter_context(SummaryWriter(str(folder / "logs"), purge_step=len(history) + 1))
        while len(history) < recipe.epochs and _epochs_since_best(history) < recipe.patience:
            row = _epoch(learner, len(history) + 1, train, validation, workers)
            history.append(row)
            if log is None:
                continue
            tqdm.write(f"{name}: epoch {row['epoch']}, loss {row['loss']:.3f}, validation RMSE {row['rmse_m']:.3f} m")
            for tag in row.keys() - {"epoch"}:
                log.add_scalar(tag, row[tag], row["epoch"])
            log.flush()
            checkpoint = {**about, "epoch": row["epoch"], "metrics": {"val_rmse": row["rmse_m"], **row}}
            if best_scores(history) is row:
                _save({**checkpoint, "model_state": learner.weights()}, folder / BEST)
            _save({**checkpoint, **learner.state(), "settings": settings, "history": history}, folder / LAST)
    return history


def best_scores(history: History) -> dict[str, float]:
    """The first epoch with the lowest validation RMSE."""
    return min(history, key=lambda row: row["rmse_m"])


def _epochs_since_best(history: History) -> float:
    return len(history) - best_scores(history)["epoch"] if history else 0


def _epoch(learner: Learner, epoch: int, train: Split, validation: Split, workers: int) -> dict[str, float]:
    recipe = learner.recipe
    group = learner.group
    outputs = len(recipe.loss_weights)
    random = np.random.default_rng([recipe.seed, epoch])
    batches = Batches(train, recipe.batch_size, outputs, group, workers, random, recipe.augment)
    progress = tqdm(batches, f"Epoch {epoch}/{recipe.epochs}", leave=False, disable=None if group.is_main else True)
    loss = float(group.all_reduce(torch.stack([learner.step(batch) for batch in progress]).mean()))
    rate = learner.schedule.get_last_lr()[0]
    learner.schedule.step()
    scores = validate(learner.network.eval(), Batches(validation, SCORING_BATCH, outputs, group, workers))
    if not math.isfinite(loss + scores["rmse_m"]):
        raise MarsDEMError(f"Epoch {epoch} gave errors that are not numbers: lower --learning-rate, or check the data.")
    return {"epoch": epoch, "learning_rate": float(rate), "loss": loss, **scores}


def _resume(learner: Learner, folder: Path, settings: Mapping[str, Any]) -> History:
    history: History = []
    if (folder / LAST).is_file():
        state = load_checkpoint(folder / LAST)
        check_same_run(state.get("settings", {}), settings, folder)
        learner.restore(state)
        history = state["history"]
    group = learner.group
    if group.all_reduce(torch.tensor(len(history), device=group.device)) != group.world_size * len(history):
        raise MarsDEMError(f"The machines see different states of {folder}: put it on storage that they share.")
    return history


def _save(checkpoint: dict[str, Any], path: Path) -> None:
    with publishing(path) as draft, draft.open("wb") as stream:
        torch.save(checkpoint, stream)


@contextmanager
def _enough_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise MarsDEMError("The GPU ran out of memory: pass --bfloat16, or lower --batch-size.") from error
