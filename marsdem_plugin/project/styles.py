"""How raster layers look. Ranges come from stored statistics, so no pixel is read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from osgeo import gdal
from qgis.core import (
    Qgis,
    QgsColorRampLegendNodeSettings,
    QgsColorRampShader,
    QgsGradientColorRamp,
    QgsGradientStop,
    QgsHillshadeRenderer,
    QgsRasterDataProvider,
    QgsRasterLayer,
    QgsRasterShader,
    QgsSingleBandPseudoColorRenderer,
)
from qgis.PyQt.QtGui import QColor, QPainter

from marsdem.analysis.products.contours import round_step
from marsdem.analysis.terrain import Terrain
from marsdem.rasters.gdal_calls import reading

from ..text import tr

HEIGHT_COLOURS = ("#5b7fc7", "#6fc2c0", "#c9e29b", "#f7d679", "#e8915c", "#fbeee6")
RISING_COLOURS = ("#ffffd9", "#fec44f", "#e6550d", "#7f0a2a")
#: Colours, unit, and the range if it is fixed.
LOOKS: dict[str, tuple[Sequence[str], str, tuple[float, float] | None]] = {
    "elevation": (HEIGHT_COLOURS, " m", None),
    "slope": (RISING_COLOURS, "°", None),
    "roughness": (("#f7fcfd", "#9ebcda", "#8856a7", "#3b0045"), " m", None),
    "confidence": (("#440154", "#31688e", "#35b779", "#fde725"), "", (0, 1)),
    "patch_relief": (RISING_COLOURS, " m", None),
    "patch_slope_direction": (("#d95f02", "#1b9e77", "#7570b3", "#d95f02"), "°", (0, 180)),
    "difference": (("#2166ac", "#f7f7f7", "#b2182b"), " m", None),
}
SPREAD_SIGMAS = 4
SUN_ALTITUDE_DEG = 40
#: A hillshade steepens gentle terrain until its mean slope is this, so that its relief shows.
SHADED_SLOPE_DEG, MOST_EXAGGERATION = 6, 6
DEFAULT_AZIMUTH_DEG = 315


def title(name: str, is_relative: bool = False) -> str:
    """A layer's name in the project."""
    return {
        "elevation": tr("Relative elevation (m)") if is_relative else tr("Elevation (m)"),
        "slope": tr("Slope (°)"),
        "roughness": tr("Roughness (m)"),
        "confidence": tr("Confidence (0 to 1)"),
        "patch_relief": tr("Relief of each patch (m)"),
        "patch_slope_direction": tr("Slope direction of each patch (°)"),
        "difference": tr("Prediction minus stereo (m)"),
    }[name]


def _ramp(colours: Sequence[str]) -> QgsGradientColorRamp:
    stops = [QgsGradientStop(index / (len(colours) - 1), QColor(colour)) for index, colour in enumerate(colours)]
    return QgsGradientColorRamp(QColor(colours[0]), QColor(colours[-1]), False, stops[1:-1])


def _shade(layer: QgsRasterLayer, shader: QgsColorRampShader) -> None:
    holder = QgsRasterShader(shader.minimumValue(), shader.maximumValue())
    holder.setRasterShaderFunction(shader)
    renderer = QgsSingleBandPseudoColorRenderer(layer.dataProvider(), 1, holder)
    renderer.setClassificationMin(shader.minimumValue())
    renderer.setClassificationMax(shader.maximumValue())
    layer.setRenderer(renderer)


def _statistics(path: str) -> list[float]:
    with reading(path):
        raster = gdal.Open(path)
        return list(raster.GetRasterBand(1).GetStatistics(True, True))


def _range(path: str, name: str) -> tuple[float, float, bool, bool]:
    """Round limits that hold nearly every value, and whether some lie below and above them."""
    least, most, mean, sigma = _statistics(path)
    low, high = max(least, mean - SPREAD_SIGMAS * sigma), min(most, mean + SPREAD_SIGMAS * sigma)
    step = round_step(max(high - low, 0.01) / 25)
    if name == "difference":
        low, high = -max(-low, high), max(-low, high)
    low, high = float(np.floor(low / step) * step), float((np.floor(high / step) + 1) * step)
    return low, high, least < low, most > high


def colour(layer: QgsRasterLayer, name: str) -> None:
    """Give a layer its colour ramp, with units in the legend."""
    colours, unit, fixed = LOOKS[name]
    low, high, has_less, has_more = (*fixed, False, False) if fixed else _range(layer.source(), name)
    shader = QgsColorRampShader(low, high, _ramp(colours), QgsColorRampShader.Type.Interpolated)
    stops = zip(np.linspace(low, high, len(colours)).tolist(), colours)
    shader.setColorRampItemList([QgsColorRampShader.ColorRampItem(at, QColor(c), f"{at:.5g}{unit}") for at, c in stops])
    legend = QgsColorRampLegendNodeSettings()
    legend.setMinimumLabel(f"{'≤ ' * has_less}{low:g}{unit}")
    legend.setMaximumLabel(f"{'≥ ' * has_more}{high:g}{unit}")
    shader.setLegendSettings(legend)
    _shade(layer, shader)
    if name == "elevation":
        layer.elevationProperties().setEnabled(True)


def drape(layer: QgsRasterLayer, shade: QgsRasterLayer) -> None:
    """Let a hillshade show through a layer's colours, brightened so that level ground stays near its legend's."""
    shade.brightnessFilter().setBrightness(25)
    layer.setBlendMode(QPainter.CompositionMode.CompositionMode_Multiply)


def classify_slope(layer: QgsRasterLayer, thresholds_deg: Sequence[float]) -> None:
    """Colour slopes in classes."""
    ramp, edges = _ramp(("#66bd63", "#fee08b", "#f46d43", "#a50026")), [0, *thresholds_deg, 90]
    labels = [tr("{:g}° to {:g}°").format(low, high) for low, high in zip(edges, thresholds_deg)]
    labels.append(tr("over {:g}°").format(thresholds_deg[-1]))
    shader = QgsColorRampShader(0, 90, None, QgsColorRampShader.Type.Discrete)
    shader.setColorRampItemList(
        [
            QgsColorRampShader.ColorRampItem(edges[index + 1], ramp.color(index / len(thresholds_deg)), label)
            for index, label in enumerate(labels)
        ]
    )
    _shade(layer, shader)


def hillshade(layer: QgsRasterLayer, terrain: Terrain, turn_deg: float = 0) -> None:
    """Light an elevation layer from the image's sun, turned clockwise by ``turn_deg``."""
    azimuth_deg = terrain.provenance.sun_azimuth_deg if terrain.provenance else None
    angle = np.radians((DEFAULT_AZIMUTH_DEG if azimuth_deg is None else azimuth_deg) + turn_deg)
    # One metre towards the light, in map units. To first order only slopes that way change the shade.
    towards = np.linalg.solve(terrain.crs.jacobian(*terrain.centre), [np.sin(angle), np.cos(angle)])
    renderer = QgsHillshadeRenderer(layer.dataProvider(), 1, np.degrees(np.arctan2(*towards)) % 360, SUN_ALTITUDE_DEG)
    slope = terrain.companions.get("slope")
    mean_deg = _statistics(slope)[2] if slope else SHADED_SLOPE_DEG
    renderer.setZFactor(np.linalg.norm(towards) * np.clip(SHADED_SLOPE_DEG / max(mean_deg, 0.01), 1, MOST_EXAGGERATION))
    layer.setRenderer(renderer)
    # Heights must be interpolated before they are shaded, or the screen's pixels print a grid on slopes.
    provider = layer.dataProvider()
    provider.setZoomedInResamplingMethod(QgsRasterDataProvider.ResamplingMethod.Cubic)
    provider.setZoomedOutResamplingMethod(QgsRasterDataProvider.ResamplingMethod.Bilinear)
    layer.setResamplingStage(Qgis.RasterResamplingStage.Provider)
