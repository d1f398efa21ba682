"""One sigma of a sun-aware model's heights: a small regression on ``error_features``, learned on simulated scenes."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np

from marsdem.models.error_features import ErrorFeatures

WEIGHTS_FILE = Path(__file__).with_name("store") / "uncertainty.json"
#: With no reference, the error is that of a height above the mean of the ground around it, weighted by this Gaussian.
LOCAL_RELIEF_SIGMA_PX = 40


@dataclass(frozen=True)
class ErrorModel:
    """A network of one hidden layer, from F features to the logarithm of the error over their scale.

    Attributes:
        names: The features, in order.
        least: With ``most``, the range (F,) that training saw. Features are held to it, so nothing is extrapolated.
        hidden_weights: (F, H), and ``hidden_biases`` (H,).
        output_weights: (H,), and ``output_bias`` a number.
    """

    names: np.ndarray
    least: np.ndarray
    most: np.ndarray
    hidden_weights: np.ndarray
    hidden_biases: np.ndarray
    output_weights: np.ndarray
    output_bias: np.ndarray

    def sigma_px(self, features: ErrorFeatures) -> np.ndarray:
        """The root mean square error on the features' cells, in pixels."""
        values = np.clip(np.stack([features.maps[name] for name in self.names], -1), self.least, self.most)
        # einsum keeps to this thread, where a matrix product would start BLAS's own.
        hidden = np.tanh(np.einsum("...f,fh->...h", values, self.hidden_weights) + self.hidden_biases)
        log_ratio = np.einsum("...h,h->...", hidden, self.output_weights) + self.output_bias
        return np.exp(features.log_scale + log_ratio).astype(np.float32)

    def to_json(self) -> dict[str, object]:
        return {item.name: getattr(self, item.name).tolist() for item in fields(self)}

    @classmethod
    def from_json(cls, entry: Mapping[str, object]) -> ErrorModel:
        numbers = {name: np.array(values, np.float32) for name, values in entry.items() if name != "names"}
        return cls(names=np.array(entry["names"]), **numbers)


@cache
def bundled_error_model(is_anchored: bool) -> ErrorModel:
    """The model for windows that were shown a reference, or for those that were not."""
    entries = json.loads(WEIGHTS_FILE.read_text())
    return ErrorModel.from_json(entries["anchored" if is_anchored else "relative"])
