"""The models that users can name. Needs only the standard library."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from marsdem.errors import MarsDEMError
from marsdem.models.store.published import LIMITATIONS, PUBLISHED
from marsdem.options import BUNDLED_MODEL

BUNDLED_FILE = Path(__file__).with_name("marsdem.onnx")
DETECTOR_FILE = Path(__file__).with_name("craters.onnx")


@dataclass(frozen=True)
class ModelEntry:
    """A line of the model list."""

    name: str
    title: str
    details: str


def list_models() -> list[ModelEntry]:
    """The bundled model, then the study's."""
    bundled = ModelEntry(
        BUNDLED_MODEL,
        "MarsDEM sun-aware network (bundled)",
        "Trained on simulated terrain. Uses the sun and the reference DEM, and gives a confidence. "
        "Dark sand and other albedo can read as relief. Not for safety-critical planning.",
    )
    published = [
        ModelEntry(
            name,
            model.title,
            f"Published errors on MCTED: RMSE {model.rmse_m:.2f} m, MAE {model.mae_m:.2f} m, "
            f"Delta-1 {model.delta1:.3f}. Downloaded when first used. {LIMITATIONS}",
        )
        for name, model in PUBLISHED.items()
    ]
    return [bundled, *published]


def detector_file(choice: str) -> Path:
    """The ONNX file for ``marsdem craters --model``. The bundled model's name stands for the bundled detector."""
    if choice == BUNDLED_MODEL:
        return DETECTOR_FILE
    if choice in PUBLISHED:
        raise MarsDEMError(f"{choice} is a model of heights, and finds no craters: use it with 'marsdem predict'.")
    if not Path(choice).is_file():
        raise MarsDEMError(f"There is no detector {choice}: give an .onnx file from 'marsdem-train craters'.")
    return Path(choice)
