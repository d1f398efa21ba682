"""Numbers as people and spreadsheets write them in a table's cells."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable

NO_VALUE = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\N{EN DASH}", "\N{EM DASH}"}
NUMBER = re.compile(r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?")
#: 1,250 is either of two numbers.
DOUBTFUL_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


def cell_text(value: object) -> str:
    """A cell in lower case, without what spreadsheets and word processors put around a number."""
    text = "" if value is None else str(value)
    return text.replace("\N{MINUS SIGN}", "-").strip().removeprefix("'").lower()


def shows_decimal_comma(values: Iterable[object]) -> bool:
    """Whether some cell's comma can only be a decimal one."""
    texts = (text for text in map(cell_text, values) if "," in text)
    return any(NUMBER.fullmatch(text) and not DOUBTFUL_COMMA.fullmatch(text) for text in texts)


def parse_number(value: object, has_decimal_comma: bool) -> float:
    """A cell's number, with a decimal point or comma; NaN for an empty cell.

    Raises:
        ValueError: For any other text, and for a number like 1,250 unless the comma is known to be decimal.
    """
    text = cell_text(value)
    if text in NO_VALUE:
        return math.nan
    if not NUMBER.fullmatch(text) or (DOUBTFUL_COMMA.fullmatch(text) and not has_decimal_comma):
        raise ValueError(text)
    return float(text.replace(",", "."))
