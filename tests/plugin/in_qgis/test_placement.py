"""Images whose labels QGIS misreads, and their layers, are drawn in the true place."""

import shutil

import numpy as np
import processing
import pytest
from labels import Isis, write_cube
from osgeo import gdal
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsRasterLayer,
    QgsRectangle,
    QgsSettings,
    QgsVectorLayer,
)

DEGREE_M = 3_396_190 * np.pi / 180
#: A label's convention, and where the crater in the middle of its image lies.
CUBES = {
    "west-positive": (Isis("Sinusoidal", is_west=True), 44.61, 10.0),
    "planetographic": (Isis("Sinusoidal", is_planetographic=True), 30.0, -41.79),
}


def open_cube(user, scene, name):
    convention, lon, lat = CUBES[name]
    pixels = gdal.Open(str(scene())).ReadAsArray()
    (user.folder / "project").mkdir()
    path = write_cube(user.folder / "project/a.cub", pixels, convention.mapping(lon, lat, pixels.shape))
    return user.open(path), lon, lat


def drawn_off_m(user, layer, point, lon, lat):
    """How far from a place QGIS draws a layer's point."""
    degrees = QgsCoordinateReferenceSystem("IAU_2015:49900")
    found = QgsCoordinateTransform(layer.crs(), degrees, user.project).transform(point)
    return DEGREE_M * np.hypot((found.x() - lon) * np.cos(np.radians(lat)), found.y() - lat)


def assert_all_in_place(user, image, lon, lat):
    visible = user.project.layerTreeRoot().checkedLayers()
    assert image not in visible and user.layer("a (true place)") in visible
    for layer in visible:
        assert drawn_off_m(user, layer, layer.extent().center(), lon, lat) < 6


@pytest.mark.parametrize("name", CUBES)
def test_a_misread_cube_and_its_layers_are_drawn_in_the_true_place(user, scene, name):
    image, lon, lat = open_cube(user, scene, name)
    assert drawn_off_m(user, image, image.extent().center(), lon, lat) > 19_000
    user.project.write(str(user.folder / "project/project.qgz"))
    QgsSettings().remove("marsdem/output")
    image.setCustomProperty("marsdem/options", '{"sun_azimuth": 285, "incidence": 56}')
    assert "misplace this image" in user.predict()
    assert_all_in_place(user, image, lon, lat)
    centre = user.canvas.extent().center()
    craters = user.draw_craters((centre.x(), centre.y(), 336))
    (crater,) = craters.getFeatures()
    assert (crater["lon_deg"], crater["lat_deg"]) == pytest.approx((lon, lat), abs=2e-4) and crater["depth_m"] > 20
    user.picture(f"placed-{name}")

    view = QgsRectangle(centre.x() - 450, centre.y() - 450, centre.x() + 450, centre.y() + 450)
    user.predict_view(user.layer("a (true place)"), view)
    part = user.layer("Relative elevation")
    assert part.height() < 170 and drawn_off_m(user, part, part.extent().center(), lon, lat) < 12
    assert len(user.project.mapLayersByName("a (true place)")) == 1

    user.press("Save")
    user.project.write()
    user.iface.newProject(False)
    shutil.move(user.folder / "project", user.folder / "moved")
    user.reopen(user.folder / "moved/project.qgz")
    assert gdal.Open(user.layer("a (true place)").source()).ReadAsArray().any()


def test_processing_shows_a_misread_cube_in_the_true_place(user, scene):
    image, lon, lat = open_cube(user, scene, "west-positive")
    parameters = {"INPUT": image, "GLOBAL_REFERENCE": "none", "ELEVATION": str(user.folder / "z.tif")}
    processing.runAndLoadResults("marsdem:predict", parameters)
    assert user.layer("Relative elevation").isValid()
    assert_all_in_place(user, image, lon, lat)


def test_a_crs_that_the_user_set_wins_over_the_label(user, scene):
    image, _, lat = open_cube(user, scene, "west-positive")
    image.setCrs(QgsCoordinateReferenceSystem.fromProj("+proj=sinu +lon_0=100 +R=3396190"))
    assert "misplace" not in user.predict()
    stored = QgsRasterLayer(user.layer("Relative elevation").source())
    meant = QgsCoordinateTransform(image.crs(), QgsCoordinateReferenceSystem("IAU_2015:49900"), user.project)
    lon = meant.transform(image.extent().center()).x()
    assert drawn_off_m(user, stored, stored.extent().center(), lon, lat) < 6


def test_esri_s_mosaic_as_xyz_tiles_is_sent_to_arcgis_rest(user, serve):
    address = serve(lambda _: None)
    tiles = f"{address}/arcgis/rest/services/OnMars/CTX1/MapServer/tile/%7Bz%7D/%7By%7D/%7Bx%7D"
    layer = user.project.addMapLayer(QgsRasterLayer(f"type=xyz&zmax=12&url={tiles}", "CTX", "wms"), False)
    user.project.layerTreeRoot().addLayer(layer).setItemVisibilityChecked(False)
    user.iface.setActiveLayer(layer)
    assert "Add ArcGIS REST Server Layer" in user.predict()


@pytest.mark.parametrize("name", CUBES)
def test_craters_found_in_a_misread_cube_lie_in_the_true_place(user, scene, name):
    _, lon, lat = open_cube(user, scene, name)
    user.press("Find craters")
    craters = user.layer("Craters")
    crater = max(craters.getFeatures(), key=lambda crater: crater["diameter_m"])
    assert drawn_off_m(user, craters, crater.geometry().centroid().asPoint(), lon, lat) < 40
    assert user.canvas.extent().contains(crater.geometry().boundingBox())


@pytest.mark.parametrize("name", CUBES)
def test_what_is_drawn_on_a_misread_dem_is_stored_in_the_true_place(user, name):
    convention, lon, lat = CUBES[name]
    radii_m = 6 * np.hypot(*(np.mgrid[:300, :300] - 149.5))
    heights_m = -2000 + np.minimum(100 * ((radii_m / 500) ** 2 - 1), 0).astype(np.float32)
    user.open(write_cube(user.folder / "a_dem.cub", heights_m, convention.mapping(lon, lat, heights_m.shape)))
    user.press("Crater")
    centre = user.canvas.extent().center()
    craters = user.draw_craters((centre.x(), centre.y(), 500))
    user.press("Save")
    stored = QgsVectorLayer(craters.source())
    (crater,) = stored.getFeatures()
    assert drawn_off_m(user, stored, crater.geometry().centroid().asPoint(), lon, lat) < 12
    assert crater["depth_m"] == pytest.approx(100, rel=0.1)
