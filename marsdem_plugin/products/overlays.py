"""Contours, a cross-lit hillshade and slope classes."""

from __future__ import annotations

import re

from qgis.core import Qgis, QgsFeedback, QgsLineSymbol, QgsProject, QgsProperty, QgsRasterLayer, QgsSymbolLayer

from marsdem.analysis.products.contours import FIELD, write_contours
from marsdem.errors import MarsDEMError
from marsdem.rasters.companions import run_stem

from ..annotation.layers import label, open_vector
from ..project import folders, results, styles
from ..text import file_stem, tr
from ..widgets.tasks import TaskRunner

#: Every so many contours, one is heavier and labelled.
INDEX_EVERY = 5


def contours(runner: TaskRunner, elevation: QgsRasterLayer) -> None:
    """Trace contours in the background, and add them."""
    terrain, elevation_id = results.terrain_of(elevation), elevation.id()
    path = folders.unused(f"{file_stem(run_stem(terrain.path))}_contours", ".gpkg")

    def trace(feedback: QgsFeedback) -> float:
        def carry_on(fraction: float) -> bool:
            feedback.setProgress(100 * fraction)
            return not feedback.isCanceled()

        return write_contours(terrain, path, carry_on)

    def show(interval_m: float) -> None:
        if QgsProject.instance().mapLayer(elevation_id) is None:
            return
        layer = open_vector(path, "contours", tr("Contours ({:g} m)").format(interval_m), elevation.crs())
        is_index = f"round({FIELD} / {interval_m}) % {INDEX_EVERY} = 0"
        symbol = QgsLineSymbol.createSimple({"color": "40,25,15,170", "width": "0.12"})
        width = QgsProperty.fromExpression(f"if({is_index}, 0.3, 0.12)")
        symbol.symbolLayer(0).setDataDefinedProperty(QgsSymbolLayer.Property.PropertyStrokeWidth, width)
        layer.renderer().setSymbol(symbol)
        label(layer, f"if({is_index}, {FIELD}, NULL)", 7, placement=Qgis.LabelPlacement.Line, minFeatureSize=40)
        results.add_above(elevation, layer)

    runner.start(tr("Tracing contours"), trace, show)


def cross_lit_hillshade(elevation: QgsRasterLayer) -> None:
    """A hillshade lit like the image always looks right; one lit across it shows the faults."""
    layer = results.open_raster(elevation.source(), tr("Hillshade across the sun"), "hillshade", elevation.crs())
    styles.hillshade(layer, results.terrain_of(elevation), turn_deg=90)
    results.add_above(elevation, layer)


def slope_classes(elevation: QgsRasterLayer, thresholds: str) -> None:
    """Show the prediction's slopes in classes that meet at the given angles."""
    try:
        # A comma between digits, with spaces elsewhere, is a decimal comma.
        words = (
            re.split(r",?\s+|;\s*", thresholds.strip())
            if re.search(r"[\s;]", thresholds.strip())
            else thresholds.split(",")
        )
        angles_deg = sorted({float(word.rstrip("°").replace(",", ".")) for word in words})
    except ValueError:
        angles_deg = []
    if not angles_deg or not all(0 < angle < 90 for angle in angles_deg):
        raise MarsDEMError(
            tr("'{}' is not a list of slopes: write angles between 0 and 90, such as 5 15 25.").format(thresholds)
        )
    slope = results.terrain_of(elevation).companions.get("slope")
    if slope is None:
        raise MarsDEMError(
            tr("{} has no slope file beside it: choose a layer made by Predict DEM.").format(elevation.name())
        )
    layer = results.open_raster(slope, tr("Slope classes"), "classes", elevation.crs())
    styles.classify_slope(layer, angles_deg)
    layer.setOpacity(0.7)
    results.add_above(elevation, layer)
