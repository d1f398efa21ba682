"""Is there real stereo here? Asks the USGS catalogue, and compares a prediction with what it finds."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
from osgeo import gdal
from qgis.core import Qgis, QgsBlockingNetworkRequest, QgsFeedback, QgsRasterLayer
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtNetwork import QNetworkRequest

from marsdem.analysis.terrain import Terrain
from marsdem.errors import MarsDEMError
from marsdem.files import is_offline, publishing

from ..child import engine
from ..child.process import check_cancelled
from ..project import folders, results, styles
from ..text import file_stem, tr
from ..widgets.dialogs import ask_item
from ..widgets.tasks import TaskRunner

CATALOGUE = "https://stac.astrogeology.usgs.gov/api"
COLLECTION = "mro_ctx_controlled_usgs_dtms"
#: Heights above the areoid. The asset named ``dem`` is above the sphere, which can be a kilometre away.
ASSETS = ("geoid_adjusted_dem", "dtm")
MOST_ITEMS = 100
ATTEMPTS = 3


@dataclass(frozen=True)
class StereoDTM:
    """``share`` is the part of the prediction's bounding box that the DTM's covers."""

    name: str
    url: str
    share: float


def _download(url: str, feedback: QgsFeedback) -> bytes:
    """Through QGIS, for its proxy and its time-out."""
    host = urlsplit(url).hostname
    if is_offline() and host not in ("127.0.0.1", "localhost"):
        raise MarsDEMError(tr("MARSDEM_OFFLINE forbids asking {}: unset it and restart QGIS.").format(host))
    for _ in range(ATTEMPTS):
        request = QgsBlockingNetworkRequest()
        request.downloadProgress.connect(
            lambda done, total: feedback.setProgress(100 * done / total if total > 0 else 0)
        )
        outcome = request.get(QNetworkRequest(QUrl(url)), True, feedback)
        check_cancelled(feedback)
        if outcome == QgsBlockingNetworkRequest.ErrorCode.NoError:
            return bytes(request.reply().content())
        if outcome == QgsBlockingNetworkRequest.ErrorCode.TimeoutError:
            break
    raise MarsDEMError(
        tr("{} did not answer ({}): check the network, or try later.").format(host, request.errorMessage())
    )


def footprint(terrain: Terrain) -> tuple[float, float, float, float]:
    """West, south, east and north, with longitudes from -180 to 180; west is above east across the antimeridian."""
    if not terrain.wkt:
        raise MarsDEMError(tr("This image has no CRS, so its place on Mars is unknown: use a map-projected image."))
    lon, lat = terrain.crs.lonlat(*terrain.to_map(terrain.outline()).T)
    lon, lat = np.degrees(np.unwrap(np.radians(lon[np.isfinite(lon)]))), lat[np.isfinite(lon)]
    if np.ptp(lon) > 359:  # Around a pole, or the whole planet.
        return -180, -90 if lat.min() < 0 else lat.min(), 180, 90 if lat.max() > 0 else lat.max()
    return (lon.min() + 180) % 360 - 180, lat.min(), 180 - (180 - lon.max()) % 360, lat.max()


def _share(ours: tuple[float, ...], theirs: list[float]) -> float:
    (west, south, east, north), half = ours, len(theirs) // 2
    width, their_width = (east - west) % 360 or 360, (theirs[half] - theirs[0]) % 360
    offset = (theirs[0] + their_width / 2 - west - width / 2 + 180) % 360 - 180
    across = min(width / 2, offset + their_width / 2) - max(-width / 2, offset - their_width / 2)
    return max(across, 0) * max(min(north, theirs[half + 1]) - max(south, theirs[1]), 0) / (width * (north - south))


def search(terrain: Terrain, feedback: QgsFeedback) -> list[StereoDTM]:
    """The stereo DTMs that overlap a terrain, the best first."""
    west, south, east, north = box = footprint(terrain)
    catalogue, found = os.environ.get("MARSDEM_STAC_URL", CATALOGUE).rstrip("/"), {}
    for left, right in [(west, east)] if west < east else [(west, 180), (-180, east)]:
        bbox = ",".join(f"{degrees:.6f}" for degrees in (left, south, right, north))
        reply = _download(
            f"{catalogue}/search?{urlencode({'collections': COLLECTION, 'bbox': bbox, 'limit': MOST_ITEMS})}", feedback
        )
        try:
            for item in json.loads(reply)["features"]:
                url = next((item["assets"][name]["href"] for name in ASSETS if name in item["assets"]), "")
                if urlsplit(url).scheme in ("http", "https"):
                    found[item["id"]] = StereoDTM(str(item["id"]), url, _share(box, item["bbox"]))
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise MarsDEMError(tr("{} did not answer as a catalogue does: try later.").format(catalogue)) from error
    return sorted(found.values(), key=lambda dtm: -dtm.share)


def fetch(dtm: StereoDTM, path: Path, feedback: QgsFeedback) -> None:
    """Download a DTM, and give it its name only if every pixel can be read."""
    with publishing(path) as draft:
        draft.write_bytes(_download(dtm.url, feedback))
        try:
            raster = gdal.OpenEx(str(draft), gdal.OF_RASTER | gdal.OF_VERBOSE_ERROR, ["GTiff"])
            raster.GetRasterBand(1).Checksum()
        except RuntimeError as error:
            raise MarsDEMError(tr("{} arrived damaged: try again.").format(dtm.name)) from error
        finally:
            raster = None


def find_stereo(runner: TaskRunner, elevation: QgsRasterLayer) -> None:
    """Search, then offer to load a DTM and compare the prediction with it."""
    terrain, crs = results.terrain_of(elevation), elevation.crs()

    def offer(found: list[StereoDTM]) -> None:
        if not found:
            runner.say(tr("The USGS catalogue has no CTX stereo DTM here."), Qgis.MessageLevel.Info)
            return
        items = [tr("{} (covers up to {:.0%})").format(dtm.name, dtm.share) for dtm in found]
        text = tr("The USGS catalogue has CTX stereo here. Download a DTM and compare the prediction with it?")
        ask_item(runner.iface.mainWindow(), text, items, tr("Load and compare"), lambda index: load(found[index]))

    def load(dtm: StereoDTM) -> None:
        path = folders.unused("stereo") / f"{file_stem(dtm.name)}_dtm.tif"

        def work(feedback: QgsFeedback) -> engine.Event:
            if not path.exists():
                fetch(dtm, path, feedback)
            return engine.compare(terrain.path, str(path), path.parent, feedback)

        runner.start(tr("Comparing with stereo"), work, lambda done: show(dtm, path, done))

    def show(dtm: StereoDTM, path: Path, done: engine.Event) -> None:
        difference = results.open_raster(done["difference"], styles.title("difference"), "difference")
        truth, group = results.open_raster(path, tr("Stereo elevation (m)"), "elevation"), results.add_group(dtm.name)
        for layer in (difference, truth):
            styles.colour(layer, layer.customProperty(results.ROLE))
            if layer.crs() == elevation_file_crs:
                layer.setCrs(crs)
            results.add_to(group, layer, visible=layer is difference)
        scores = done["scores"]
        text = tr("Against stereo the prediction has an RMSE of {:.1f} m.").format(scores["rmse_m"])
        if "reference_rmse_m" in scores:
            text += " " + tr("The reference alone has {:.1f} m.").format(scores["reference_rmse_m"])
        report = {tr("Open the report"): lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(done["report"]))}
        runner.say(" ".join([text, *scores["notes"]]), Qgis.MessageLevel.Info, report)

    elevation_file_crs = elevation.dataProvider().crs()
    runner.start(tr("Asking the USGS catalogue"), lambda feedback: search(terrain, feedback), offer)
