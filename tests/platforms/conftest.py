"""Other systems' Pythons and QGIS builds. ``make test-platforms`` runs these tests, and ``make test`` does not."""

import os
import shutil
import zipfile

import pytest
from platforms import stacks

from scripts.build_zip import build

collect_ignore_glob = [] if os.environ.get("MARSDEM_TEST_PLATFORMS") else ["test_*"]


@pytest.fixture(scope="session")
def plugins(tmp_path_factory):
    """QGIS's folder of plugins, with the zip unpacked in it."""
    folder = tmp_path_factory.mktemp("plugins")
    with zipfile.ZipFile(build(tmp_path_factory.mktemp("zip"))) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="session")
def qgis_3_34():
    if not shutil.which("xvfb-run"):
        pytest.fail("xvfb-run is absent: .ci/run lists the system packages that these tests need")
    return stacks.qgis_3_34()
