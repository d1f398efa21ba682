"""Predict the simulated sample as the plugin does, and write its layers, a preview picture and a QGIS project."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from qgis.core import (
    QgsApplication,
    QgsFeedback,
    QgsMapLayer,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsReferencedRectangle,
)
from qgis.PyQt.QtCore import QRect, QSize, Qt
from qgis.PyQt.QtGui import QColor, QImage, QPainter

ROOT = Path(__file__).resolve().parents[1]
PANEL_PX = 520
TITLE_PX = 30
MARGIN_PX = 4


def preview(panels: list[list[QgsMapLayer]]) -> QImage:
    """Maps side by side, each named for its top layer and the range of its colours."""
    picture = QImage(PANEL_PX * len(panels), PANEL_PX + TITLE_PX, QImage.Format.Format_RGB32)
    picture.fill(QColor("white"))
    painter = QPainter(picture)
    for index, layers in enumerate(panels):
        top = layers[0]
        view = QgsMapSettings()
        view.setLayers(layers)
        view.setOutputSize(QSize(PANEL_PX - 2 * MARGIN_PX, PANEL_PX - 2 * MARGIN_PX))
        view.setExtent(top.extent())
        job = QgsMapRendererSequentialJob(view)
        job.start()
        job.waitForFinished()
        title = top.name().split(" · ")[0]
        if index:
            title += f": {top.renderer().classificationMin():g} to {top.renderer().classificationMax():g}"
        painter.drawText(QRect(index * PANEL_PX, 0, PANEL_PX, TITLE_PX), Qt.AlignmentFlag.AlignCenter, title)
        painter.drawImage(index * PANEL_PX + MARGIN_PX, TITLE_PX + MARGIN_PX, job.renderedImage())
    painter.end()
    return picture


def demonstrate(folder: Path) -> None:
    """Write everything in ``folder``, replacing an earlier demo."""
    from marsdem_plugin.child import engine
    from marsdem_plugin.project import results, roles  # isort: skip (it puts the backend on the path)

    from marsdem.options import Options
    from marsdem.sample import FILES, write_sample

    for name in FILES:
        (folder / name).unlink(missing_ok=True)
    path, reference = write_sample(folder)
    done = engine.predict(str(path), folder, Options(reference=str(reference), overwrite=True), QgsFeedback())
    image = QgsRasterLayer(str(path), "Simulated sample")
    project = QgsProject.instance()
    project.setCrs(image.crs())
    project.addMapLayer(image)
    elevation = results.add_prediction(done, "sample", image.crs())
    project.viewSettings().setDefaultViewExtent(QgsReferencedRectangle(image.extent(), image.crs()))
    layers = {roles.role_of(layer): layer for layer in project.mapLayers().values()}
    picture = preview([[image], [elevation, layers["hillshade"]], [layers["slope"]]])
    if not (picture.save(str(folder / "preview.png")) and project.write(str(folder / "demo.qgz"))):
        sys.exit(f"{folder} could not be written: check the disk.")
    project.clear()
    print(f"Predicted {done['pixels'] / 1e6:.1f} Mpx in {done['seconds']:.1f} s, and wrote:")
    print(*done["layers"].values(), folder / "preview.png", folder / "demo.qgz", sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "demo")
    folder = parser.parse_args().folder.absolute()
    os.environ.update(QT_QPA_PLATFORM="offscreen", MARSDEM_OFFLINE="1")
    sys.path.insert(0, str(ROOT))
    application = QgsApplication([], False)
    application.initQgis()
    demonstrate(folder)
    sys.stdout.flush()
    os._exit(0)  # QGIS's objects do not survive Python's own shutdown.


if __name__ == "__main__":
    main()
