"""The choices of a prediction."""

from __future__ import annotations

from typing import Any

from qgis.core import Qgis, QgsMapLayer, QgsProject, QgsRasterLayer, QgsSettings
from qgis.gui import QgsCollapsibleGroupBox, QgsFileWidget, QgsMapLayerComboBox
from qgis.PyQt.QtCore import QEvent, QTimer
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QFormLayout, QPushButton, QWidget

from marsdem.errors import MarsDEMError
from marsdem.models.store.catalogue import list_models
from marsdem.options import DECLARATIONS, Options

from .. import ICON
from ..child import engine
from ..predict import planning, preferences
from ..predict.predictor import Predictor
from ..project import folders, results
from ..text import tr
from ..widgets import editors
from ..widgets.dialogs import plain_label
from ..widgets.tasks import TaskRunner

MAIN_OPTIONS = ("model", "reference", "sun_azimuth", "incidence", "device")
#: A custom property of an image: the sun that its last run used.
SUN = "marsdem/sun"


def _areas() -> dict[Any, str]:
    return {
        "auto": tr("Layer if quick, else view"),
        "layer": tr("Whole layer"),
        "view": tr("Current view"),
        "selection": tr("Selected polygons"),
    }


def _references() -> dict[Any, str]:
    named = {
        None: tr("Automatic (MOLA)"),
        "mola": "MOLA",
        "hrsc": tr("HRSC and MOLA blend"),
        "none": tr("None: relative heights"),
    }
    layers = QgsProject.instance().mapLayers().values()
    return {**named, **{layer.source(): layer.name() for layer in layers if results.is_elevation(layer)}}


class PredictTab(QWidget):
    """Every edit is remembered at once, so the toolbar's button uses it too."""

    def __init__(self, runner: TaskRunner, predictor: Predictor) -> None:
        super().__init__()
        self._runner, self._predictor, self._canvas = runner, predictor, runner.iface.mapCanvas()
        self._fault, self._asked_device = "", False
        self.image, self.area, self.output = (
            editors.narrow(QgsMapLayerComboBox()),
            editors.Choice(_areas),
            editors.File(),
        )
        self.model_note, self.sun_note, self.device_note, self.cost_note = (plain_label() for _ in range(4))
        self.button = QPushButton(QIcon(ICON), tr("Predict DEM"))
        special = {
            "model": editors.Choice(
                lambda: {entry.name: entry.title for entry in list_models()}, tr("Models (*.onnx *.pt)")
            ),
            "reference": editors.Choice(_references, tr("Rasters (*)")),
        }
        self.editors: dict[str, Any] = {
            name: special[name] if name in special else editors.editor_for(declared)
            for name, declared in DECLARATIONS.items()
            if name not in ("bounds", "overwrite")
        }
        self._lay_out()

        self.image.setFilters(Qgis.LayerFilter.RasterLayer)
        self.area.set_value(preferences.area())
        self.output.setStorageMode(QgsFileWidget.StorageMode.GetDirectory)
        self.output.set_value(QgsSettings().value(folders.OUTPUT_KEY, ""))
        self.output.lineEdit().setPlaceholderText(tr("beside the project, or in Documents"))
        self._estimating = QTimer(self, singleShot=True, interval=200, timeout=self._estimate)
        for editor in (*self.editors.values(), self.area, self.output):
            editor.edited.connect(self._save)
        self.image.layerChanged.connect(self._load)
        self.button.clicked.connect(runner.guarded(lambda: self.predict(self.image.currentLayer())))
        self._canvas.extentsChanged.connect(self._estimating.start)
        self._canvas.selectionChanged.connect(self._estimate_soon)
        runner.iface.currentLayerChanged.connect(self._follow)
        QgsProject.instance().layersAdded.connect(self._hide_results)
        predictor.told.connect(self._note)
        self._hide_results()
        self._load()

    def _lay_out(self) -> None:
        form, more = QFormLayout(self), QgsCollapsibleGroupBox(tr("More options"))
        more.setObjectName("MarsDEMMoreOptions")
        more.setCollapsed(True)
        more_form = QFormLayout(more)
        more_form.setRowWrapPolicy(QFormLayout.RowWrapPolicy.WrapLongRows)
        form.addRow(tr("Image"), self.image)
        form.addRow(tr("Area"), self.area)
        notes = {"model": self.model_note, "incidence": self.sun_note, "device": self.device_note}
        for name, editor in self.editors.items():
            section = form if name in MAIN_OPTIONS else more_form
            editor.setToolTip(tr(DECLARATIONS[name].help))
            section.addRow(*([] if isinstance(editor, editors.Switch) else [tr(DECLARATIONS[name].label)]), editor)
            if name in notes:
                form.addRow(notes[name])
        form.addRow(tr("Output folder"), self.output)
        for widget in (more, self.cost_note, self.button):
            form.addRow(widget)
        for note in notes.values():
            font = note.font()
            font.setPointSizeF(font.pointSizeF() * 0.9)
            font.setItalic(True)
            note.setFont(font)

    def predict(self, image: QgsMapLayer | None) -> None:
        """Predict a layer, unless the form holds a value that could not be accepted."""
        if self._fault and image is self.image.currentLayer():
            raise MarsDEMError(self._fault)
        self._predictor.predict(image)

    def _hide_results(self) -> None:
        layers = QgsProject.instance().mapLayers().values()
        self.image.setExceptedLayerList([layer for layer in layers if layer.customProperty(results.ROLE)])

    def _follow(self, layer: QgsMapLayer | None) -> None:
        if isinstance(layer, QgsRasterLayer) and not layer.customProperty(results.ROLE):
            self.image.setLayer(layer)

    def _load(self) -> None:
        options, self._fault = preferences.load(self.image.currentLayer()), ""
        for name, editor in self.editors.items():
            editor.set_value(getattr(options, name))
        self._describe()

    def _save(self) -> None:
        QgsSettings().setValue(preferences.AREA_KEY, self.area.value())
        QgsSettings().setValue(folders.OUTPUT_KEY, self.output.value() or "")
        values, self._fault = {}, ""
        for name, editor in self.editors.items():
            try:
                values[name] = editor.value()
                Options(**values)
            except (ValueError, MarsDEMError):
                values.pop(name, None)
                message = tr("{} is not a number from {:g} to {:g}: correct it, or clear it.")
                self._fault = message.format(tr(DECLARATIONS[name].label), *DECLARATIONS[name].limits or (0, 0))
        preferences.save(self.image.currentLayer(), Options(**values))
        self._describe()

    def _describe(self) -> None:
        details, image = {entry.name: entry.details for entry in list_models()}, self.image.currentLayer()
        self.model_note.setText(details.get(self.editors["model"].value(), ""))
        unknown = tr("Left empty, the sun is found from the image's label, name or shading.")
        self.sun_note.setText(image.customProperty(SUN) or unknown if image is not None else unknown)
        self._estimate_soon()

    def _estimate_soon(self) -> None:
        self._estimating.start()

    def _estimate(self) -> None:
        if self.isVisible():
            try:
                self.cost_note.setText(self._fault or planning.plan(self.image.currentLayer(), self._canvas).describe())
            except (MarsDEMError, OSError) as error:
                self.cost_note.setText(str(error))

    def _note(self, image_id: str, event: engine.Event) -> None:
        if event["event"] == "start":
            self._asked_device = True
            self.device_note.setText(engine.describe_device(event))
            if (image := QgsProject.instance().mapLayer(image_id)) is not None:
                image.setCustomProperty(SUN, engine.describe_sun(event))
            self._describe()

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._estimate_soon()
        if not self._asked_device and not self._runner.tasks:
            self._asked_device = True
            self._runner.start(tr("Checking the device"), _ask_device, self.device_note.setText)


def _ask_device(feedback: Any) -> str:
    try:
        report = engine.call(["doctor"], feedback)
    except MarsDEMError:
        report = {"device": "none"}
    return (
        tr("ONNX Runtime is not installed yet: the first click offers it.")
        if report["device"] == "none"
        else engine.describe_device(report)
    )
