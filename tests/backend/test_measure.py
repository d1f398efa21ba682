"""``marsdem measure`` on terrain whose true values are known. The test's geometry uses PROJ alone, not ``MarsCrs``."""

import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from osgeo import gdal, ogr, osr

from marsdem.analysis.measurements import measure
from marsdem.analysis.shapes import circle_through, to_shapes
from marsdem.analysis.terrain import Terrain
from marsdem.cli import main
from marsdem.errors import MarsDEMError

SPHERE = "+R=3396190"
PROJECTIONS = {"equirectangular": "+proj=eqc", "geographic": "+proj=longlat", "polar": "+proj=stere +lat_0=90"}
RADIUS_M, BOWL_M, RIM_M, RAMP_DEG = 400, 150, 30, 20
# The rim stands level, and 3 % of a paraboloid's area lies in the lowest 3 % of its depth.
CRATER = {
    "diameter_m": 2 * RADIUS_M,
    "depth_m": 0.97 * BOWL_M,
    "depth_diameter": 0.97 * BOWL_M / (2 * RADIUS_M),
    "volume_m3": np.pi * RADIUS_M**2 * BOWL_M / 2,
}
# No grid holds a knife-edge crest: 6 m pixels round it by a quarter of a pixel times the change of slope there.
RIM_HEIGHT_M = pytest.approx(RIM_M * (1 - 2**-3), abs=6 / 4 * (2 * BOWL_M + 3 * RIM_M) / RADIUS_M)


def crs_of(definition):
    crs = osr.SpatialReference()
    crs.ImportFromProj4(definition)
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


def ramp(east, north):
    return np.tan(np.radians(RAMP_DEG)) * (0.8 * east + 0.6 * north) - 2500


def crater(east, north):
    radii = np.hypot(east, north) / RADIUS_M
    return np.where(radii < 1, RIM_M - BOWL_M * (1 - radii**2), RIM_M / np.maximum(radii, 1) ** 3) - 2500


class Site:
    """A 2 km square of ground, and files of it in one CRS."""

    def __init__(self, folder, projection="+proj=eqc", latitude=60):
        self.folder = folder
        self.crs = crs_of(f"{projection} {SPHERE}")
        self.local = crs_of(f"+proj=aeqd +lat_0={latitude} +lon_0=-43 {SPHERE}")

    def to_map(self, points_m, crs=None):
        transformation = osr.CoordinateTransformation(self.local, crs or self.crs)
        return np.array(transformation.TransformPoints(np.asarray(points_m, float)))[:, :2]

    def raster(self, surface, name="dem.tif", side=360):
        corners = self.to_map([[-1000, -1000], [1000, -1000], [1000, 1000], [-1000, 1000]])
        (left, bottom), (right, top) = corners.min(0), corners.max(0)
        centres = (np.arange(side) + 0.5) / side
        x, y = np.meshgrid(left + (right - left) * centres, top - (top - bottom) * centres)
        inverse = osr.CoordinateTransformation(self.crs, self.local)
        east, north, _ = np.array(inverse.TransformPoints(np.stack([x.ravel(), y.ravel()], 1))).T
        path = self.folder / name
        with gdal.GetDriverByName("GTiff").Create(str(path), side, side, 1, gdal.GDT_Float32) as raster:
            raster.SetSpatialRef(self.crs)
            raster.SetGeoTransform([left, (right - left) / side, 0, top, 0, (bottom - top) / side])
            raster.GetRasterBand(1).SetNoDataValue(np.nan)
            raster.WriteArray(surface(east, north).reshape(side, side))
        return path

    def geometry(self, kind, *parts, crs=None):
        texts = [", ".join(f"{x!r} {y!r}" for x, y in self.to_map(part, crs).tolist()) for part in parts]
        inner = texts[0] if kind in ("POINT", "LINESTRING") else ", ".join(f"({text})" for text in texts)
        return ogr.CreateGeometryFromWkt(f"{kind} ({inner})")

    def features(self, geometries, crs=None, **fields):
        path = self.folder / "features.gpkg"
        with gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as dataset:
            layer = dataset.CreateLayer("mapped", crs or self.crs)
            for name, values in fields.items():
                layer.CreateField(ogr.FieldDefn(name, ogr.OFTString if isinstance(values[0], str) else ogr.OFTReal))
            for index, geometry in enumerate(geometries):
                feature = ogr.Feature(layer.GetLayerDefn())
                feature.SetGeometry(geometry)
                for name, values in fields.items():
                    feature[name] = values[index]
                layer.CreateFeature(feature)
        return path


def circle(radius_m, east=0):
    angles = np.radians(np.arange(0, 361, 5) % 360)
    return np.stack([east + radius_m * np.cos(angles), radius_m * np.sin(angles)], 1)


def square(half_m):
    return half_m * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])


def run(elevation, features, *words):
    output = elevation.with_name("measured.gpkg")
    assert main(["measure", str(elevation), str(features), "-o", str(output), "--overwrite", *words]) == 0
    with gdal.OpenEx(str(output)) as dataset:
        return [feature.items() for feature in dataset.GetLayer()]


def measured(terrain, geometry, **options):
    return {
        name: values[0]
        for name, values in measure(terrain, to_shapes(terrain, [bytes(geometry.ExportToWkb())]), **options).items()
    }


def assert_close(row, **expected):
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=0.02)


@pytest.fixture(params=[(name, latitude) for name in PROJECTIONS for latitude in (0, 60)], ids=str)
def anywhere(request, tmp_path):
    return Site(tmp_path, PROJECTIONS[request.param[0]], request.param[1])


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture(scope="module")
def bowl(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("bowl"))
    return site, site.raster(crater)


def test_points_lines_and_polygons_have_true_ground_values(anywhere):
    geometries = [
        anywhere.geometry("POINT", [[100, 200]]),
        anywhere.geometry("LINESTRING", [[-400, -300], [400, 300], [100, 700]]),  # 1000 m uphill, then 500 m level.
        anywhere.geometry("POLYGON", square(500), square(250)),
    ]
    point, line, polygon = run(anywhere.raster(ramp), anywhere.features(geometries))
    rise = np.tan(np.radians(RAMP_DEG))
    assert point["elevation_m"] == pytest.approx(ramp(100, 200), abs=0.1)
    assert point["roughness_m"] == pytest.approx(0, abs=0.01)
    assert_close(point, slope_deg=RAMP_DEG, valid_share=1)
    assert_close(line, length_m=1500, relief_m=1000 * rise, max_gradient_deg=20, mean_gradient_deg=20 * 2 / 3)
    assert_close(polygon, area_km2=0.75, slope_mean_deg=20, slope_max_deg=20, valid_share=1)
    assert polygon["elevation_max_m"] - polygon["elevation_min_m"] == pytest.approx(1400 * rise, rel=0.02)
    assert polygon["elevation_mean_m"] == pytest.approx(-2500, abs=1)


def test_craters_as_polygons_and_as_points_have_true_ground_values(anywhere):
    geometries = [anywhere.geometry("POLYGON", circle(RADIUS_M)), anywhere.geometry("POINT", [[0, 0]])]
    for row in run(anywhere.raster(crater), anywhere.features(geometries, Diam_km=[0.8, 0.8]), "--craters"):
        assert_close(row, **CRATER, lon_deg=317, valid_share=1)
        assert row["rim_height_m"] == RIM_HEIGHT_M


def test_three_clicks_give_a_true_circle(anywhere):
    terrain = Terrain(anywhere.raster(ramp, side=16))
    ring = circle_through(terrain, anywhere.to_map(circle(RADIUS_M)[[3, 20, 41]]))
    local = np.array(osr.CoordinateTransformation(anywhere.crs, anywhere.local).TransformPoints(ring))
    assert np.hypot(*local.T[:2]) == pytest.approx(RADIUS_M, rel=1e-4)
    with pytest.raises(MarsDEMError, match="one line"):
        circle_through(terrain, anywhere.to_map([[0, 0], [100, 100], [200, 200]]))


@pytest.mark.parametrize(
    ("wkt", "expected"),
    [
        ("POLYGON Z ((0 0 1, 200 0 1, 200 100 1, 0 100 1, 0 0 1))", {"area_km2": 0.01}),
        ("MULTIPOLYGON (((0 0, 200 0, 200 100, 0 100)), ((0 200, 200 200, 0 300, 0 200)))", {"area_km2": 0.015}),
        ("CURVEPOLYGON (CIRCULARSTRING (0 0, 200 0, 0 0))", {"area_km2": np.pi / 200}),
        ("GEOMETRYCOLLECTION (POINT (0 0), LINESTRING (0 0, 0 300))", {"length_m": 300}),
        ("MULTILINESTRING M ((0 0 5, 200 0 5), (0 0 5, 0 300 5))", {"length_m": 400}),
        ("MULTIPOINT (0 0, 0 90000)", {"valid_share": 0.5}),
        ("POINT EMPTY", {"valid_share": 0}),
        ("POLYGON EMPTY", {"valid_share": 0}),
    ],
)
def test_every_kind_of_geometry(bowl, wkt, expected):
    """At latitude 60, where a unit of x is half a metre."""
    terrain = Terrain(bowl[1])
    pair = re.compile(r"(?<=[(,]) ?(\d+) (\d+)")
    moved = pair.sub(lambda xy: "{} {}".format(*terrain.centre + np.array(xy.groups(), float)), wkt)
    assert_close(measured(terrain, ogr.CreateGeometryFromWkt(moved)), **expected)


def test_a_regional_slope_changes_no_volume_or_rim_height(site):
    terrain = Terrain(site.raster(lambda east, north: crater(east, north) + 0.05 * east))
    row = measured(terrain, site.geometry("POLYGON", circle(RADIUS_M)), as_craters=True)
    assert_close(row, volume_m3=CRATER["volume_m3"])
    assert row["rim_height_m"] == RIM_HEIGHT_M


@pytest.mark.parametrize("definition", ["+proj=longlat +R=3396000", "+proj=sinu +lon_0=10 +R=3396190"])
def test_features_in_another_mars_crs(bowl, tmp_path, definition):
    site, crs = Site(tmp_path), crs_of(definition)
    (row,) = run(bowl[1], site.features([site.geometry("POLYGON", circle(RADIUS_M), crs=crs)], crs), "--craters")
    assert_close(row, **CRATER)


def test_longitudes_of_either_convention_meet_the_raster(tmp_path):
    site = Site(tmp_path, "+proj=longlat")
    (row,) = run(site.raster(ramp), site.features([ogr.CreateGeometryFromWkt("POINT (317 60)")]))
    assert row["elevation_m"] == pytest.approx(-2500, abs=0.1)


def test_a_prediction_s_own_layers_are_used(site):
    for name, value in {"slope": 7, "roughness": 0.5, "confidence": 0.25}.items():
        site.raster(lambda east, _, value=value: np.full_like(east, value), f"a_{name}.tif", 64)
    geometries = [site.geometry("POINT", [[0, 0]]), site.geometry("LINESTRING", [[0, 0], [300, 0]])]
    geometries.append(site.geometry("POLYGON", square(300)))
    point, line, polygon = run(site.raster(ramp, "a_elevation.tif", 64), site.features(geometries))
    assert_close(point, slope_deg=7, roughness_m=0.5, confidence=0.25)
    assert_close(line, confidence=0.25)
    assert_close(polygon, slope_mean_deg=7, roughness_mean_m=0.5, confidence=0.25)


def test_holes_and_edges_lower_the_valid_share(site):
    terrain = Terrain(site.raster(lambda east, north: np.where(east < -100, np.nan, crater(east, north))))
    assert_close(measured(terrain, site.geometry("POLYGON", square(500))), valid_share=0.6, area_km2=1)
    assert_close(measured(terrain, site.geometry("LINESTRING", [[0, 0], [2000, 0]])), valid_share=0.5, length_m=2000)
    assert_close(measured(terrain, site.geometry("POLYGON", square(400) + np.array([1000, 0]))), valid_share=0.5)
    cut = measured(terrain, site.geometry("POLYGON", circle(RADIUS_M)), as_craters=True)
    assert np.isfinite(cut["depth_m"]) and np.isnan(cut["volume_m3"])
    away = measured(terrain, site.geometry("POLYGON", circle(RADIUS_M, east=9000)), as_craters=True)
    assert np.isnan(away["depth_m"])
    assert_close(away, valid_share=0, diameter_m=2 * RADIUS_M)


def test_a_raster_with_no_crs_is_measured_where_qgis_draws_it(tmp_path, capsys):
    path, table = tmp_path / "scene.tif", tmp_path / "craters.csv"
    with gdal.GetDriverByName("GTiff").Create(str(path), 400, 400, 1, gdal.GDT_Float32) as raster:
        raster.WriteArray(crater(*(np.mgrid[:400, :400] - 199.5) * 6))
    table.write_text("x,y,diameter_m\n200,-200,800\n")
    assert main(["measure", str(path), str(table), "-o", str(tmp_path / "out.gpkg")]) == 1
    assert "--pixel-size" in capsys.readouterr().err
    (given_size,) = run(path, table, "--craters", "--pixel-size", "6")
    with gdal.Open(str(path), gdal.GA_Update) as raster:
        raster.SetMetadataItem("MARSDEM_METRES_PER_UNIT", "6")
    assert run(path, table, "--craters") == [given_size]
    table.write_text("x,y,diameter_m\n200,200,800\n")
    assert run(path, table, "--craters")[0]["depth_m"] == given_size["depth_m"]
    assert_close(given_size, depth_m=CRATER["depth_m"], volume_m3=CRATER["volume_m3"])
    assert given_size["lon_deg"] is None


def test_a_feature_larger_than_the_limit_is_read_reduced(bowl, tmp_path):
    site, path = bowl
    terrain = Terrain(gdal.Translate(str(tmp_path / "big.vrt"), str(path), width=9000, height=9000).GetDescription())
    ((_, excerpt),) = terrain.excerpts(np.array([[0, 0, 9000, 9000]]))
    assert max(excerpt.shape) <= 2048
    assert_close(measured(terrain, site.geometry("POLYGON", circle(RADIUS_M)), as_craters=True), **CRATER)


def test_users_fields_and_input_are_kept_and_stay_text(bowl, tmp_path):
    site = Site(tmp_path)
    features = site.features([site.geometry("POINT", [[0, 0]]), None], name=["=1+1", "-4.5"], Confidence=["high", ""])
    before = features.read_bytes()
    first, empty = run(bowl[1], features)
    assert (first["name"], first["Confidence"], first["confidence_2"]) == ("=1+1", "high", None)
    assert (empty["elevation_m"], empty["valid_share"]) == (None, 0)
    assert main(["measure", str(bowl[1]), str(features), "-o", str(tmp_path / "out.csv")]) == 0
    assert [row["name"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())] == ["'=1+1", "-4.5"]
    assert features.read_bytes() == before


@pytest.mark.parametrize(
    "table",
    [
        "lon,lat,diameter_km\n317,60,0.8\n317,179,0.5\n",
        "\ufeffLongitude;Latitude;Diameter (km)\r\n-43,0;60,0;0,8\r\n-43,0;10,0;0,5\r\n",
    ],
)
def test_a_catalogue_becomes_a_craterstats_count(bowl, tmp_path, capsys, table):
    (tmp_path / "list.csv").write_text(table, encoding="utf-8")
    assert main(["measure", str(bowl[1]), str(tmp_path / "list.csv"), "-o", str(tmp_path / "n.diam"), "--json"]) == 0
    assert "1 of 2 features have no heights" in json.loads(capsys.readouterr().out.splitlines()[-1])["notes"][0]
    _, area, header, row, end = (tmp_path / "n.diam").read_text().splitlines()
    assert float(area.removeprefix("area = ")) == pytest.approx(4, rel=0.01)
    assert (header, end) == ("crater = {diameter, fraction, lon, lat", "}")
    assert [float(word) for word in row.split()] == pytest.approx([0.8, 1, 317, 60])


@pytest.mark.parametrize(
    ("name", "text", "output", "message"),
    [
        ("a.csv", "lon,lat,size\n317,60,1\n", "o.gpkg", "--diameter-field"),
        ("a.csv", "lon,lat,diameter\n317,60,1\n", "o.gpkg", "--diameter-unit"),
        ("a.csv", 'lon,lat,diameter_m\n317,60,"1,250"\n', "o.gpkg", "Feature 1 has '1,250'"),
        ("a.csv", "a,b\n1,2\n", "o.gpkg", "no geometry"),
        ("a.csv", 'WKT,b\n"LINESTRING (0 0, 1 1)",2\n', "o.gpkg", "cannot be lines"),
        ("a.csv", "lon,lat,diameter_m\n317,60,1\n", "a.csv", "is an input"),
        ("a.csv", "lon,lat,diameter_m\n317,60,1\n", "o.shp", ".gpkg, .csv, .diam or .scc"),
        ("a.geojson", '{"type": "Point", "coordinates": [-43, 60]}', "o.gpkg", "CRS for Earth"),
        ("a.gpkg", "damaged", "o.gpkg", "cannot be read as features"),
    ],
)
def test_mistakes_get_one_sentence(bowl, tmp_path, capsys, name, text, output, message):
    (tmp_path / name).write_text(text)
    assert main(["measure", str(bowl[1]), str(tmp_path / name), "-o", str(tmp_path / output), "--craters"]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [name]


_points = st.lists(st.tuples(st.integers(-1500, 1500), st.integers(-1500, 1500)), min_size=3, max_size=7)


@given(points=_points)
def test_polygons_hold_the_pixels_that_matplotlib_finds_inside_even_where_they_cross_themselves(bowl, points):
    site, path = bowl
    points = points + np.random.default_rng(0).uniform(-1, 1, (len(points), 2))  # So that no edge retraces another.
    ring = [*points, points[0]]
    row = measured(Terrain(path), site.geometry("POLYGON", ring))
    with gdal.Open(str(path)) as raster:
        heights, (left, width, _, top, _, height) = raster.ReadAsArray(), raster.GetGeoTransform()
    rows, columns = np.indices(heights.shape).reshape(2, -1) + 0.5
    centres = np.stack([left + width * columns, top + height * rows], 1)
    inside = heights.ravel()[Outline(site.to_map(ring)).contains_points(centres)]
    assert 0 <= row["valid_share"] <= 1
    if inside.size > 20:
        assert row["elevation_mean_m"] == pytest.approx(inside.mean(), abs=0.05)


@given(lists=st.lists(_points, min_size=1, max_size=5), kind=st.sampled_from(["LINESTRING", "POLYGON", "crater"]))
def test_a_feature_measures_the_same_alone_as_among_others(bowl, lists, kind):
    site, terrain, as_craters = bowl[0], Terrain(bowl[1]), kind == "crater"
    geometries = [site.geometry("POLYGON" if as_craters else kind, [*points, points[0]]) for points in lists]
    together = measure(terrain, to_shapes(terrain, [bytes(each.ExportToWkb()) for each in geometries]), as_craters)
    alone = measured(terrain, geometries[-1], as_craters=as_craters)
    assert {name: values[-1] for name, values in together.items()} == pytest.approx(alone, 1e-3, 0.01, nan_ok=True)


def test_measuring_needs_only_numpy_and_gdal():
    code = "import sys, marsdem.commands.measure; print({'cv2', 'onnxruntime', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
