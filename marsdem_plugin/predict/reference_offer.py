"""The choices when MOLA, or the HRSC blend, cannot be had."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from qgis.core import QgsProject

from marsdem.options import GLOBAL_REFERENCES, NO_REFERENCE

from ..text import tr, unreachable
from ..widgets.dialogs import ask_existing_file
from ..widgets.tasks import TaskRunner
from . import preferences
from .planning import Plan


def offer_references(runner: TaskRunner, plans: Sequence[Plan], start: Callable[[Sequence[Plan]], None]) -> None:
    """Ask how to go on with some plans, and ``start`` them again. A choice is kept with their images alone."""

    def start_with(reference: str) -> None:
        for plan in plans:
            image = QgsProject.instance().mapLayer(plan.source.layer_id)
            if image is not None:
                preferences.keep_with(image, {**preferences.own_options(image), "reference": reference})
        start([replace(plan, options=replace(plan.options, reference=reference)) for plan in plans])

    def pick_dem() -> None:
        ask_existing_file(runner.iface.mainWindow(), tr("Choose a reference DEM"), start_with)

    names = ", ".join(plan.source.layer_name for plan in plans)
    consequence = tr(
        "Without a reference DEM, the heights of {} would be relative: slopes would come out too low, and relief "
        "wider than about a kilometre would be lost."
    ).format(names)
    go_without = tr("Relative heights for this image") if len(plans) == 1 else tr("Relative heights for these images")
    choices = {
        tr("Try again"): lambda: start(plans),
        tr("Pick a DEM…"): pick_dem,
        go_without: lambda: start_with(NO_REFERENCE),
    }
    runner.ask(f"{unreachable(plans[0].options.reference or GLOBAL_REFERENCES[0])}\n\n{consequence}", choices)
