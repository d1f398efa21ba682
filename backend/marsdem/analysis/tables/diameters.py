"""The diameters of craters that are given as points."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from marsdem.analysis.tables.columns import NEUTRAL_WORDS, chosen_column, columns_of, only_column, words_of
from marsdem.analysis.tables.numbers import parse_number, shows_decimal_comma
from marsdem.errors import MarsDEMError

METRES = {"m": 1.0, "km": 1000.0}
DIAMETER_WORDS = {"diameter", "diameters", "diam"}
RADIUS_WORDS = {"radius"}
#: The editions of Robbins's catalogue state their unit only in their papers.
KNOWN_UNITS = {"diam_circle_image": "km", "diam_circ_img": "km"}


class DiameterField(NamedTuple):
    """A field's name, and the metres of diameter in one of its units."""

    name: str
    metres: float

    @property
    def note(self) -> str:
        """How it was read."""
        return f"Diameters are from the field {self.name}, at {self.metres:,g} m of diameter to its unit."


def diameter_field(names: Sequence[str], chosen: str | None = None, unit: str | None = None) -> DiameterField:
    """The field that holds the diameter, or else the radius. Nothing is guessed where the names leave doubt."""
    if chosen:
        matches = chosen_column(names, chosen)
    else:
        matches = columns_of(names, DIAMETER_WORDS) or columns_of(names, RADIUS_WORDS) or _capital_d_columns(names)
    problem = "Craters given as points need a diameter: set the diameter field (--diameter-field) to"
    name = only_column(matches, names, problem)
    words = words_of(name)
    unit = unit or next((word for word in words if word in METRES), KNOWN_UNITS.get(name.strip().lower()))
    if not unit:
        raise MarsDEMError(f"The unit of field {name} is unknown: set the diameter unit (--diameter-unit).")
    return DiameterField(name, METRES[unit] * (2 if RADIUS_WORDS & set(words) else 1))


def _capital_d_columns(names: Sequence[str]) -> list[str]:
    """In crater work D is diameter and d is depth. Where every name is in capitals, a D may have been either."""
    if "".join(names).isupper():
        return []
    lettered = [name for name in names if name.strip().startswith("D") and words_of(name)[0] == "d"]
    return [name for name in lettered if set(words_of(name)[1:]) <= NEUTRAL_WORDS]


def parse_diameters(values: Sequence[object], field: DiameterField) -> list[float]:
    """Metres from a field's numbers or text; NaN for an empty value."""
    has_decimal_comma = shows_decimal_comma(values)
    diameters_m = []
    for number, value in enumerate(values, 1):
        try:
            size = parse_number(value, has_decimal_comma)
            if size <= 0 or math.isinf(size):
                raise ValueError(size)
        except ValueError:
            raise MarsDEMError(
                f"Feature {number} has {str(value)!r} in {field.name}: write a plain number above 0, such as 1250.5."
            ) from None
        diameters_m.append(size * field.metres)
    return diameters_m
