"""The Find stereo click: is there a real DTM here, and how does the prediction compare with it?"""

from __future__ import annotations

from functools import partial
from pathlib import Path

from qgis.core import Qgis, QgsFeedback, QgsRasterLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices

from marsdem.events import Event

from ..child import engine
from ..project import folders, layer_tree, roles, styles
from ..project.layer_files import open_raster
from ..project.terrains import terrain_of
from ..text import file_stem, tr
from ..widgets.dialogs import ask_item
from ..widgets.tasks import TaskRunner
from . import stereo_catalogue
from .stereo_catalogue import StereoDTM


class StereoSearch:
    """It copies what it needs from the elevation layer, which the user may remove while the catalogue answers."""

    def __init__(self, runner: TaskRunner, elevation: QgsRasterLayer) -> None:
        self._runner = runner
        self._terrain = terrain_of(elevation)
        self._shown_crs = elevation.crs()
        self._stored_crs = elevation.dataProvider().crs()

    def start(self) -> None:
        """Search, then offer to load a DTM and compare the prediction with it."""
        search = partial(stereo_catalogue.search, self._terrain)
        self._runner.start(tr("Asking the USGS catalogue"), search, self._offer)

    def _offer(self, found: list[StereoDTM]) -> None:
        if not found:
            self._runner.say(tr("The USGS catalogue has no CTX stereo DTM here."), Qgis.MessageLevel.Info)
            return
        items = [tr("{} (covers up to {:.0%})").format(dtm.name, dtm.share) for dtm in found]
        text = tr("The USGS catalogue has CTX stereo here. Download a DTM and compare the prediction with it?")
        window = self._runner.iface.mainWindow()
        ask_item(window, text, items, tr("Load and compare"), lambda index: self._compare(found[index]))

    def _compare(self, dtm: StereoDTM) -> None:
        path = folders.unused("stereo") / f"{file_stem(dtm.name)}_dtm.tif"

        def work(feedback: QgsFeedback) -> Event:
            if not path.exists():  # The work is done again after missing packages are installed.
                stereo_catalogue.fetch(dtm, path, feedback)
            return engine.compare(self._terrain.path, str(path), path.parent, feedback)

        def show(done: Event) -> None:
            self._add_layers(dtm, path, done)
            self._say_scores(done)

        self._runner.start(tr("Comparing with stereo"), work, show)

    def _add_layers(self, dtm: StereoDTM, path: Path, done: Event) -> None:
        difference = open_raster(done["difference"], styles.title("difference"), "difference")
        truth = open_raster(path, tr("Stereo elevation (m)"), roles.ELEVATION)
        group = layer_tree.add_group(dtm.name)
        for layer in (difference, truth):
            styles.colour(layer, roles.role_of(layer))
            if layer.crs() == self._stored_crs:
                layer.setCrs(self._shown_crs)
            layer_tree.add_to(group, layer, visible=layer is difference)

    def _say_scores(self, done: Event) -> None:
        scores = done["scores"]
        sentences = [tr("Against stereo the prediction has an RMSE of {:.1f} m.").format(scores["rmse_m"])]
        if "reference_rmse_m" in scores:
            sentences.append(tr("The reference alone has {:.1f} m.").format(scores["reference_rmse_m"]))
        sentences.extend(scores["notes"])
        open_report = partial(QDesktopServices.openUrl, QUrl.fromLocalFile(done["report"]))
        self._runner.say(" ".join(sentences), Qgis.MessageLevel.Info, {tr("Open the report"): open_report})
