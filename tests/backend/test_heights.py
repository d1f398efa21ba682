"""Only heights are taken as heights, in their own unit and without their fill; and only brightness as brightness."""

from dataclasses import replace

import numpy as np
import pytest
from labels import Isis, isis_label, write_cube
from osgeo import gdal
from toy_models import CENTRE, convolution
from worlds import SUN, centred, local_crs, read, world, write

import marsdem
from marsdem.errors import MarsDEMError
from marsdem.geo.cells import cell_means
from marsdem.models.spec import ModelSpec
from marsdem.rasters.dem import Dem
from marsdem.scene.image import Image

HEIGHTS = world().heights.astype(np.float32)
RADIOMETRY = "Group = Radiometry\niof = 1\nEnd_Group"


def placed(path, values, unit="", pixel_m=6, **details):
    write(path, values, centred(values.shape, pixel_m), local_crs(), **details)
    dataset = gdal.Open(str(path), gdal.GA_Update)
    dataset.GetRasterBand(1).SetUnitType(unit)
    return path


def predicted(folder, image=None, **options):
    image = image or world().write_image(folder / "image.tif")
    layers = marsdem.predict(image, folder / "out", **{"reference": "none", "overwrite": True, **SUN, **options}).layers
    return {name: read(path) for name, path in layers.items()}


@pytest.mark.parametrize(("unit", "metres"), [("km", 1000), ("Kilometers", 1000), ("cm", 0.01), ("ft", 0.3048)])
def test_a_declared_unit_is_converted(unit, metres, tmp_path):
    coarse = cell_means(HEIGHTS, 64)
    expected = predicted(tmp_path, reference=placed(tmp_path / "m.tif", coarse, pixel_m=384))
    found = predicted(tmp_path, reference=placed(tmp_path / "other.tif", coarse / metres, unit, 384))
    np.testing.assert_allclose(found["elevation"], expected["elevation"], atol=0.01)


def own_layer(name, **options):
    def make(folder):
        image = world().write_image(folder / "earlier.tif")
        return marsdem.predict(image, folder, reference="none", **SUN).layers[name]

    return make


def gdal_slope(folder):
    gdal.DEMProcessing(str(folder / "site_slope.tif"), str(placed(folder / "site.tif", HEIGHTS)), "slope")
    return folder / "site_slope.tif"


NOT_HEIGHTS = {
    "the image": (lambda f: f / "image.tif", "8-bit brightness"),
    "a 16-bit image": (lambda f: placed(f / "b.tif", world().image.astype(np.uint16) * 16), "changes too sharply"),
    "an I/F image": (lambda f: placed(f / "b.tif", world().image / np.float32(900)), "too small to be heights"),
    "an image as floats": (lambda f: placed(f / "b.tif", world().image.astype(np.float32)), "texture of an image"),
    "our slope": (own_layer("slope"), "is a slope layer"),
    "our relative heights": (own_layer("elevation"), "only relative heights"),
    "GDAL's slope": (gdal_slope, "slope values, going by its name"),
    "undeclared radii in km": (lambda f: placed(f / "b.tif", HEIGHTS / 1000 + 3396.19), "radii in kilometres"),
    "degrees": (lambda f: placed(f / "b.tif", HEIGHTS + 3010, "degree"), "values in degree"),
    "undeclared km": (lambda f: placed(f / "b.tif", HEIGHTS / 1000), "too small to be heights.*gdal_edit -units"),
    "radii": (lambda f: placed(f / "b.tif", HEIGHTS + 3396190), "holds radii"),
    "radii in km": (lambda f: placed(f / "b.tif", HEIGHTS / 1000 + 3396.19, "km"), "holds radii"),
}


@pytest.mark.parametrize("kind", NOT_HEIGHTS)
def test_what_is_no_dem_is_refused_by_name(kind, tmp_path):
    make, message = NOT_HEIGHTS[kind]
    image = world().write_image(tmp_path / "image.tif")
    with pytest.raises(MarsDEMError, match=message):
        predicted(tmp_path, image, reference=make(tmp_path))


def test_an_image_that_could_pass_for_heights_is_not_its_own_reference(tmp_path):
    image = placed(tmp_path / "a.tif", world().image.astype(np.uint16) + 400)
    with pytest.raises(MarsDEMError, match="is the image itself"):
        predicted(tmp_path, image, reference=image)


@pytest.mark.parametrize("fill", [0, -10_000, -9999, -32768, -32767, 32767, -3.4e38, 1e10])
def test_an_undeclared_fill_is_no_height_even_in_a_mean(fill, tmp_path):
    values = HEIGHTS.copy()
    values[:, 101:106] = fill
    dem = Dem(placed(tmp_path / "a.tif", values))
    assert (np.isnan(dem.read(dem.box)) == (values != HEIGHTS)).all()
    dem.reduce(4)
    assert np.abs(dem.read(dem.box) - cell_means(HEIGHTS, 4)).max() < 10


def test_heights_near_the_datum_pass_and_keep_their_zeros(tmp_path):
    low = (HEIGHTS - HEIGHTS.min()).round().astype(np.int16)
    for name, values in {"low.tif": low, "across.tif": low - 40, "north_slope.tif": HEIGHTS}.items():
        dem = Dem(placed(tmp_path / name, values))
        np.testing.assert_array_equal(dem.read(dem.box), values)


def test_a_collar_is_found_inside_black_padding_and_a_fill_anywhere(tmp_path):
    rows, columns = np.indices((384, 384))
    collar = (columns < 20 + rows / 8) | (columns > 310 + rows / 8)
    grey = np.minimum(world().image, 254)
    padded = Image(placed(tmp_path / "a.tif", np.pad(np.where(collar, np.uint8(255), grey), 5)))
    assert (np.isnan(padded.read(padded.box)) == np.pad(collar, 5, constant_values=True)).all()
    scaled = Image(placed(tmp_path / "b.tif", np.where(collar, 1, grey / np.float32(255))))
    assert (np.isnan(scaled.read(scaled.box)) == collar).all()
    gap = abs(rows - 200) + abs(columns - 200) < 20
    holed = Image(placed(tmp_path / "c.tif", np.where(gap, np.int16(-9999), grey)))
    assert (np.isnan(holed.read(holed.box)) == gap).all()


def test_real_dems_pass(shared):
    paths = [
        *shared.glob("mars/terrain/*.tif"),
        *shared.glob("mars/terrain/*.lbl"),
        *shared.glob("mars/stereo/*/[rt]*.tif"),
    ]
    assert len(paths) > 20
    for path in paths:
        assert Dem(path).box.area


@pytest.mark.parametrize(
    ("dtype", "fill"), [(np.uint8, 255), (np.uint16, 65535), (np.int16, -9999), (np.float32, -9999)]
)
def test_an_untagged_white_or_negative_collar_is_no_terrain(dtype, fill, tmp_path):
    rows, columns = np.indices((384, 384))
    collar = (columns < 20 + rows / 8) | (columns > 310 + rows / 8)
    values = np.minimum(world().image, 254).astype(dtype)
    expected = predicted(tmp_path, placed(tmp_path / "tagged.tif", np.where(collar, dtype(fill), values), nodata=fill))
    found = predicted(tmp_path, placed(tmp_path / "plain.tif", np.where(collar, dtype(fill), values)))
    assert (np.isnan(found["slope"]) == collar).all()
    np.testing.assert_array_equal(found["elevation"], expected["elevation"])


def test_a_stretched_copy_of_a_calibrated_cube_is_not_taken_for_i_over_f(tmp_path):
    values = (world().image / np.float32(2000) + 0.08).astype(np.float32)
    cube = write_cube(tmp_path / "a.cub", values, Isis("Sinusoidal").mapping(30, 10, values.shape), RADIOMETRY)
    assert Image(cube).is_calibrated
    for kind, is_calibrated in {"-ot UInt16 -scale": False, "-ot Float32 -scale": False, "": True}.items():
        gdal.Translate(str(tmp_path / "copy.tif"), str(cube), options=kind)
        image = Image(tmp_path / "copy.tif")
        assert '"Radiometry"' in image.label and image.is_calibrated == is_calibrated


def test_an_isis_label_over_a_geotiff_is_read(tmp_path):
    values = world().image.astype(np.float32)
    values[50:60, 50:60] = np.uint32(0xFF7FFFFB).view(np.float32)
    write(tmp_path / "core.tif", values)
    mapping = Isis("Sinusoidal").mapping(30, 10, values.shape)
    (tmp_path / "a.lbl").write_text(isis_label(values, mapping, core="^Core = core.tif\n    Format = GeoTIFF"))
    found = predicted(tmp_path, tmp_path / "a.lbl")
    expected = predicted(tmp_path, write_cube(tmp_path / "b.cub", values, mapping))
    assert np.isnan(found["slope"]).sum() == 100
    np.testing.assert_array_equal(found["elevation"], expected["elevation"])


@pytest.mark.parametrize("gain", [2e4, 1e20, np.nan])
def test_a_model_that_returns_absurd_heights_is_not_published(gain, tmp_path):
    model = convolution(tmp_path / "toy.onnx", [gain * CENTRE], ModelSpec("toy"))
    with pytest.raises(MarsDEMError, match=r"toy.* returned .*export it again"):
        predicted(tmp_path, model=model)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("field", "value"),
    [("stride", 0), ("stride", 3), ("tile_px", 0), ("tile_px", 1), ("tile_px", 65), ("overlap_px", 0)]
    + [("pixel_size_m", size) for size in (0, 1, float("nan"))],
)
def test_a_model_that_misdescribes_itself_is_refused(field, value, tmp_path):
    model = convolution(tmp_path / "toy.onnx", [CENTRE], replace(ModelSpec("toy"), **{field: value}))
    with pytest.raises(MarsDEMError, match=f"states a {field} of {value}"):
        predicted(tmp_path, model=model)


def test_weights_are_not_sought_in_the_working_folder(tmp_path, monkeypatch):
    import onnx

    model = onnx.load(convolution(tmp_path / "toy.onnx", [CENTRE], ModelSpec("toy")))
    onnx.save(model, tmp_path / "split.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MarsDEMError, match="keeps its weights in other files"):
        predicted(tmp_path, model=tmp_path / "split.onnx")


def test_the_slope_map_of_a_noisy_dem_is_no_dem_under_any_name(tmp_path):
    noisy = HEIGHTS + np.random.default_rng(0).normal(0, 1, HEIGHTS.shape).astype(np.float32)
    gdal.DEMProcessing(str(tmp_path / "b.tif"), str(placed(tmp_path / "a.tif", noisy)), "slope")
    Dem(tmp_path / "a.tif")
    with pytest.raises(MarsDEMError, match="texture of an image or a slope map"):
        Dem(tmp_path / "b.tif")
