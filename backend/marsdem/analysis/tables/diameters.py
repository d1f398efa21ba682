"""The diameters of craters that are given as points."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

from marsdem.errors import MarsDEMError

METRES = {"m": 1.0, "km": 1000.0}


def diameter_field(names: Sequence[str], chosen: str | None = None, unit: str | None = None) -> tuple[str, float]:
    """The field that holds the diameter, and the metres in its unit. Neither is guessed where the names leave doubt."""
    pattern = re.escape(chosen) if chosen else r"diam.*|d[\W_]+k?m\W*"
    matches = [name for name in names if re.fullmatch(pattern, name.strip(), re.IGNORECASE)]
    if len(matches) != 1:
        raise MarsDEMError(
            f"Craters given as points need a diameter: set the diameter field (--diameter-field) to one of "
            f"{', '.join(matches or names) or 'a new field'}."
        )
    named = re.search(r"[\W_](k?m)\W*$", matches[0].lower())
    unit = unit or (named[1] if named else None)
    if not unit:
        raise MarsDEMError(f"The unit of field {matches[0]} is unknown: set the diameter unit (--diameter-unit).")
    return matches[0], METRES[unit]


def parse_diameters(values: Iterable[object], field: str, metres: float) -> list[float]:
    """Metres from numbers or text, with a decimal point or comma; NaN for an empty value."""
    diameters = []
    for number, value in enumerate(values, 1):
        text = "" if value is None else str(value).strip()
        try:
            # 1,250 could be either of two numbers.
            diameter = float(text if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) else text.replace(",", ".") or "nan")
        except ValueError:
            diameter = -1
        if diameter <= 0 or math.isinf(diameter):
            raise MarsDEMError(
                f"Feature {number} has {text!r} in {field}: write a plain number above 0, such as 1250.5."
            )
        diameters.append(diameter * metres)
    return diameters
