"""An imitation of QGIS's notarized builds for macOS, whose child processes cannot load wheels."""

#: What macOS says when a child of the notarized QGIS loads a wheel.
REFUSAL = "code signature not valid for use in process: mapping process and mapped file have different Team IDs"
#: As a child's ``sitecustomize.py``, this makes it say so.
HARDENED = f"""
import sys

class Hardened:
    def find_spec(self, name, path=None, target=None):
        if name in ("onnxruntime", "cv2", "torch"):
            raise ImportError("dlopen({{}}.so): {REFUSAL}".format(name))

sys.meta_path.insert(0, Hardened())
"""
