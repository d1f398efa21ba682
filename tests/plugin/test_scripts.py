"""The zip and the demo."""

import configparser
import importlib.util
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from osgeo import gdal

from marsdem import __version__
from scripts.build_zip import ROOT, build


def test_the_zip_is_what_the_plugin_repository_takes(tmp_path):
    with zipfile.ZipFile(build(tmp_path)) as archive:
        names, metadata = archive.namelist(), configparser.ConfigParser()
        metadata.read_string(archive.read("marsdem_plugin/metadata.txt").decode())
    assert {name.split("/")[0] for name in names} == {"marsdem_plugin"}
    assert {"marsdem_plugin/LICENSE", "marsdem_plugin/backend/marsdem/models/store/marsdem.onnx"} <= set(names)
    assert not [name for name in names if name.endswith((".pyc", ".so", ".dll"))]
    assert metadata["general"]["version"] == __version__ and "ONNX Runtime" in metadata["general"]["about"]


def test_the_demo_writes_layers_a_preview_and_a_project(tmp_path):
    if not importlib.util.find_spec("qgis"):
        pytest.skip("QGIS is absent")
    subprocess.run([sys.executable, ROOT / "scripts/demo.py", tmp_path], check=True, capture_output=True)
    assert np.isfinite(gdal.Open(str(tmp_path / "sample_elevation.tif")).ReadAsArray()).all()
    assert len(np.unique(gdal.Open(str(tmp_path / "preview.png")).ReadAsArray()[0, 100:400, 600:900])) > 50
    with zipfile.ZipFile(tmp_path / "demo.qgz") as project:
        assert "<datasource>./sample_slope.tif" in project.read("demo.qgs").decode()
