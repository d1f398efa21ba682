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
from marsdem_plugin.child.packages import DOWNLOAD_MB
from scripts.build_zip import ROOT, build, requirements


def read_metadata(path):
    metadata = configparser.ConfigParser()
    with zipfile.ZipFile(path) as archive:
        metadata.read_string(archive.read("marsdem_plugin/metadata.txt").decode())
    return metadata["general"]


def test_the_zip_is_what_the_plugin_repository_takes(tmp_path):
    path = build(tmp_path)
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
        with zipfile.ZipFile(archive.open("marsdem_plugin/requirements/pip.whl")) as pip:
            pip_names = pip.namelist()
    assert {name.split("/")[0] for name in names} == {"marsdem_plugin"}
    assert {"marsdem_plugin/LICENSE", "marsdem_plugin/backend/marsdem/models/store/marsdem.onnx"} <= set(names)
    assert not [name for name in names + pip_names if name.endswith((".pyc", ".so", ".dll", ".pyd", ".exe"))]
    assert [name for name in pip_names if name.endswith("LICENSE.txt")]
    assert read_metadata(path)["version"] == __version__
    assert "ONNX Runtime" in read_metadata(path)["about"]


def test_the_zip_lists_one_runtime_for_each_device():
    lists = {group: "\n".join(lines) for group, lines in requirements().items()}
    assert set(lists) == set(DOWNLOAD_MB)
    assert "onnxruntime>" in lists["cpu"]
    assert "-gpu" not in lists["cpu"]
    assert "onnxruntime-gpu[cuda,cudnn]" in lists["cuda"]


def test_the_zip_takes_the_owner_s_fields_and_names_those_still_missing(tmp_path):
    words = [sys.executable, ROOT / "scripts/build_zip.py", "--output", tmp_path]
    words += ["--email=owner@example.org", "--homepage=https://example.org/a%20b"]
    path, advice = subprocess.run(words, check=True, capture_output=True, text=True).stdout.splitlines()
    assert read_metadata(path)["email"] == "owner@example.org"
    assert read_metadata(path)["homepage"] == "https://example.org/a%20b"
    assert advice.endswith("plugin repository also needs: make zip REPOSITORY=... TRACKER=...")


def test_the_demo_writes_layers_a_preview_and_a_project(tmp_path):
    if not importlib.util.find_spec("qgis"):
        pytest.skip("QGIS is absent")
    subprocess.run([sys.executable, ROOT / "scripts/demo.py", tmp_path], check=True, capture_output=True)
    assert np.isfinite(gdal.Open(str(tmp_path / "sample_elevation.tif")).ReadAsArray()).all()
    assert len(np.unique(gdal.Open(str(tmp_path / "preview.png")).ReadAsArray()[0, 100:400, 600:900])) > 50
    with zipfile.ZipFile(tmp_path / "demo.qgz") as project:
        assert "<datasource>./sample_slope.tif" in project.read("demo.qgs").decode()
