"""Search the grid for each target, and keep the winners as ONNX."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from tqdm import tqdm

from marsdem.errors import MarsDEMError
from marsdem.export.onnx_file import save_checked
from marsdem.files import publishing
from marsdem.models.spec import ModelSpec
from marsdem_training.data import Split
from marsdem_training.data.labels import FOREST_TARGETS
from marsdem_training.data.simulated import credit_for
from marsdem_training.forest.graph import forest_graph
from marsdem_training.forest.samples import Samples, measure_split, score_targets
from marsdem_training.recipes import ForestRecipe
from marsdem_training.runs import check_same_run, claimed

MODEL = "forest.onnx"
RESULT = "forest.json"


def train_forest(
    recipe: ForestRecipe, train: Split, validation: Split, folder: Path, workers: int = 1
) -> dict[str, Any]:
    """Train into ``folder``, unless that is done. Returns the chosen settings, the scores and a constant guess's."""
    settings = {**asdict(recipe), "data": train.fingerprint + validation.fingerprint}
    with claimed(folder):
        if (folder / RESULT).is_file() and (folder / MODEL).is_file():
            result = json.loads((folder / RESULT).read_bytes())
            check_same_run(result["settings"], settings, folder)
            return result
        training, held_out = (_kept_samples(split, folder, workers) for split in (train, validation))
        if len(training.features) < recipe.folds:
            raise MarsDEMError(
                f"{len(training.features)} usable patches cannot make {recipe.folds} folds: lower --folds."
            )
        targets = tqdm(FOREST_TARGETS, "Grid search", leave=False, disable=None)
        forests = {
            name: _search(recipe, training.features, truth, workers) for name, truth in zip(targets, training.targets.T)
        }
        predicted = [forest.predict(held_out.features)[:, None] for forest in forests.values()]
        credit = credit_for("Random Forest", train)
        spec = ModelSpec("forest", FOREST_TARGETS, "features", train.patch_px, overlap_px=0, credit=credit)
        save_checked(forest_graph(forests), spec, folder / MODEL, {"features": held_out.features}, predicted)
        result = {
            "settings": settings,
            "chosen": {name: {"trees": each.n_estimators, "depth": each.max_depth} for name, each in forests.items()},
            "scores": score_targets(np.hstack(predicted), held_out.targets),
            "constant": score_targets(training.targets.mean(0), held_out.targets),
        }
        with publishing(folder / RESULT) as draft:
            draft.write_text(json.dumps(result, indent=1))
    return result


def _kept_samples(split: Split, folder: Path, workers: int) -> Samples:
    """Measuring MCTED is slow enough to be worth keeping through a kill."""
    path = folder / f"features-{split.fingerprint}.npz"
    if not path.is_file():
        with publishing(path) as draft:
            np.savez(draft, **measure_split(split, workers)._asdict())
    with np.load(path) as saved:
        return Samples(**saved)


def _search(recipe: ForestRecipe, features: np.ndarray, truth: np.ndarray, workers: int) -> RandomForestRegressor:
    forest = RandomForestRegressor(random_state=recipe.seed, n_jobs=max(workers, 1))
    grid = {"n_estimators": recipe.trees, "max_depth": recipe.depths}
    if len(recipe.trees) == len(recipe.depths) == 1:
        return forest.set_params(**{name: values[0] for name, values in grid.items()}).fit(features, truth)
    search = GridSearchCV(forest, grid, scoring="neg_root_mean_squared_error", cv=recipe.folds)
    return search.fit(features, truth).best_estimator_
