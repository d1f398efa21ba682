"""Starting and saving the edits of a layer."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from qgis.core import QgsVectorLayer

from marsdem.errors import MarsDEMError

from ..text import tr


def start_editing(layer: QgsVectorLayer) -> None:
    """Put a layer in edit mode."""
    if not layer.isEditable() and not layer.startEditing():
        raise MarsDEMError(tr("{} cannot be edited: check that its file is there and writable.").format(layer.name()))


@contextmanager
def undo_step(layer: QgsVectorLayer, title: str) -> Iterator[None]:
    """Edits that Ctrl+Z takes back together."""
    start_editing(layer)
    layer.beginEditCommand(title)
    try:
        yield
    finally:
        layer.endEditCommand()
        layer.triggerRepaint()


def save_edits(layer: QgsVectorLayer) -> None:
    """Write a layer's edits to its file, and leave edit mode."""
    if layer.isEditable() and not layer.commitChanges():
        causes = " ".join(layer.commitErrors())
        raise MarsDEMError(tr("{} could not be saved ({}): check the disk.").format(layer.name(), causes))
