"""The numbers with which the trees of a model compare each feature."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from shapeir.graph import Graph

_ATTRIBUTES = ("nodes_values", "nodes_values_as_tensor", "nodes_splits")


def tree_thresholds(graphs: Iterable[Graph]) -> dict[int, NDArray[Any]]:
    """Return the different thresholds of each feature, over all the tree ensembles."""
    found = defaultdict[int, set[float]](set)
    for node in (node for graph in graphs for node in graph.operators()):
        if node.domain != "ai.onnx.ml" or not node.op_type.startswith("TreeEnsemble"):
            continue
        given = {field.name: helper.get_attribute_value(field) for field in node.proto.attribute}
        numbers: Any = next((given[name] for name in _ATTRIBUTES if name in given), ())
        if isinstance(numbers, onnx.TensorProto):
            is_stored_here = numbers.data_location != numbers.EXTERNAL
            numbers = numpy_helper.to_array(numbers).tolist() if is_stored_here else ()
        modes = given.get("nodes_modes")
        are_leaves = [mode == b"LEAF" for mode in modes] if isinstance(modes, list) else []
        for at, (feature, number) in enumerate(zip(given.get("nodes_featureids", ()), numbers)):
            if feature >= 0 and np.isfinite(number) and not any(are_leaves[at : at + 1]):
                found[feature].add(number)
    return {feature: np.array(sorted(numbers)) for feature, numbers in found.items()}
