"""The Predict DEM click, from the layer to its new group."""

from __future__ import annotations

import json
import shutil
from pathlib import Path

from qgis.core import (
    Qgis,
    QgsFeedback,
    QgsMapLayer,
    QgsProject,
    QgsRasterLayer,
    QgsSettings,
)
from qgis.PyQt.QtCore import QObject, pyqtSignal

from marsdem.errors import MarsDEMError
from marsdem.sample import write_sample

from ..child import engine
from ..project import folders, layer_tree, results
from ..text import tr
from ..widgets.tasks import TaskRunner
from . import planning, preferences

#: A run estimated to take longer is confirmed first.
BIG_RUN_S = 300
UNFINISHED_KEY = "marsdem/unfinished"


class Predictor(QObject):
    """Runs one prediction at a time."""

    #: The image's layer ID, and an event of the backend.
    event_received = pyqtSignal(str, dict)
    #: The main layer of a finished run.
    predicted = pyqtSignal(QgsRasterLayer)

    #: Carries a call from the task's thread to this one.
    _later = pyqtSignal(object)

    def __init__(self, runner: TaskRunner) -> None:
        super().__init__()
        self._runner, self._iface = runner, runner.iface
        self._later.connect(lambda action: runner.guarded(action)())

    def predict(self, image: QgsMapLayer | None) -> None:
        """Predict a layer with the remembered choices."""
        if any(
            task.title == tr("Predicting") or task.title == tr("Installing packages") for task in self._runner.tasks
        ):
            raise MarsDEMError(tr("A prediction is under way: wait for it, or cancel it in the status bar."))
        plan = planning.plan(image, self._iface.mapCanvas())
        if plan.estimate.seconds > BIG_RUN_S:
            self._runner.ask(plan.describe(), {tr("Predict"): lambda: self._start(plan)})
        else:
            self._start(plan)

    def _start(self, plan: planning.Plan) -> None:
        settings, request = (
            QgsSettings(),
            json.dumps([plan.source.uri, str(folders.output_folder()), plan.options.arguments()]),
        )
        # The same click after an interruption goes to the same folder, where the backend carries on.
        earlier, _, earlier_folder = settings.value(UNFINISHED_KEY, "").partition("\n")
        resumes = earlier == request and any(Path(earlier_folder).glob(".*.partial")) and not plan.source.is_service
        folder = Path(earlier_folder) if resumes else folders.unused(plan.source.stem)
        settings.setValue(UNFINISHED_KEY, f"{request}\n{folder}")

        def tell(event: engine.Event) -> None:
            self.event_received.emit(plan.source.layer_id, event)
            if event["event"] == "done":  # The files are complete, so the layers need not wait for the child to exit.
                self._later.emit(lambda: show(event))

        def work(feedback: QgsFeedback) -> engine.Event:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                path = plan.source.fetch(folder, plan.options.bounds, feedback)
                return engine.predict(path, folder, plan.options, feedback, tell)
            except Exception:
                if not resumes and not any(folder.glob(".*.partial")):
                    shutil.rmtree(folder, ignore_errors=True)
                raise

        def show(done: engine.Event) -> None:
            active = self._iface.activeLayer()
            layer = results.add_prediction(done, folder.name, plan.source.crs)
            layer.setCustomProperty("marsdem/image", plan.source.uri)
            self.predicted.emit(layer)
            if active is not None:
                self._iface.setActiveLayer(active)
            notes = [*plan.source.notes, *done["notes"]]
            summary = tr("Predicted {} on the {}.").format(
                plan.area, "GPU" if results.provenance_of(done).device == "cuda" else "CPU"
            )
            self._runner.say(
                " ".join([summary, *notes]), Qgis.MessageLevel.Info if notes else Qgis.MessageLevel.Success
            )

        self._runner.start(tr("Predicting"), work, lambda _: None)

    def load_sample(self) -> None:
        """Add the simulated scene, set to use its own reference so that nothing is downloaded."""
        path, reference = write_sample(folders.output_folder() / "sample")
        image = QgsRasterLayer(str(path), tr("Simulated sample"))
        image.setCustomProperty(preferences.KEY, json.dumps({"reference": str(reference)}))
        project = QgsProject.instance()
        layer_tree.add_to(project.layerTreeRoot(), image, 0)
        if not project.crs().isValid() or project.count() == 1:
            project.setCrs(image.crs())
        self._iface.setActiveLayer(image)
        self._iface.zoomToActiveLayer()
        self._runner.dismiss_crs_warnings()
