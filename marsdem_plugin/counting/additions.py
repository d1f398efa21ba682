"""Many features at once into an annotation layer, never in place of a crater that it has, nor on top of one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from qgis.core import QgsFeature, QgsGeometry, QgsVectorLayer

from marsdem.analysis.craters.marks import Marks
from marsdem.errors import MarsDEMError

from ..annotation import forms, layers
from ..annotation.editing import save_edits
from ..annotation.origins import Values
from ..text import tr
from .workspace import Workspace


def add_new_craters(
    workspace: Workspace, layer: QgsVectorLayer, craters: Marks, rims: Sequence[QgsGeometry], rows: Sequence[Values]
) -> np.ndarray:
    """Add those that no crater layer has yet, and return which they were. A rejected crater is not added again."""
    known = workspace.marks()
    is_new = np.full(len(rims), True) if known is None else ~craters.is_among(known)
    new = np.flatnonzero(is_new).tolist()
    write_features(layer, [rims[index] for index in new], [rows[index] for index in new])
    workspace.catalogue(layer).forget()
    workspace.changed.emit()
    return is_new


def write_features(layer: QgsVectorLayer, geometries: Sequence[QgsGeometry], rows: Sequence[Values]) -> None:
    """Write straight to the file, as QGIS's buffer of edits would slow every redraw. Unsaved edits stay unsaved."""
    provider = layer.dataProvider()
    if layer.editBuffer() is not None and layer.editBuffer().addedAttributes():
        save_edits(layer)  # The file lacks those fields until then.
    ours = {field.name for field in layers.table_of(layer).fields() if not field.is_measured}
    fields = provider.fields()
    keys = [name.lower() if name.lower() in ours or forms.is_measured(layer, name) else "" for name in fields.names()]
    features = []
    for geometry, values in zip(geometries, rows):
        feature = QgsFeature(fields)
        feature.setGeometry(geometry)
        feature.setAttributes([values.get(key) for key in keys])
        features.append(feature)
    if features and not provider.addFeatures(features)[0]:
        message = tr("{} could not be added to ({}): check its file and the disk.")
        raise MarsDEMError(message.format(layer.name(), provider.lastError()))
    layer.updateExtents()
    layer.triggerRepaint()
