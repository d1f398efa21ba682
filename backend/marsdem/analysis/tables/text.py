"""Measurements as CSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from marsdem.files import publishing

#: The start of a formula, unless it is only a number's sign.
FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?$)")


def as_spreadsheet_text(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. All else stays as it is."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. None becomes an empty cell."""
    with publishing(path) as draft, draft.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(map(as_spreadsheet_text, header))
        writer.writerows(map(as_spreadsheet_text, row) for row in rows)
