"""The tools that work on a finished elevation layer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from qgis.core import Qgis, QgsApplication, QgsProject, QgsRasterLayer, QgsSettings
from qgis.gui import QgsMapLayerComboBox
from qgis.PyQt.QtWidgets import QFormLayout, QGridLayout, QGroupBox, QLineEdit, QPushButton, QWidget

from marsdem.analysis.products.methods import methods_text

from ..annotation.annotator import Annotator
from ..products import layout, overlays, stereo, view3d
from ..project import results
from ..text import tr
from ..widgets.dialogs import show_text
from ..widgets.editors import narrow
from ..widgets.tasks import TaskRunner
from .profile_dock import ProfileDock

THRESHOLDS_KEY = "marsdem/slope_thresholds"
#: A label, one of QGIS's icons, a tip and an action.
Button = tuple[str, str, str, Callable[[], object]]


class MapTab(QWidget):
    """Annotation, the profile and the one-click products."""

    def __init__(self, runner: TaskRunner) -> None:
        super().__init__()
        self._runner, self._iface = runner, runner.iface
        self.layers = narrow(QgsMapLayerComboBox())
        self.layers.setFilters(Qgis.LayerFilter.RasterLayer)
        self.annotator, self.profile = Annotator(runner, self.elevation), ProfileDock(runner, self.elevation)
        self.thresholds = QLineEdit(QgsSettings().value(THRESHOLDS_KEY, "5 15 25"))
        self.thresholds.setToolTip(tr("The angles where slope classes meet, in degrees"))
        self.thresholds.setAccessibleName(self.thresholds.toolTip())
        self.thresholds.textChanged.connect(partial(QgsSettings().setValue, THRESHOLDS_KEY))
        form = QFormLayout(self)
        form.addRow(tr("Elevation"), self.layers)
        form.addRow(self._section(tr("Annotate"), self._annotation_buttons()))
        form.addRow(self._section(tr("Show"), self._product_buttons()))
        form.addRow(self._section(tr("Publish"), self._publishing_buttons()))
        QgsProject.instance().layersAdded.connect(self._list_elevations)
        self._list_elevations()

    def elevation(self) -> QgsRasterLayer:
        """The layer that the tools work on. Raises if there is none, or it is not a usable DEM."""
        results.terrain_of(self.layers.currentLayer())
        return self.layers.currentLayer()

    def _list_elevations(self) -> None:
        layers = QgsProject.instance().mapLayers().values()
        self.layers.setExceptedLayerList([layer for layer in layers if not results.is_elevation(layer)])

    def _section(self, title: str, cells: Sequence[Button | QWidget]) -> QGroupBox:
        box = QGroupBox(title)
        grid = QGridLayout(box)
        for index, cell in enumerate(cells):
            if isinstance(cell, tuple):
                label, icon, tip, action = cell
                cell = QPushButton(QgsApplication.getThemeIcon(icon), label, toolTip=tip)
                cell.clicked.connect(self._runner.guarded(action))
            grid.addWidget(cell, *divmod(index, 2))
            grid.setColumnStretch(index % 2, 1)
        return box

    def _annotation_buttons(self) -> list[Button]:
        draw = self.annotator.draw
        return [
            (tr("Crater"), "mActionCircle3Points.svg", tr("Click three places on the rim"), partial(draw, "crater")),
            (tr("Unit"), "mActionCapturePolygon.svg", tr("Outline a geologic unit"), partial(draw, "polygon")),
            (tr("Line"), "mActionCaptureLine.svg", tr("Trace a scarp, ridge or channel"), partial(draw, "line")),
            (tr("Point"), "mActionCapturePoint.svg", tr("Mark a place"), partial(draw, "point")),
            (
                tr("Refresh"),
                "mActionRefresh.svg",
                tr("Measure the annotations again on this elevation"),
                self.annotator.refresh,
            ),
            (tr("Save"), "mActionSaveEdits.svg", tr("Save the annotations"), self.annotator.save),
        ]

    def _product_buttons(self) -> list[Button | QWidget]:
        return [
            (
                tr("Profile"),
                "mLayoutItemElevationProfile.svg",
                tr("Of the selected line, or of one that you draw"),
                self.profile.start,
            ),
            (
                tr("Contours"),
                "mIconLineLayer.svg",
                tr("At a round interval that suits the relief"),
                lambda: overlays.contours(self._runner, self.elevation()),
            ),
            (
                tr("Cross-lit"),
                "mIconRaster.svg",
                tr("A hillshade lit at 90° to the image's sun, which shows faults"),
                lambda: overlays.cross_lit_hillshade(self.elevation()),
            ),
            (
                tr("3D view"),
                "mActionNew3DMap.svg",
                tr("Open QGIS's 3D view on this terrain"),
                lambda: view3d.open_3d_view(self._iface, self.elevation()),
            ),
            (
                tr("Slope classes"),
                "rendererGraduatedSymbol.svg",
                tr("At the angles beside this button"),
                lambda: overlays.slope_classes(self.elevation(), self.thresholds.text()),
            ),
            self.thresholds,
        ]

    def _publishing_buttons(self) -> list[Button]:
        return [
            (
                tr("Figure"),
                "mActionNewLayout.svg",
                tr("A print layout of the view, with a legend and a true scale bar"),
                self._figure,
            ),
            (
                tr("Export table…"),
                "mActionOpenTable.svg",
                tr("The active layer as CSV, or craters for Craterstats"),
                self.annotator.export,
            ),
            (tr("Methods text"), "mActionLabel.svg", tr("A paragraph with citations, for a paper"), self._methods),
            (
                tr("Find stereo"),
                "search.svg",
                tr("Ask the USGS catalogue for a real DTM to compare with"),
                lambda: stereo.find_stereo(self._runner, self.elevation()),
            ),
        ]

    def _figure(self) -> None:
        self._iface.openLayoutDesigner(layout.make_layout(self.elevation(), self._iface.mapCanvas().mapSettings()))
        self._runner.dismiss_crs_warnings()

    def _methods(self) -> None:
        text = methods_text(results.terrain_of(self.elevation()))
        show_text(self, tr("Made from the layer's own record. Add the image's own credit."), text)
