"""The options of the next run. Those that describe one image stay with its layer, so they never reach another."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from qgis.core import QgsMapLayer, QgsSettings

from marsdem.errors import MarsDEMError
from marsdem.options import DECLARATIONS, Options

KEY, AREA_KEY = "marsdem/options", "marsdem/area"
REMEMBERED = [name for name in DECLARATIONS if name not in ("bounds", "overwrite")]
OF_THE_IMAGE = ("sun_azimuth", "incidence", "seam_map", "pixel_size", "calibrated")
GLOBAL_REFERENCES = (None, "mola", "hrsc", "none")


def _parse(text: str | None) -> dict[str, Any]:
    """Options that this version does not know or accept are dropped."""
    try:
        values = {name: value for name, value in json.loads(text or "{}").items() if name in DECLARATIONS}
        Options(**values)
    except (ValueError, TypeError, AttributeError, MarsDEMError):
        return {}
    return values


def load(image: QgsMapLayer | None) -> Options:
    """The remembered options for an image."""
    own = _parse(image.customProperty(KEY)) if image is not None else {}
    return Options(**{**_parse(QgsSettings().value(KEY, "")), **own})


def save(image: QgsMapLayer | None, options: Options) -> None:
    """Remember options."""
    values = {name: value for name, value in asdict(options).items() if name not in ("bounds", "overwrite")}
    own = {name: values.pop(name) for name in OF_THE_IMAGE}
    if options.reference not in GLOBAL_REFERENCES:
        own["reference"] = values.pop("reference")
    QgsSettings().setValue(KEY, json.dumps({**_parse(QgsSettings().value(KEY, "")), **values}))
    if image is not None:
        image.setCustomProperty(KEY, json.dumps(own))


def area() -> str:
    """One of ``auto``, ``layer``, ``view`` and ``selection``."""
    return str(QgsSettings().value(AREA_KEY, "auto"))
