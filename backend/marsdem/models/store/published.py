"""The MarsDEMNet study's checkpoints and their published errors. Needs only the standard library."""

from __future__ import annotations

from dataclasses import dataclass

REPOSITORY = "harshithkethavath/MarsDEMNet"
CREDIT = f"MarsDEMNet by Harshith Kethavath (https://huggingface.co/{REPOSITORY}), trained on MCTED"
LICENCE = "CC-BY-4.0"
LIMITATIONS = (
    "Trained where stereo DEMs exist, which favours scientifically interesting terrain: flat, featureless plains may "
    "come out worse, and ground without texture or shading gives no depth cue. The network's own heights are relative "
    "to each 3 km patch. Not suitable for safety-critical mission planning without further validation."
)


@dataclass(frozen=True)
class PublishedModel:
    """One row of the model card. The errors are the study's, for elevation on MCTED's validation patches."""

    name: str
    title: str
    parameters: int
    rmse_m: float
    mae_m: float
    delta1: float

    @property
    def file_ending(self) -> str:
        """How the checkpoint's name ends. The card spells the start with a Cyrillic letter, so it is not relied on."""
        return f"unet-{self.name}.pt"


PUBLISHED: dict[str, PublishedModel] = {
    model.name: model
    for model in (
        PublishedModel("elevation-4block", "MarsDEMNet elevation U-Net, 4 blocks", 7_849_025, 74.38, 52.86, 0.418),
        PublishedModel("multitask-3block", "MarsDEMNet multi-task U-Net, 3 blocks", 1_947_779, 82.80, 58.29, 0.440),
        PublishedModel("multitask-4block", "MarsDEMNet multi-task U-Net, 4 blocks", 7_849_091, 74.29, 52.68, 0.422),
        PublishedModel("multitask-5block", "MarsDEMNet multi-task U-Net, 5 blocks", 31_448_195, 59.88, 42.67, 0.409),
    )
}
