"""Which side the sun is on, as the landforms tell it.

A bowl lit from the left shades as a dome lit from the right. But Mars is not its own mould: it has more bowls than
domes, and its crests are sharper than its hollows. A very small network has learnt those differences.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from marsdem.geo.box import divide_up
from marsdem.geo.cells import cell_means

NETWORK_FILE = Path(__file__).with_name("landforms.onnx")
#: The network sees cells of this many pixels a side, which lose little but noise.
TEXTURE_CELL_PX = 2
#: Brightness and contrast are evened out over a square of this many cells, so that albedo and stretch do not count.
EVENING_CELLS = 33
#: Contrast under this share of the brightness is only the rounding of a blank image.
LEAST_CONTRAST = 1e-4
LARGEST_SCORE = 6
NETWORK_STRIDE_CELLS = 8
#: A square is a mere ramp if a plane leaves less than this share of its variance, judged on cells of this side.
RAMP_REMAINDER = 0.1
RAMP_CELL_PX = 8


@dataclass(frozen=True)
class Vote:
    """The mean log odds of a sun against its opposite, and how many pixels showed something."""

    log_odds: float
    area_px: int


def texture_of(pixels: np.ndarray) -> np.ndarray:
    """An image (rows, columns) on cells, as z-scores among their neighbours. Nodata, given as NaN, becomes zero."""
    cells = cell_means(pixels, TEXTURE_CELL_PX).astype(np.float32)
    is_valid = np.isfinite(cells)
    cells[~is_valid] = 0
    size = EVENING_CELLS, EVENING_CELLS
    cover = np.maximum(cv2.blur(is_valid.astype(np.float32), size), 1 / EVENING_CELLS**2)
    brightness = cv2.blur(cells, size) / cover
    detail = (cells - brightness) * is_valid
    contrast = cv2.blur(np.abs(detail), size) / cover
    has_contrast = contrast > LEAST_CONTRAST * np.abs(brightness)
    scores = np.divide(detail, contrast, out=np.zeros_like(detail), where=has_contrast)
    return np.clip(scores, -LARGEST_SCORE, LARGEST_SCORE)


def lit_from_left(texture: np.ndarray, grid_azimuth_deg: float, side: int) -> np.ndarray:
    """A texture turned about its centre until this sun is on the left, in a square of ``side`` cells."""
    centre = (np.array(texture.shape[::-1]) - 1) / 2
    matrix = cv2.getRotationMatrix2D(tuple(centre), grid_azimuth_deg - 270, 1)
    matrix[:, 2] += (side - 1) / 2 - centre
    return cv2.warpAffine(texture, matrix, (side, side), flags=cv2.INTER_LINEAR)


def vote(pixels: np.ndarray, grid_azimuth_deg: float) -> Vote:
    """What a square of an image, with NaN for nodata, says of a sun at this angle clockwise from its up."""
    texture = texture_of(pixels)
    side = divide_up(max(texture.shape), NETWORK_STRIDE_CELLS) * NETWORK_STRIDE_CELLS
    turned = lit_from_left(texture, grid_azimuth_deg, side)
    seen_cells = int(np.count_nonzero(turned))
    if not seen_cells or _is_ramp(pixels):
        return Vote(0.0, 0)
    (log_odds,) = _session().run(None, {"texture": turned[None, None]})
    # The network averages over the whole square, whose empty parts say nothing.
    return Vote(log_odds.item() * turned.size / seen_cells, seen_cells * TEXTURE_CELL_PX**2)


def _is_ramp(pixels: np.ndarray) -> bool:
    """Evening out a ramp leaves a dark edge and a bright one, which would pass for a landform."""
    cells = cell_means(pixels, RAMP_CELL_PX)
    rows, columns = np.nonzero(np.isfinite(cells))
    values = cells[rows, columns].astype(float)
    terms = np.stack([rows, columns, np.ones(len(rows))], axis=1)
    plane = terms @ np.linalg.lstsq(terms, values, rcond=None)[0]
    return bool(np.var(values - plane) <= RAMP_REMAINDER * np.var(values))


@functools.cache
def _session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(NETWORK_FILE.read_bytes(), options, providers=["CPUExecutionProvider"])
