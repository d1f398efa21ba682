"""``marsdem:export``."""

import shutil
from pathlib import Path

import processing

from marsdem.models.store.catalogue import BUNDLED_FILE

RELEASE = Path(__file__).parents[2] / "releases/0.1.0"


def test_processing_exports_the_bundled_model(user):
    result = processing.run("marsdem:export", {"MODEL": "marsdem", "OUTPUT": str(user.folder / "bundled.onnx")})
    assert Path(result["OUTPUT"]).read_bytes() == BUNDLED_FILE.read_bytes()


def test_processing_exports_for_deepness(user):
    checkpoint = shutil.copy(RELEASE / "unet.pt", user.folder)
    values = {"CHECKPOINT": checkpoint, "DEEPNESS": True, "OUTPUT": str(user.folder / "fixed.onnx")}
    assert b'"Regressor"' in Path(processing.run("marsdem:export", values)["OUTPUT"]).read_bytes()
