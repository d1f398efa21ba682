"""Fitted forests as one ONNX graph that walks all trees at once.

The study's forests have tens of millions of nodes. ONNX's own tree operator spends about 50 bytes on each, which
comes close to the format's 2 GB limit; three plain arrays spend 9.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx
from sklearn.ensemble import RandomForestRegressor

from marsdem.export.onnx_file import OPSET
from marsdem.models.features import FEATURE_COUNT

_START = """
    padded = Pad(features, pads, infinity)
    batch = Shape<end = 1>(features)
    column = Concat<axis = 0>(batch, single)
"""
# Trees are stored depth first, so a node's left child is the next one. A leaf tests the padding column, which is
# never at or under its value, and has itself as its right child.
_DESCEND = """
    {name}_small{level} = Gather({name}_feature, {name}_node{level})
    {name}_index{level} = Cast<to = 7>({name}_small{level})
    {name}_tested{level} = GatherElements<axis = 1>(padded, {name}_index{level})
    {name}_limit{level} = Gather({name}_value, {name}_node{level})
    {name}_under{level} = LessOrEqual({name}_tested{level}, {name}_limit{level})
    {name}_left{level} = Add({name}_node{level}, one)
    {name}_right{level} = Gather({name}_right, {name}_node{level})
    {name}_node{below} = Where({name}_under{level}, {name}_left{level}, {name}_right{level})
"""
_AVERAGE = """
    {name}_leaves = Gather({name}_value, {name}_node{level})
    {name} = ReduceMean<axes = [1]>({name}_leaves)
"""


def forest_graph(forests: Mapping[str, RandomForestRegressor]) -> onnx.ModelProto:
    """A graph from ``features`` (N, 63) to one output (N, 1) a forest."""
    constants: dict[str, np.ndarray] = {
        "pads": np.array([0, 0, 0, 1], np.int64),
        "infinity": np.array(np.inf, np.float32),
        "single": np.array([1], np.int64),
        "one": np.array(1, np.int32),
    }
    body = _START
    for name, forest in forests.items():
        constants.update({f"{name}_{part}": array for part, array in _nodes(forest).items()})
        depth = max(tree.get_depth() for tree in forest.estimators_)
        body += f"{name}_node0 = Expand({name}_roots, column)"
        body += "".join(_DESCEND.format(name=name, level=level, below=level + 1) for level in range(depth))
        body += _AVERAGE.format(name=name, level=depth)
    outputs = ", ".join(f"float[patches, 1] {name}" for name in forests)
    model = onnx.parser.parse_model(
        f'<opset_import: ["" : {OPSET}]> forest (float[patches, {FEATURE_COUNT}] features) => ({outputs}) {{{body}}}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in constants.items())
    return model


def _nodes(forest: RandomForestRegressor) -> dict[str, np.ndarray]:
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]], dtype=np.int32)
    features = []
    values = []
    rights = []
    for root, tree in zip(roots, trees):
        leaf = tree.children_right < 0
        # scikit-learn compares float32 features with float64 thresholds: rounding down keeps every decision.
        nearest = tree.threshold.astype(np.float32)
        threshold = np.where(nearest > tree.threshold, np.nextafter(nearest, np.float32(-np.inf)), nearest)
        features.append(np.where(leaf, FEATURE_COUNT, tree.feature).astype(np.uint8))
        values.append(np.where(leaf, tree.value.ravel(), threshold).astype(np.float32))
        rights.append((root + np.where(leaf, np.arange(tree.node_count), tree.children_right)).astype(np.int32))
    return {"roots": roots, "feature": np.hstack(features), "value": np.hstack(values), "right": np.hstack(rights)}
