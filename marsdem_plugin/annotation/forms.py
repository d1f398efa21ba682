"""An annotation layer's fields, form, symbol and labels in QGIS."""

from __future__ import annotations

from qgis.core import (
    Qgis,
    QgsDefaultValue,
    QgsEditorWidgetSetup,
    QgsField,
    QgsFillSymbol,
    QgsLineSymbol,
    QgsMarkerSymbol,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtCore import QMetaType, QVariant

from marsdem.errors import MarsDEMError

from ..project.labels import label_features
from ..text import tr
from .tables import NOTES_FIELD, Field, Table

#: The expression function that measures a feature.
FUNCTION = "marsdem_measure"
#: What ``QgsField`` takes changed in QGIS 3.38.
HAS_META_TYPES = Qgis.QGIS_VERSION_INT >= 33800
NUMBER = QMetaType.Type.Double if HAS_META_TYPES else QVariant.Double
TEXT = QMetaType.Type.QString if HAS_META_TYPES else QVariant.String
SYMBOLS = {
    Qgis.GeometryType.Point: QgsMarkerSymbol,
    Qgis.GeometryType.Line: QgsLineSymbol,
    Qgis.GeometryType.Polygon: QgsFillSymbol,
}


def is_measured(layer: QgsVectorLayer, name: str) -> bool:
    """Whether a field is one that MarsDEM fills in, and not a user's own of the same name."""
    index = layer.fields().lookupField(name)
    return index >= 0 and layer.defaultValueDefinition(index).expression() == _measuring_expression(name)


def set_up(layer: QgsVectorLayer, table: Table) -> None:
    """Give the layer of a new table its form, its style and its live measurements."""
    layer.setEditorWidgetSetup(layer.fields().indexOf("fid"), QgsEditorWidgetSetup("Hidden", {}))
    for field in table.fields():
        _set_up_field(layer, field)
    layer.renderer().setSymbol(SYMBOLS[layer.geometryType()].createSimple(table.symbol))
    if table.caption:
        layer.setDisplayExpression(f"coalesce(label, {table.caption})")
        label_features(layer, f"concat(label || '\\n', {table.caption})", table.placement)
    save_style(layer, table)


def add_missing_fields(layer: QgsVectorLayer, table: Table) -> None:
    """Give a table that an earlier release made what it lacks. The user's own fields and styling stay."""
    missing = [field for field in table.fields() if layer.fields().lookupField(field.name) < 0]
    unknown_to_project = _added_elsewhere(layer, table)
    if not (missing or unknown_to_project):
        return
    _add_fields(layer, missing)
    for field in [*missing, *unknown_to_project]:
        _set_up_field(layer, field)
    for earlier in table.earlier_captions:
        _replace_caption(layer, earlier, table.caption)
    save_style(layer, table)


def _measuring_expression(name: str) -> str:
    """Where the plugin or the elevation is absent, ``eval`` gives NULL and the field keeps its value."""
    return f"map_get(coalesce(eval('{FUNCTION}()'), attributes()), '{name}')"


def _set_up_field(layer: QgsVectorLayer, field: Field) -> None:
    index = layer.fields().indexOf(field.name)
    if field.is_measured:
        layer.setDefaultValueDefinition(index, QgsDefaultValue(_measuring_expression(field.name), True))
        form = layer.editFormConfig()
        form.setReadOnly(index, True)
        layer.setEditFormConfig(form)
        return
    layer.setFieldAlias(index, field.alias)
    if field.choices:
        widget = QgsEditorWidgetSetup("ValueMap", {"map": [{name: name} for name in ("", *field.choices)]})
    elif field.name == NOTES_FIELD:
        widget = QgsEditorWidgetSetup("TextEdit", {"IsMultiline": True})
    else:
        return
    layer.setEditorWidgetSetup(index, widget)
    layer.setDefaultValueDefinition(index, QgsDefaultValue("''"))  # Otherwise the form shows the word NULL.


def _added_elsewhere(layer: QgsVectorLayer, table: Table) -> list[Field]:
    """Measured fields that the file gained under another project, or under this one when it was not saved after."""
    present = [field for field in table.fields() if field.is_measured and layer.fields().lookupField(field.name) >= 0]
    idle = [field for field in present if not is_measured(layer, field.name)]
    if not idle:
        return []
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=True)
    options.skipCrsValidation = True
    as_stored = QgsVectorLayer(layer.source(), "", "ogr", options)
    return [field for field in idle if is_measured(as_stored, field.name)]


def _add_fields(layer: QgsVectorLayer, fields: list[Field]) -> None:
    added = [QgsField(field.name, NUMBER if field.is_number else TEXT) for field in fields]
    if layer.isEditable():  # Unsaved edits count on the file's fields staying as they are.
        succeeded = all(map(layer.addAttribute, added))
    else:
        succeeded = not added or layer.dataProvider().addAttributes(added)
    layer.updateFields()
    if not succeeded:
        raise MarsDEMError(
            tr("{} could not be given its new fields: check that its file is writable.").format(layer.name())
        )


def _replace_caption(layer: QgsVectorLayer, earlier: str, caption: str) -> None:
    def replaced(expression: str) -> str:
        return expression if caption in expression else expression.replace(earlier, caption)  # It may hold the earlier.

    layer.setDisplayExpression(replaced(layer.displayExpression()))
    if isinstance(layer.labeling(), QgsVectorLayerSimpleLabeling):
        settings = layer.labeling().settings()
        settings.fieldName = replaced(settings.fieldName)
        layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))


def save_style(layer: QgsVectorLayer, table: Table) -> None:
    """In the file, so that the table looks and works the same in any project."""
    save = getattr(layer, "saveStyleToDatabaseV2", layer.saveStyleToDatabase)  # QGIS 3.44 deprecates the second.
    save(table.name, "", True, "")
