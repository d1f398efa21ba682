"""The study's loss and metrics, and the fairer ones that stand beside them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

#: The published metrics are means over batches of this size, and change with it.
SCORING_BATCH = 16
DELTA1_RATIO = 1.25
NEAR_ZERO_M = 1e-6
#: What is summed over a batch: valid pixels; elevation's errors; pixels that Delta-1 can rate, those that pass, and
#: those that pass with the right sign; and the other heads' absolute errors.
SUMS = ("pixels", "absolute", "squared", "rated", "within", "within_signed", "slope", "roughness")


def masked_loss(predicted: Tensor, truth: Tensor, valid: Tensor, weights: Sequence[float], pixels: Tensor) -> Tensor:
    """The weighted sum of each map's absolute error over valid pixels, divided by the whole batch's ``pixels``."""
    errors = torch.where(valid, (predicted - truth).abs(), 0).sum((0, 2, 3))
    return torch.stack([weight * error for weight, error in zip(weights, errors)]).sum() / pixels.clamp(min=1)


def batch_sums(predicted: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
    """``SUMS`` for maps (N, C, H, W). Sums from parts of one batch add up to the whole batch's."""
    errors = torch.where(valid, (predicted - truth).abs(), 0)
    predicted_m = predicted[:, :1]
    true_m = truth[:, :1]
    rated = valid & (true_m.abs() > NEAR_ZERO_M)
    # As published: with opposite signs both ratios are negative, and so pass.
    within = rated & (torch.maximum(predicted_m / true_m, true_m / predicted_m) < DELTA1_RATIO)
    terms = {
        "pixels": valid,
        "absolute": errors[:, 0],
        "squared": errors[:, 0] ** 2,
        "rated": rated,
        "within": within,
        "within_signed": within & (predicted_m * true_m > 0),
        "slope": errors[:, 1:2],  # Empty for a model with one head.
        "roughness": errors[:, 2:3],
    }
    return torch.stack([terms[name].sum(dtype=torch.float64) for name in SUMS])


def summarise(sums: Tensor, outputs: int = 1) -> dict[str, float]:
    """Scores from one row of ``SUMS`` a batch. The first three are means of per-batch values, as published."""
    has_pixels = sums[:, SUMS.index("pixels")] > 0
    batches = dict(zip(SUMS, sums[has_pixels].T))
    pixels = batches["pixels"]
    rated = batches["rated"]
    scores = {
        "rmse_m": (batches["squared"] / pixels).sqrt().mean(),
        "mae_m": (batches["absolute"] / pixels).mean(),
        "delta1": (batches["within"] / rated.clamp(min=1)).mean(),
        "pooled_rmse_m": (batches["squared"].sum() / pixels.sum()).sqrt(),
        "signed_delta1": batches["within_signed"].sum() / rated.sum().clamp(min=1),
    }
    if outputs == 3:
        scores["slope_mae_deg"] = (batches["slope"] / pixels).mean()
        scores["roughness_mae_m"] = (batches["roughness"] / pixels).mean()
    return {name: float(score) for name, score in scores.items()}
