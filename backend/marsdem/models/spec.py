"""What a model takes and returns, as stored in its ONNX metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from marsdem.errors import MarsDEMError

METADATA_KEY = "marsdem"
FORMAT = 1
MAX_MODEL_BYTES = 2_000_000_000
NORMALISATIONS = ("patch", "window", "features")


def check_size(path: Path) -> None:
    """Refuse a model or checkpoint past ONNX's own limit, before it is read."""
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise MarsDEMError(f"{path} is over the limit of {MAX_MODEL_BYTES / 1e9:g} GB: use a smaller model.")


@dataclass(frozen=True)
class ModelSpec:
    """A model's description of itself. The defaults are those of the study's U-Nets.

    Attributes:
        name: Shown to users and recorded in the layers.
        outputs: The graph's outputs. Maps are (batch, channels, rows, columns): ``elevation`` (m), ``detail``
            (pixels above the reference), ``gradients`` (along columns and rows), ``slope``, ``roughness`` and
            ``confidence``. A model of ``features`` returns (batch, 1) values, one a patch.
        normalisation: How input ``image`` is made. ``patch`` clips and z-scores each tile as the study does,
            ``window`` z-scores its valid pixels, and ``features`` feeds the forest's 63 to input ``features``.
        tile_px: The side of one input.
        overlap_px: How far neighbouring tiles overlap.
        stride: Input pixels per output pixel.
        pixel_size_m: The ground scale that the model works at.
        pixel_range_m: Images within this range of scales run as they are, not resampled to ``pixel_size_m``.
    """

    name: str
    outputs: tuple[str, ...] = ("elevation",)
    normalisation: str = "patch"
    tile_px: int = 518
    overlap_px: int = 32
    stride: int = 1
    pixel_size_m: float = 6.0
    pixel_range_m: tuple[float, float] | None = None
    credit: str = ""
    licence: str = ""

    def to_metadata(self) -> dict[str, str]:
        """The entry for the ONNX file's ``metadata_props``."""
        return {METADATA_KEY: json.dumps({"format": FORMAT, **asdict(self)})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: str) -> ModelSpec:
        """Read the entry back; ``source`` names the file in messages."""
        try:
            entry = json.loads(metadata[METADATA_KEY])
            if entry.pop("format") > FORMAT:
                raise MarsDEMError(f"{source} was exported by a newer MarsDEM: update MarsDEM.")
            entry |= {key: tuple(value) for key, value in entry.items() if isinstance(value, list)}
            spec = cls(**entry)
            if spec.normalisation in NORMALISATIONS and 0 <= 2 * spec.overlap_px < spec.tile_px <= 4096:
                return spec
        except (KeyError, ValueError, TypeError, AttributeError):
            pass
        raise MarsDEMError(f"{source} does not say what it takes and returns: make it with 'marsdem export'.")
