"""The terrain in QGIS's own 3D view."""

from __future__ import annotations

import numpy as np
from qgis.core import QgsProject, QgsRasterDemTerrainProvider, QgsRasterLayer
from qgis.gui import QgisInterface
from qgis.PyQt.QtGui import QOpenGLContext
from qgis.PyQt.QtWidgets import QAction

from marsdem.errors import MarsDEMError

from ..project.terrains import terrain_of
from ..text import tr


def open_3d_view(iface: QgisInterface, elevation: QgsRasterLayer) -> None:
    """Make the layer the project's terrain, and open a view on it."""
    project = QgsProject.instance()
    terrain = terrain_of(elevation)
    action = iface.mainWindow().findChild(QAction, "mActionNew3DMapCanvas")
    if action is None or not QOpenGLContext().create():
        raise MarsDEMError(tr("This QGIS has no 3D view: it needs a build with 3D, and OpenGL."))
    if project.crs().isGeographic():
        raise MarsDEMError(tr("QGIS's 3D view needs a projected CRS: give the project one, such as IAU_2015:49910."))
    provider = QgsRasterDemTerrainProvider()
    provider.setLayer(elevation)
    if project.crs() == elevation.crs():  # Heights are drawn in map units, which need not be metres on the ground.
        metres_per_unit = float(np.linalg.norm(terrain.crs.jacobian(*terrain.centre)[:, 1]))
        provider.setScale(1 / metres_per_unit)
    project.elevationProperties().setTerrainProvider(provider)
    action.trigger()
