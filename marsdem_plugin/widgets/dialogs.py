"""Small dialogs. None blocks: each calls back when the user accepts it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import (
    QApplication,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QLabel,
    QListWidget,
    QPlainTextEdit,
    QVBoxLayout,
    QWidget,
)

from ..project import folders
from ..text import tr


def plain_label(text: str = "") -> QLabel:
    """A wrapping label that never reads its text as HTML."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(True)
    label.setText(text)
    return label


def _open(parent: QWidget, text: str, body: QWidget, action: str, on_accept: Callable[[], None]) -> QDialog:
    dialog, buttons = QDialog(parent), QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
    dialog.setWindowTitle("MarsDEM")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    buttons.addButton(action, QDialogButtonBox.ButtonRole.AcceptRole).setDefault(True)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    dialog.accepted.connect(on_accept)
    column = QVBoxLayout(dialog)
    for widget in (plain_label(text), body, buttons):
        column.addWidget(widget)
    dialog.resize(680, 420 if isinstance(body, QPlainTextEdit) else 240)
    dialog.open()
    return dialog


def ask_item(parent: QWidget, text: str, items: Sequence[str], action: str, on_chosen: Callable[[int], None]) -> None:
    """Let the user pick one of some lines."""
    listing = QListWidget()
    listing.addItems(items)
    listing.setCurrentRow(0)
    _open(parent, text, listing, action, lambda: on_chosen(listing.currentRow()))


def show_text(parent: QWidget, title: str, text: str) -> None:
    """Show text that the user can edit and copy."""
    editor = QPlainTextEdit(text)
    editor.setTabChangesFocus(True)
    _open(parent, title, editor, tr("Copy"), lambda: QApplication.clipboard().setText(editor.toPlainText()))


def ask_file(
    parent: QWidget, title: str, stem: str, formats: dict[str, str], on_chosen: Callable[[Path], None]
) -> None:
    """Ask where to save, in one of some formats given by suffix. The dialog confirms a replacement."""
    filters = {f"{name} (*{suffix})": suffix for suffix, name in formats.items()}
    dialog = QFileDialog(parent, title, str(folders.output_folder()), ";;".join(filters))
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(next(iter(formats)))
    dialog.selectFile(stem)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(filters[chosen]))
    dialog.fileSelected.connect(lambda path: on_chosen(Path(path)))
    dialog.open()
