"""The Processing algorithms."""

import importlib.util
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import processing
import pytest
from osgeo import gdal
from qgis.core import (
    QgsApplication,
    QgsFeature,
    QgsGeometry,
    QgsPointXY,
    QgsProcessingException,
    QgsSettings,
    QgsVectorLayer,
)

from marsdem_plugin.child import process

TEMPORARY = "TEMPORARY_OUTPUT"


def test_predict_equals_the_click_and_loads_styled_layers(predicted):
    user, image = predicted, predicted.layer("Simulated")
    clicked, reference = (
        gdal.Open(user.layer("Elevation").source()).ReadAsArray(),
        Path(image.source()).with_name("sample_reference.tif"),
    )
    parameters = {
        "INPUT": image,
        "REFERENCE": str(reference),
        "ELEVATION": str(user.folder / "z.tif"),
        "SLOPE": TEMPORARY,
    }
    area = "1200600,1202400,117600,119400 [IAU_2015:49910]"
    outputs = processing.runAndLoadResults("marsdem:predict", {**parameters, "EXTENT": area, "THREADS": 1})
    assert set(outputs) == {"ELEVATION", "SLOPE"} and not list(user.folder.glob(".marsdem*"))
    assert gdal.Open(outputs["ELEVATION"]).ReadAsArray() == pytest.approx(clicked[100:400, 100:400], abs=0.05)
    (loaded,) = user.project.mapLayersByName("Elevation (m)")
    assert loaded.source() == outputs["ELEVATION"] and loaded.renderer().type() == "singlebandpseudocolor"
    (user.folder / "damaged.onnx").write_text("not a model")
    gdal.Translate(str(user.folder / "image.vrt"), image.source())
    for change, message in [
        ({"INPUT": str(user.folder / "image.vrt"), "ELEVATION": image.source()}, "is an input"),
        ({"ELEVATION": image.source()}, "is an input"),
        ({"INPUT": loaded}, "is an input"),
        ({"MODEL_FILE": str(user.folder / "damaged.onnx")}, "damaged.onnx"),
    ]:
        with pytest.raises(QgsProcessingException, match=message) as refusal:
            processing.run("marsdem:predict", {**parameters, **change})
        assert "Traceback" not in str(refusal.value)


def test_qgis_process_predicts(user, scene):
    profile = Path(QgsApplication.qgisSettingsDirPath())
    variables = {**os.environ, "QGIS_CUSTOM_CONFIG_PATH": str(profile.parents[1]), "QT_QPA_PLATFORM": "offscreen"}
    QgsSettings().sync()
    words = [
        "qgis_process",
        "run",
        "marsdem:predict",
        "--json",
        "--",
        "GLOBAL_REFERENCE=none",
        f"INPUT={scene().name}",
        "ELEVATION=z.tif",
        "SUN_AZIMUTH=0",
    ]
    done = subprocess.run(words, env=variables, cwd=user.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    raster = gdal.Open(str(user.folder / json.loads(done.stdout)["results"]["ELEVATION"]))
    assert raster.GetMetadataItem("MARSDEM_SUN_AZIMUTH") == "0.0" and np.isfinite(raster.ReadAsArray()).all()


def test_measure_keeps_fields_and_compare_scores(predicted):
    user, elevation = predicted, predicted.layer("Elevation")
    craters = QgsVectorLayer(
        "Point?crs=IAU_2015:49900&field=name:string&field=depth_m:string&field=diam_km:double", "c", "memory"
    )
    feature = QgsFeature(craters.fields())
    feature.setGeometry(QgsGeometry.fromPointXY(QgsPointXY(*np.degrees([1_204_332, 118_434]) / 3_396_190)))
    feature.setAttributes(["a", "deep", 0.672])
    craters.dataProvider().addFeatures([feature, QgsFeature(craters.fields())])
    parameters = {"ELEVATION": elevation, "INPUT": craters, "CRATERS": True, "OUTPUT": str(user.folder / "m.gpkg")}
    outputs = processing.run("marsdem:measure", {**parameters, "DIAM": str(user.folder / "m.diam")})
    crater, empty = QgsVectorLayer(outputs["OUTPUT"]).getFeatures()
    assert (crater["depth_m"], crater["diameter_m"], empty["valid_share"]) == ("deep", 672, 0)
    assert 20 < crater["depth_m_2"] < 200 and 0 < crater["confidence"] <= 1 and craters.fields().count() == 3
    assert "0.672\t" in Path(outputs["DIAM"]).read_text()
    with pytest.raises(QgsProcessingException, match="is an input"):
        processing.run("marsdem:measure", {**parameters, "INPUT": outputs["OUTPUT"]})

    with gdal.Translate(str(user.folder / "truth.tif"), elevation.source()) as raster:
        raster.WriteArray(raster.ReadAsArray() - 3)
    parameters = {
        "PREDICTION": elevation,
        "TRUTH": str(user.folder / "truth.tif"),
        "DIFFERENCE": TEMPORARY,
        "REPORT": TEMPORARY,
    }
    scores = processing.run("marsdem:compare", parameters)
    assert (scores["BIAS_M"], scores["RMSE_M"]) == pytest.approx((3, 3), abs=0.01) and scores["FLAT_RMSE_M"] > 10
    assert "RMSE" in Path(scores["REPORT"]).read_text()


def test_an_exported_checkpoint_predicts(user, scene, shared):
    checkpoint = shared / "marsdemnet/tiny-multitask-4block.pt"
    model = processing.run("marsdem:export", {"CHECKPOINT": str(checkpoint), "OUTPUT": str(user.folder / "m.onnx")})[
        "OUTPUT"
    ]
    user.open(scene())
    user.prefer(model=model)
    assert user.predict().startswith("Predicted")
    assert "heads" in gdal.Open(user.layer("Slope").source()).GetMetadataItem("MARSDEM_SLOPE_SOURCE")


FOREST = """
import sys, onnx
from marsdem.models.spec import ModelSpec

model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["" : 17]> forest (float[n, 63] features) => (float[n, 1] relief, '
    'float[n, 1] slope_direction) {relief = ReduceMax<axes = [1]>(features) slope_direction = Identity(relief)}'
)
spec = ModelSpec("forest", ("relief", "slope_direction"), "features", overlap_px=0)
onnx.helper.set_model_props(model, spec.to_metadata())
onnx.save(model, sys.argv[1])
"""


def test_a_forest_gives_patch_layers_named_for_what_they_are(user):
    if not importlib.util.find_spec("skimage"):
        pytest.skip("the forest's packages are absent")
    model = str(user.folder / "forest.onnx")
    subprocess.run([process.python(), "-c", FOREST, model], check=True)
    user.choose("sample")
    image = user.iface.activeLayer()
    user.prefer(model=model)
    assert user.predict().startswith("Predicted")
    assert np.nanmax(gdal.Open(user.layer("Relief of each patch").source()).ReadAsArray()) > 0
    outputs = processing.runAndLoadResults(
        "marsdem:predict", {"INPUT": image, "MODEL_FILE": model, "ELEVATION": TEMPORARY}
    )
    assert set(outputs) == {"PATCH_RELIEF", "PATCH_SLOPE_DIRECTION"}
    assert len(user.project.mapLayersByName("Slope direction of each patch (°)")) == 2 and user.project.count() == 5
