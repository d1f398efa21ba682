"""Second stage of the sun-aware network: how much of each wavelength to believe, and how large the relief is.

It works on cells of 8 pixels. Three surfaces are split into bands: the shading stage's, plain photoclinometry's and
the reference's. The network sees how the bands agree, and returns a weight for each. So it can shrink doubtful
detail, take the gain from the reference's slopes, and mend the reference between its tracks. It also chooses how much
to take out of the detail what the reference's cells already hold: all of it for exact means, less for MOLA.

The trunk runs on pairs of cells. The bare numbers that shift and scale its features and outputs only bring each near
zero with a spread near one. Like the order of the channels, they are part of the trained weights' meaning.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from marsdem.geo.cells import CELL_PX
from marsdem.networks.operators import Blur, integrate, slopes, smoothers, upsample
from marsdem.networks.shading import TYPICAL_LOG_ERROR, TYPICAL_LOG_SCALE
from marsdem.networks.trunk import Trunk

#: An octave is the difference between the blur before it and its own.
SIGMAS_CELLS = (1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
#: The octaves, then the ridges that run along the columns and along the rows, as MOLA's tracks leave them.
BANDS = len(SIGMAS_CELLS) + 2
#: The octave whose size sets the size of the heights that the network may draw freely.
SIZE_OCTAVE = 2
#: The octave in which a misplaced reference is looked for, and around which ridges are.
MIDDLE_OCTAVE = 3
#: The reach of plain photoclinometry, in cells.
PLAIN_REACH_CELLS = 64
#: Blurs, in pairs of cells: for statistics, for the local gain, and for the weights.
WIDE_SIGMA = 16
LOCAL_SIGMA = 4
WEIGHT_SIGMA = 1.5
#: Before training: the weight of each of the shading stage's bands, and of each way to hold the draft in cells.
FIRST_SHADED_WEIGHTS = (1.0, 1.0, 0.9, 0.6, 0.3, 0.1, 0.0, 0.0)
FIRST_HOLDING_WEIGHTS = (0.7, 0.0, 0.0)
TRUNK_WIDTHS = (48, 64, 64)

#: The trunk's inputs in order, each with its number of channels.
FEATURES = {
    "shapes": 4 * BANDS,  # Each band over its local size, for all surfaces but the last.
    "agreement": 3 * BANDS,  # Local correlations of slope along the sun, for three pairs of surfaces.
    "slope_sizes": 3 * BANDS,  # How steep the two seen surfaces and the reference are.
    "implied_gains": 2 * BANDS,  # How much steeper the reference is than each seen surface.
    "height_over_slope": 3 * BANDS,  # High where relief runs toward the sun, unseen.
    "misplacement": 2,
    "reference_slopes": 2,
    "cover": 1,
    "prior_gain": 1,
    "shading_error": 1,
    "local_gain": 1,
    "spread": 1,
    "is_calibrated": 1,
    "calibrated_gain": 1,
    "reference_cell": 1,
    "sun_offset": 1,
}
#: The head's outputs that are smoothed, as weights that changed quickly would draw relief of their own.
SMOOTH_OUTPUTS = {
    "log_fine_gain": 1,
    "shaded": BANDS,
    "plain": BANDS,
    "mending": BANDS + 2,  # The reference's bands, then its two slopes, which move it.
    "holding": len(FIRST_HOLDING_WEIGHTS),
}
OUTPUTS = {"log_gain_change": 1, "free": 1, "smooth": sum(SMOOTH_OUTPUTS.values())}


class Cells(NamedTuple):
    """What the shading stage found, each (N, 1, H, W) on cells. Heights are in pixels, for a gain of one."""

    heights: Tensor
    image: Tensor
    spread: Tensor
    cover: Tensor
    log_error: Tensor
    log_scale: Tensor


class Reference(NamedTuple):
    """Heights on cells, in pixels about any level, and the ``through_cells`` matrix of each axis. All zero for none."""

    heights: Tensor
    rows: Tensor
    columns: Tensor


class Conditions(NamedTuple):
    """The ``conditions`` of ``marsdem.models.window``, each (N, 1, 1, 1)."""

    sun_offset_rad: Tensor
    incidence_rad: Tensor
    contrast: Tensor
    reference_cell_px: Tensor

    @classmethod
    def of(cls, conditions: Tensor) -> Conditions:
        """Name the columns of (N, 4)."""
        return cls(*conditions[:, :, None, None].split(1, 1))


class Surfaces(NamedTuple):
    """Five surfaces, each (N, ``BANDS``, H, W). A held one is what the reference's cells would keep of it."""

    shaded: Tensor
    plain: Tensor
    reference: Tensor
    held_shaded: Tensor
    held_plain: Tensor

    @classmethod
    def of(cls, stacked: Tensor) -> Surfaces:
        """Name the parts of (N, 5 x ``BANDS``, H, W). They are computed stacked, which is faster."""
        return cls(*stacked.split(BANDS, 1))


class Weights(NamedTuple):
    """What the network decided, on cells."""

    shaded: Tensor
    plain: Tensor
    mending: Tensor
    holding: Tensor
    free_heights: Tensor
    fine_gain: Tensor
    log_gain: Tensor


class AnchoringNet(nn.Module):
    """Weighs the bands of the image's surfaces against those of the reference."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk(sum(FEATURES.values()), TRUNK_WIDTHS, depths=(1, 1, 2), stem_size=1, any_size=True)
        self.head = nn.Conv2d(TRUNK_WIDTHS[0], sum(OUTPUTS.values()), 1)
        nn.init.zeros_(self.head.weight)
        self.head.bias = nn.Parameter(torch.zeros(self.head.out_channels))

    def forward(self, cells: Cells, reference: Reference, conditions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Size the relief, and join it to the reference.

        Args:
            cells: The first stage's findings. Their sides are even.
            reference: On the same cells.
            conditions: (N, 4), as ``Conditions`` names them.

        Returns:
            Each (N, 1, H, W) on cells: the heights above the reference in pixels, the gain of the detail finer than a
            cell, and the log of the true gain.
        """
        named = Conditions.of(conditions)
        cover = _halve(cells.cover)
        wide = Blur(cover, WIDE_SIGMA)
        local_log_gain = _halve(cells.log_scale - cells.spread.log())
        log_prior = wide(local_log_gain)
        stacked = _stacked_bands(cells, reference, named.sun_offset_rad)
        reference_slopes = torch.cat(slopes(reference.heights), 1)

        features, sizes = _band_features(_in_pixels(_halve(stacked), log_prior), named.sun_offset_rad, wide)
        features |= _condition_features(named, log_prior)
        features |= {
            "reference_slopes": torch.tanh(_halve(reference_slopes)),
            "cover": cover,
            "prior_gain": log_prior - TYPICAL_LOG_SCALE,
            "shading_error": _halve(cells.log_error) - TYPICAL_LOG_ERROR,
            "local_gain": Blur(cover, LOCAL_SIGMA)(local_log_gain) - log_prior,
            "spread": _halve(cells.spread).log(),
        }
        finest_level = self.trunk(torch.cat([features[name] for name in FEATURES], 1))[0]
        weights = _weights(self.head(finest_level).contiguous(), log_prior, sizes, wide)
        heights = _weighted_heights(weights, Surfaces.of(stacked), reference, reference_slopes)
        return heights, weights.fine_gain, weights.log_gain


def bands(surfaces: Tensor) -> Tensor:
    """Split surfaces (N, S, H, W) into (N, S, ``BANDS``, H, W)."""
    rows = smoothers(surfaces, 2, SIGMAS_CELLS, keep_trends=True)
    columns = smoothers(surfaces, 3, SIGMAS_CELLS, keep_trends=True).transpose(1, 2)
    surfaces = surfaces[:, :, None]
    smoothed_rows = rows @ surfaces
    smooth = smoothed_rows @ columns
    octaves = torch.cat([surfaces, smooth[:, :, :-1]], 2) - smooth
    finer, middle, coarser = (slice(octave, octave + 1) for octave in range(MIDDLE_OCTAVE - 1, MIDDLE_OCTAVE + 2))
    along_columns = smoothed_rows[:, :, middle] @ (columns[finer] - columns[coarser])
    along_rows = (smoothed_rows[:, :, finer] - smoothed_rows[:, :, coarser]) @ columns[middle]
    return torch.cat([octaves, along_columns, along_rows], 2)


def _halve(maps: Tensor) -> Tensor:
    return functional.avg_pool2d(maps, 2)


def _octave(surface: Tensor, index: int) -> Tensor:
    return surface[:, index : index + 1]


def _split(maps: Tensor, channels: Mapping[str, int]) -> dict[str, Tensor]:
    return dict(zip(channels, maps.split(list(channels.values()), 1)))


def _stacked_bands(cells: Cells, reference: Reference, sun_offset_rad: Tensor) -> Tensor:
    """The bands of the five ``Surfaces``. Plain photoclinometry takes brightness as the slope toward the sun."""
    gradients = torch.cat([cells.image * torch.cos(sun_offset_rad), cells.image * torch.sin(sun_offset_rad)], 1)
    plain = integrate(gradients, PLAIN_REACH_CELLS) * CELL_PX
    seen = torch.cat([cells.heights, plain], 1)
    held = reference.rows @ seen @ reference.columns.transpose(2, 3)
    return bands(torch.cat([seen, reference.heights, held], 1)).flatten(1, 2)


def _in_pixels(stacked: Tensor, log_prior: Tensor) -> Tensor:
    """Give the image's surfaces the first stage's gain, so that they can be compared with the reference."""
    prior = log_prior.exp().expand(-1, BANDS, -1, -1)
    gains = Surfaces(shaded=prior, plain=prior, reference=torch.ones_like(prior), held_shaded=prior, held_plain=prior)
    return stacked * torch.cat(list(gains), 1)


def _band_features(stacked: Tensor, sun_offset_rad: Tensor, wide: Blur) -> tuple[dict[str, Tensor], Surfaces]:
    """How the surfaces' bands compare, and each band's local size."""
    stacked_sizes = (wide(stacked * stacked) + 1e-4).sqrt()
    across, down = slopes(stacked)
    # Only slopes along the sun are seen, so agreement is measured on those.
    stacked_rises = across * torch.cos(sun_offset_rad) + down * torch.sin(sun_offset_rad)
    stacked_rise_sizes = (wide(stacked_rises * stacked_rises) + 1e-5).sqrt()
    shapes = Surfaces.of(stacked / stacked_sizes)
    rises = Surfaces.of(stacked_rises / stacked_rise_sizes)
    steepness = Surfaces.of(stacked_rise_sizes.log())
    height_over_slope = Surfaces.of((stacked_sizes / stacked_rise_sizes).log())

    # A misplaced reference differs from the truth by its own slope.
    tilts = torch.cat([_octave(Surfaces.of(slope).reference, MIDDLE_OCTAVE) for slope in (across, down)], 1)
    misplacement = wide(_octave(shapes.held_shaded, MIDDLE_OCTAVE) * tilts) / (wide(tilts * tilts) + 1e-5).sqrt()

    products = [rises.shaded * rises.plain, rises.held_shaded * rises.reference, rises.held_plain * rises.reference]
    implied_gains = [steepness.reference - steepness.held_shaded, steepness.reference - steepness.held_plain]
    ratios = [height_over_slope.shaded, height_over_slope.plain, height_over_slope.reference]
    features = {
        "shapes": torch.cat([shapes.shaded, shapes.plain, shapes.reference, shapes.held_shaded], 1) * 0.5,
        "agreement": wide(torch.cat(products, 1)) * 2,
        "slope_sizes": (torch.cat([steepness.shaded, steepness.plain, steepness.reference], 1) + 2) * 0.5,
        "implied_gains": torch.cat(implied_gains, 1) * 0.7,
        "height_over_slope": torch.cat(ratios, 1) * 0.7 - 0.5,
        "misplacement": misplacement * 2,
    }
    return features, Surfaces.of(stacked_sizes)


def _condition_features(conditions: Conditions, log_prior: Tensor) -> dict[str, Tensor]:
    """The sun, the calibration and the kind of reference, as maps."""
    ones = torch.ones_like(log_prior)
    is_calibrated = (conditions.contrast > 0).float()
    is_anchored = (conditions.reference_cell_px > 0).float()
    # The slope that gives this contrast on a Lambertian surface. Not every ONNX Runtime has a tangent for CUDA.
    lambert_gain = conditions.contrast * torch.cos(conditions.incidence_rad) / torch.sin(conditions.incidence_rad)
    return {
        "is_calibrated": ones * is_calibrated,
        "calibrated_gain": is_calibrated * ((lambert_gain + 1e-6).log() - log_prior + 0.5) * 2,
        "reference_cell": ones * is_anchored * ((conditions.reference_cell_px + 1).log() - 3),
        "sun_offset": ones * (conditions.sun_offset_rad * 2 - 0.8),
    }


def _weights(head: Tensor, log_prior: Tensor, sizes: Surfaces, wide: Blur) -> Weights:
    """From the head's outputs on pairs of cells. All zeros give the first weights and the first stage's gain."""
    outputs = _split(head, OUTPUTS)
    smooth = _split(Blur(torch.ones_like(log_prior), WEIGHT_SIGMA)(outputs["smooth"]), SMOOTH_OUTPUTS)
    log_gain_change = wide(outputs["log_gain_change"])
    log_gain = log_prior + log_gain_change
    gain = log_gain.exp()
    relief = log_gain_change.exp() * _octave(sizes.shaded, SIZE_OCTAVE) + _octave(sizes.reference, SIZE_OCTAVE)
    weights = Weights(
        shaded=(smooth["shaded"] + head.new_tensor(FIRST_SHADED_WEIGHTS).view(1, -1, 1, 1)) * gain,
        plain=smooth["plain"] * gain * 0.3,
        mending=smooth["mending"] * 0.5,
        holding=smooth["holding"] + head.new_tensor(FIRST_HOLDING_WEIGHTS).view(1, -1, 1, 1),
        free_heights=outputs["free"] * relief * 0.3,
        fine_gain=smooth["log_fine_gain"].exp() * gain,
        log_gain=log_gain,
    )
    return Weights(*(upsample(maps, 2) for maps in weights))


def _weighted_heights(weights: Weights, surfaces: Surfaces, reference: Reference, reference_slopes: Tensor) -> Tensor:
    """A draft from the image, less what the reference's cells already hold of it, plus mends to the reference."""
    seen = torch.cat([weights.shaded * surfaces.shaded, weights.plain * surfaces.plain], 1).sum(1, keepdim=True)
    draft = seen + Blur(torch.ones_like(seen), 1.0)(weights.free_heights)
    by_columns = reference.columns.transpose(2, 3)
    # In both axes for cell means, and in one for tracks.
    held = torch.cat([reference.rows @ draft @ by_columns, reference.rows @ draft, draft @ by_columns], 1)
    mends = weights.mending * torch.cat([surfaces.reference, reference_slopes], 1)
    return draft - (weights.holding * held).sum(1, keepdim=True) + mends.sum(1, keepdim=True)
