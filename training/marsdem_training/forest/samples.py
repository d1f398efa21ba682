"""Features and targets for a whole split, and the forest's scores on them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from tqdm import tqdm

from marsdem.errors import MarsDEMError
from marsdem.models.features import FEATURE_COUNT, patch_features
from marsdem_training.data import Split
from marsdem_training.data.labels import FOREST_TARGETS, forest_targets

MIN_VALID_SHARE = 0.3
MAX_JOBS = 200  # Each job carries the split's index to its worker.


class Samples(NamedTuple):
    """One row a patch."""

    features: np.ndarray
    targets: np.ndarray


def measure_split(split: Split, workers: int = 1) -> Samples:
    """Measure every patch that has enough valid ground."""
    parts = np.array_split(np.arange(len(split)), min(len(split), MAX_JOBS))
    results = Parallel(max(workers, 1), return_as="generator")(delayed(_measure)(split, part) for part in parts)
    rows = [row for result in tqdm(results, "Features", len(parts), leave=False, disable=None) for row in result]
    if not rows:
        raise MarsDEMError(f"No patch is {MIN_VALID_SHARE:.0%} valid: check that the masks are 0 where data are good.")
    return Samples(*np.hsplit(np.array(rows), [FEATURE_COUNT]))


def _measure(split: Split, indices: np.ndarray) -> list[np.ndarray]:
    patches = (patch for patch in map(split.__getitem__, indices) if patch.valid.mean() >= MIN_VALID_SHARE)
    return [np.concatenate([patch_features(patch.image), forest_targets(patch)]) for patch in patches]


def score_targets(predicted: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """MAE and RMSE of plain differences, as published, and the direction's MAE with 0 and 180 degrees as one."""
    errors = np.abs(predicted - targets).astype(np.float64)
    scores = {}
    for name, unit, error in zip(FOREST_TARGETS, ("m", "m", "deg"), errors.T):
        scores[f"{name}_mae_{unit}"] = error.mean()
        scores[f"{name}_rmse_{unit}"] = np.sqrt(np.mean(error**2))
    direction_errors = errors[:, FOREST_TARGETS.index("slope_direction")]
    scores["slope_direction_circular_mae_deg"] = np.minimum(direction_errors, 180 - direction_errors).mean()
    return {name: float(score) for name, score in scores.items()}
