"""The Find craters click, from the image to new features in the crater layer."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qgis.core import Qgis, QgsFeedback, QgsGeometry, QgsProject, QgsRectangle

from marsdem.analysis.counts import marks_of
from marsdem.analysis.craters.found_layer import Search
from marsdem.analysis.craters.marks import LAYER_NAME, Marks
from marsdem.analysis.tables.vectors import read_features
from marsdem.errors import MarsDEMError
from marsdem.options import Options

from ..annotation.measuring import measure_places
from ..annotation.origins import Origin, Values
from ..annotation.sites import Site
from ..annotation.tables import DETECTOR_FIELD
from ..child.failures import MissingPackages
from ..predict import preferences
from ..predict.planning import source_of
from ..predict.sources import Source
from ..project.layer_files import gdal_path
from ..text import tr, without_flags
from .additions import add_new_craters, write_features
from .areas import Areas
from .detector import LOWEST_SCORE, OPTION_NAMES, run_detector
from .shapes import moved_to
from .workspace import Workspace

#: A crater that is centred outside a count area may lie partly in it, so this share more is searched on each side.
AREA_MARGIN = 0.1


@dataclass(frozen=True)
class Found:
    """A finished search, in the coordinates of the layer that shows its image. Each crater has a rim and a row."""

    marks: Marks
    rims: list[QgsGeometry]
    rows: list[Values]
    search: Search
    notes: list[str]


def find_craters(workspace: Workspace, areas: Areas, where: str) -> None:
    """Search the ``layer``, the ``view`` or the count ``area`` in the background, then add what is new."""
    title = tr("Finding craters")
    if any(task.title == title for task in workspace.runner.tasks):
        raise MarsDEMError(tr("A search is under way: wait for it, or cancel it."))
    image = workspace.image()
    source = source_of(image)
    site = workspace.site()
    remembered = preferences.load(image)
    box = _box(workspace, areas, site, "view" if where == "layer" and source.is_service else where)
    options = Options(
        bounds=None if box is None else source.bounds(box, site.layer),
        **{name: getattr(remembered, name) for name in OPTION_NAMES},
    )
    elevation = workspace.elevation()
    dem_path = None if elevation is None else gdal_path(elevation)
    origin = {} if elevation is None else Origin.of_elevation(elevation).values()
    work = partial(_search, source, options, dem_path, origin)
    workspace.runner.start(title, work, partial(_add, workspace, source))


def _box(workspace: Workspace, areas: Areas, site: Site, where: str) -> QgsRectangle | None:
    if where == "layer":
        return None
    if where == "view":
        view = workspace.canvas.mapSettings()
        return view.mapToLayerCoordinates(site.layer, view.visibleExtent())
    box = areas.required().outline_in(site.layer).boundingBox()
    return box.buffered(AREA_MARGIN * max(box.width(), box.height()))


def _search(source: Source, options: Options, dem_path: str | None, origin: Values, feedback: QgsFeedback) -> Found:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "found.gpkg")
        try:
            image = source.fetch(Path(folder), options.bounds, feedback)
            done = run_detector(image, output, options, LOWEST_SCORE, dem_path, feedback)
        except MissingPackages:
            raise
        except MarsDEMError as error:
            raise MarsDEMError(without_flags(str(error))) from error
        return _read(output, origin, [*source.notes, *map(without_flags, done["notes"])])


def _read(path: Path, origin: Values, notes: list[str]) -> Found:
    """The file is closed when this returns, as Windows needs before its folder is removed."""
    features = read_features(str(path), LAYER_NAME)
    marks = marks_of(features)
    rims = [QgsGeometry() for _ in features.geometries]
    for rim, wkb in zip(rims, features.geometries):
        rim.fromWkb(wkb)
    rows: list[Values] = [
        {**place, **dict(zip(features.fields, row)), **origin}
        for place, row in zip(measure_places(marks), features.rows)
    ]
    search = Search.of(features.origin.layer) if features.origin else None
    if search is None:
        raise MarsDEMError(tr("The search left no record of its ground: find the craters again."))
    return Found(marks, rims, rows, search, notes)


def _add(workspace: Workspace, source: Source, found: Found) -> None:
    image = QgsProject.instance().mapLayer(source.layer_id)
    if image is None:
        raise MarsDEMError(tr("{} was removed during the search, so nothing was added.").format(source.layer_name))
    workspace.choose_image(image)  # Another may have been chosen meanwhile.
    site = workspace.site()
    craters = workspace.layer_to_edit("crater")
    is_new = add_new_craters(workspace, craters, found.marks, moved_to(craters, found.rims, site.layer), found.rows)
    searches = workspace.layer_to_edit("search")
    outline = moved_to(searches, [QgsGeometry.fromWkt(found.search.outline_wkt)], site.layer)
    write_features(searches, outline, [{DETECTOR_FIELD: found.search.detector}])

    is_shown = found.marks.scores >= workspace.min_score()
    sentences = [tr("New craters in {:,.1f} km²: {:,}.").format(found.search.area_km2, (is_new & is_shown).sum())]
    if doubtful := (is_new & ~is_shown).sum():
        sentences.append(tr("Hidden by a lower score: {:,}.").format(doubtful))
    if known := (~is_new & is_shown).sum():
        sentences.append(tr("Already marked, and left as they were: {:,}.").format(known))
    level = Qgis.MessageLevel.Info if found.notes else Qgis.MessageLevel.Success
    workspace.runner.say(" ".join([*sentences, *found.notes]), level)
