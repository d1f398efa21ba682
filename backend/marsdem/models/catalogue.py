"""The models that users can name. Needs only the standard library."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from marsdem.errors import MarsDEMError
from marsdem.models.published import LIMITATIONS, PUBLISHED
from marsdem.options import BUNDLED_MODEL

BUNDLED_FILE = Path(__file__).with_name("marsdem.onnx")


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


def model_file(choice: str) -> Path:
    """The ONNX file for a name or a path, downloaded and exported if need be."""
    if choice == BUNDLED_MODEL:
        return BUNDLED_FILE
    if choice not in PUBLISHED and not Path(choice).is_file():
        names = ", ".join(entry.name for entry in list_models())
        raise MarsDEMError(f"There is no model {choice}: give an .onnx or .pt file, or one of {names}.")
    if choice.lower().endswith(".onnx"):
        return Path(choice)
    from marsdem.models.exported import onnx_for

    return onnx_for(choice)
