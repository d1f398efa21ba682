import csv
from datetime import datetime

import numpy as np
import pytest
from osgeo import ogr
from worlds import DEGREE_M, centred, crs, local_crs, read, world, write

import marsdem
from marsdem.sun.ephemeris import sun_from_product_id, sun_from_time

#: Product, start, latitude, east longitude, the archive's incidence, and azimuth.
PRODUCTS = [
    ("P01_001388_2034_XI_23N017W", "2006-11-12T15:12:46", 23.2688, 342.4958, 48.88, 273.7),
    ("B19_016942_1846_XI_04N221W", "2010-03-08T15:08:55", 4.6254, 138.5399, 48.36, 295.4),
    ("K19_060697_1985_XN_18N282W", "2019-07-09T00:11:58", 18.3520, 77.1793, 37.83, 277.7),
]
NORTH_WEST, SOUTH_WEST = "B01_009894_1665_XI_13S042W", "B10_013341_2200_XN_40N172W"


@pytest.mark.parametrize(("product", "start", "lat", "lon", "incidence", "azimuth"), PRODUCTS)
def test_the_sun_matches_the_archive(product, start, lat, lon, incidence, azimuth):
    timed = sun_from_time(datetime.fromisoformat(start), lon, lat)
    assert (timed.azimuth_deg, timed.incidence_deg) == pytest.approx((azimuth, incidence), abs=0.3)
    assert sun_from_product_id(product).azimuth_deg == pytest.approx(azimuth, abs=5.3)


def test_the_sun_matches_the_index_rows(shared):
    for row in csv.DictReader((shared / "mars/formats/ctx_index_rows.csv").read_text().splitlines()):
        sun = sun_from_time(
            datetime.fromisoformat(row["IMAGE_TIME"]), -float(row["CENTER_LONGITUDE"]), float(row["CENTER_LATITUDE"])
        )
        assert sun.incidence_deg == pytest.approx(float(row["INCIDENCE_ANGLE"]), abs=0.5)
        assert sun.azimuth_deg == pytest.approx(
            (float(row["SUB_SOLAR_AZIMUTH"]) - float(row["NORTH_AZIMUTH"])) % 360, abs=4
        )


def sun_of(image, folder, **options):
    tags = marsdem.predict(image, folder, **{"reference": "none", **options}).metadata
    return float(tags["MARSDEM_SUN_AZIMUTH"]), float(tags["MARSDEM_INCIDENCE"]), tags["MARSDEM_SUN_SOURCE"]


@pytest.mark.parametrize(
    "name", [NORTH_WEST, NORTH_WEST.lower(), f"crop-{NORTH_WEST}.cal.map", f"{NORTH_WEST}_{SOUTH_WEST}_00003"]
)
def test_the_id_is_found_in_a_name(name, tmp_path):
    image = world().write_image(tmp_path / f"{name}.tif")
    assert sun_of(image, tmp_path) == (
        pytest.approx(302.4, abs=0.1),
        pytest.approx(63.0, abs=0.1),
        f"product ID {NORTH_WEST}",
    )


def cube(folder, groups):
    product, _, lat, lon, *_ = PRODUCTS[1]
    place = (lon * DEGREE_M, 6, 0, lat * DEGREE_M, 0, -6)
    path = write(
        folder / "a.lbl",
        world().image / np.float32(900),
        place,
        "IAU_2015:49910",
        driver="ISIS3",
        options=["DATA_LOCATION=EXTERNAL"],
    )
    added = f"  Group = Archive\n    ProductId = {product}\n  End_Group\n{groups}  Group = Mapping"
    path.write_text(path.read_text().replace("  Group = Mapping", added))
    return path


def test_the_label_gives_the_id_or_better_the_time(tmp_path):
    assert sun_of(cube(tmp_path, ""), tmp_path / "id")[2] == f"product ID {PRODUCTS[1][0]}"
    timed = cube(tmp_path, f"  Group = Instrument\n    StartTime = {PRODUCTS[1][1]}.123\n  End_Group\n")
    assert sun_of(timed, tmp_path / "time") == (
        pytest.approx(295.4, abs=0.2),
        pytest.approx(48.4, abs=0.3),
        "start time in the label",
    )
    assert sun_of(timed, tmp_path / "given", sun_azimuth=-100) == (260, pytest.approx(48.4, abs=0.3), "given")


def test_a_calibrated_cube_has_its_contrast_used(tmp_path):
    def slope(groups, **options):
        return read(
            marsdem.predict(cube(tmp_path, groups), tmp_path, reference="none", overwrite=True, **options).layers[
                "slope"
            ]
        )

    calibrated = slope("  Group = Radiometry\n    iof = 1\n  End_Group\n")
    np.testing.assert_array_equal(calibrated, slope("", calibrated=True))
    assert not np.array_equal(calibrated, slope(""))


@pytest.mark.parametrize(("azimuth", "has_reference"), [(235, False), (310, False), (240, True), (100, True)])
def test_an_unrecorded_sun_is_estimated(azimuth, has_reference, tmp_path):
    ground = world(768, azimuth)
    reference = ground.write_reference(tmp_path / "r.tif") if has_reference else "none"
    found, _, source = sun_of(ground.write_image(tmp_path / "a.tif"), tmp_path, reference=reference)
    assert found == pytest.approx(azimuth, abs=15)
    assert source.startswith("estimated")


def test_a_seam_map_lights_each_source_with_its_own_sun(tmp_path):
    halves = [world(768, sun_from_product_id(product).azimuth_deg) for product in (NORTH_WEST, SOUTH_WEST)]
    values = np.hstack([halves[0].image[:, :384], halves[1].image[:, 384:]])
    image = write(tmp_path / "Tile_Mosaic.tif", values, centred(values.shape), local_crs())
    seams = ogr.GetDriverByName("ESRI Shapefile").CreateDataSource(str(tmp_path / "Tile_SeamMap.shp"))
    layer = seams.CreateLayer("seams", crs(local_crs()), ogr.wkbPolygon)
    layer.CreateField(ogr.FieldDefn("PRODUCT_ID"))
    for product, (a, b) in (NORTH_WEST, (-2400, 0)), (SOUTH_WEST, (0, 2400)), ("corrupt", (-90, 90)):
        feature = ogr.Feature(layer.GetLayerDefn())
        feature["PRODUCT_ID"] = product
        feature.SetGeometry(ogr.CreateGeometryFromWkt(f"POLYGON(({a} -2400,{b} -2400,{b} 2400,{a} 2400,{a} -2400))"))
        layer.CreateFeature(feature)
    del feature, layer, seams
    mapped = marsdem.predict(image, tmp_path / "mapped", reference="none")
    assert "Tile_SeamMap.shp" in mapped.metadata["MARSDEM_SUN_SOURCE"]
    for product, side in (NORTH_WEST, np.s_[:, :280]), (SOUTH_WEST, np.s_[:, 490:]):
        sun = sun_from_product_id(product)
        alone = marsdem.predict(
            image, tmp_path / product, reference="none", sun_azimuth=sun.azimuth_deg, incidence=sun.incidence_deg
        )
        np.testing.assert_allclose(read(mapped.layers["slope"])[side], read(alone.layers["slope"])[side], atol=0.2)
    assert (
        read(mapped.layers["confidence"])[:, 380:388].mean() < 0.5 * read(alone.layers["confidence"])[:, 380:388].mean()
    )
