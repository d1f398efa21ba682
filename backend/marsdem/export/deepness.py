"""A U-Net's ONNX file in the form that the Deepness plugin for QGIS runs.

Deepness takes one input with fixed, square sides, fills it with grey values over 255, and reads one map from each
output. It cannot normalise a patch by its own statistics, so that step goes into the graph.
"""

from __future__ import annotations

import json
import math
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from marsdem.errors import MarsDEMError
from marsdem.export.onnx_file import FP16_TOLERANCE, TOLERANCE, metadata_of, run_file, save_checked, textures
from marsdem.models.preprocess import CLIP_PERCENTILES, MIN_SPREAD, normalise_patch
from marsdem.models.spec import ModelSpec, check_size

GREY_LEVELS = 255
CENTIMETRES_PER_METRE = 100
#: Put before the name of everything added to the graph.
PREFIX = "normalise/"


def export_for_deepness(source: Path, path: Path) -> None:
    """Fix a U-Net's sides at the size that it was trained on, and give it its own normalisation.

    Args:
        source: A U-Net's ONNX file, from ``export_checkpoint``.
        path: The new file, written only if it gives on raw grey values what ``source`` gives on normalised ones.
    """
    model, spec = _read_unet(source)
    grey = np.clip(np.rint(128 + 40 * textures(1, spec.tile_px).numpy()), 0, GREY_LEVELS)
    expected = run_file(source, spec.outputs, {"image": normalise_patch(grey[0, 0])[None, None]})
    if not model.graph.node[0].output[0].startswith(PREFIX):
        _insert_normalisation(model.graph, spec.tile_px)
    for value in (*model.graph.input, *model.graph.output):
        value.CopyFrom(helper.make_tensor_value_info(value.name, TensorProto.FLOAT, ["batch", 1, *[spec.tile_px] * 2]))
    helper.set_model_props(model, _defaults(spec))
    is_half = any(weights.data_type == TensorProto.FLOAT16 for weights in model.graph.initializer)
    save_checked(model, spec, path, {"image": grey / GREY_LEVELS}, expected, FP16_TOLERANCE if is_half else TOLERANCE)


def _read_unet(source: Path) -> tuple[onnx.ModelProto, ModelSpec]:
    check_size(source)
    try:
        model = onnx.load_from_string(source.read_bytes())
    except DecodeError as error:
        raise MarsDEMError(f"{source} is damaged, or is no ONNX file: export it again.") from error
    spec = ModelSpec.from_metadata(metadata_of(model), str(source))
    if spec.normalisation != "patch":
        raise MarsDEMError(f"{spec.name} needs more than an image, which is all that Deepness gives: choose a U-Net.")
    return model, spec


def _defaults(spec: ModelSpec) -> dict[str, str]:
    """The metadata that fills in Deepness's form. Each value is JSON."""
    settings = {
        "model_type": "Regressor",
        "class_names": [{"0": name} for name in spec.outputs],
        "resolution": spec.pixel_size_m * CENTIMETRES_PER_METRE,
        "tile_size": spec.tile_px,
        "tiles_overlap": round(100 * spec.overlap_px / spec.tile_px),
        "reg_output_scaling": 1.0,
    }
    return {key: json.dumps(value) for key, value in settings.items()}


class _Steps:
    """Nodes and constants in the order that they are added. Each call returns the name of its result."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: object, dtype: type) -> str:
        name = f"{PREFIX}constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{PREFIX}{operator}_{len(self.nodes)}"
        outputs = [name, f"{name}_indices"] if operator == "TopK" else [name]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))  # type: ignore[arg-type]
        return name

    def mean(self, rows: str) -> str:
        return self.add("ReduceMean", rows, axes=[1])

    def percentile(self, rows: str, length: int, percent: float) -> str:
        """Of each row (N, length), as (N, 1). Only the nearer end of a row is sorted."""
        rank = min(percent, 100 - percent) / 100 * (length - 1)
        before = math.floor(rank)
        extremes = self.add("TopK", rows, self.constant([before + 2], np.int64), largest=int(percent > 50))
        outer = self.add("Gather", extremes, self.constant([before], np.int64), axis=1)
        inner = self.add("Gather", extremes, self.constant([before + 1], np.int64), axis=1)
        step = self.add("Mul", self.add("Sub", inner, outer), self.constant(rank - before, np.float32))
        return self.add("Add", outer, step)


def _insert_normalisation(graph: onnx.GraphProto, side_px: int) -> None:
    """Put ``normalise_patch`` between the input and the network."""
    steps = _Steps()
    rows = steps.add("Flatten", "image")
    low, high = (steps.percentile(rows, side_px**2, percent) for percent in CLIP_PERCENTILES)
    clipped = steps.add("Min", steps.add("Max", rows, low), high)
    # Counting from the low end makes a blank patch exactly zero, whatever the rounding of its mean.
    raised = steps.add("Sub", clipped, low)
    centred = steps.add("Sub", raised, steps.mean(raised))
    spread = steps.add("Sqrt", steps.mean(steps.add("Mul", centred, centred)))
    scores = steps.add("Div", centred, steps.add("Max", spread, steps.constant(MIN_SPREAD, np.float32)))
    normalised = steps.add("Reshape", scores, steps.constant([-1, 1, side_px, side_px], np.int64))
    for node in graph.node:
        node.input[:] = [normalised if name == "image" else name for name in node.input]
    for position, node in enumerate(steps.nodes):
        graph.node.insert(position, node)
    graph.initializer.extend(steps.constants)
