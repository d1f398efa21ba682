"""What the user is asked when some packages are missing."""

from __future__ import annotations

from ..child import packages
from ..text import tr


def question(group: str) -> str:
    """Why a group is needed, and what installing it does."""
    needs = {
        "cpu": tr("Predicting needs ONNX Runtime and a few other Python packages."),
        "export": tr("This model must be converted once, which needs PyTorch."),
        "forest": tr("A Random Forest needs scikit-image."),
        "report": tr("The report needs Matplotlib."),
    }
    effect = tr(
        "MarsDEM can download what it needs into a folder of its own. "
        "QGIS's packages are not changed, and no restart is needed."
    )
    return f"{needs[group]}\n\n{effect}"


def answers(group: str) -> dict[str, str]:
    """The groups that would meet the need, the best first, by the labels of their buttons."""
    labels = {group: tr("Install (about {:,} MB)")}
    if group == "cpu" and packages.is_cuda_worth_offering():
        labels = {"cuda": tr("Install for the GPU (about {:,} MB)"), "cpu": tr("CPU only (about {:,} MB)")}
    return {label.format(packages.DOWNLOAD_MB[name]): name for name, label in labels.items()}
