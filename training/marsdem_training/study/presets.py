"""How much of the study to run."""

from __future__ import annotations

from typing import Any

#: Changes to every recipe. ``small`` keeps each architecture's depth and loss, and shrinks the rest.
PRESETS: dict[str, dict[str, Any]] = {
    "published": {},
    "small": {
        "base_channels": 8,
        "epochs": 8,
        "batch_size": 8,
        "augment": False,  # Flips hide where the sun is, which a run this short cannot learn to see.
        "learning_rate": 1e-2,
        "trees": (20, 40),
        "depths": (5, 10),
        "folds": 3,
    },
}
#: What is simulated when no data are given.
SIMULATED_PATCHES = {"train": 384, "validation": 128}
SIMULATED_PATCH_PX = 64
