"""One-file HTML reports. Every piece of text is escaped, so names from users stay text."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from marsdem.errors import MissingExtraError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLE = """
body { font: 14px/1.45 system-ui, sans-serif; color: #222; max-width: 62em; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; margin: 1em 0 }
th, td { padding: .2em .7em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
p { overflow-wrap: anywhere }
img { max-width: 100% }
@media print { body { margin: 0; font-size: 11px } }
"""


def check_can_draw() -> None:
    """A missing plotting library is better found before the work than after."""
    try:
        import_module("matplotlib.figure")
    except ImportError as error:
        raise MissingExtraError("report", "Drawing the report") from error


def new_figure(width_in: float, height_in: float) -> Figure:
    """A figure that needs no screen."""
    check_can_draw()
    from matplotlib.figure import Figure

    return Figure((width_in, height_in), dpi=100, constrained_layout=True)


def number(value: float | None, digits: int = 2) -> str:
    """A table cell; a dash where there is no value."""
    if value is None:
        return "\N{EN DASH}"
    rounded = round(value, digits) + 0  # Adding 0 turns -0 into 0.
    return f"{rounded:,.{digits}f}"


class Page:
    """A report, built from top to bottom."""

    def __init__(self, title: str) -> None:
        self._parts = [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
            f"<style>{STYLE}</style><body><h1>{escape(title)}</h1>",
        ]

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        self._parts += ["<table>", _table_row("th", header), *(_table_row("td", row) for row in rows), "</table>"]

    def figure(self, figure: Figure, description: str) -> None:
        stream = io.BytesIO()
        figure.savefig(stream, format="png")
        picture = base64.b64encode(stream.getvalue()).decode()
        self._parts.append(f'<p><img alt="{escape(description)}" src="data:image/png;base64,{picture}"></p>')

    def write(self, path: Path) -> None:
        path.write_bytes("\n".join([*self._parts, "</body></html>\n"]).encode(errors="replace"))


def _table_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
