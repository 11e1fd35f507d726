"""Raising the fill of a mask to a value that float16 holds."""

from collections.abc import Iterable

import numpy as np
from onnx import TensorProto, numpy_helper

from shapeir.graph import Graph
from shapeir.graph.tensors import stored_value

FILL = -24576.0
"""Two of these and a score still add up to a finite float16."""


def raised_fills(graph: Graph, fills: Iterable[str]) -> dict[str, TensorProto]:
    """Return the constants that have finite values below `FILL`, with it in their place."""
    raised = {}
    for name in fills:
        node = graph.producers[name]
        stored = node.attribute("value") or stored_value(node)
        is_tensor = isinstance(stored, TensorProto)
        values = np.array(graph.file.array(stored, None) if is_tensor else stored)
        is_low = np.isfinite(values) & (values < FILL)
        if is_low.any():
            values[is_low] = FILL
            raised[name] = numpy_helper.from_array(values)
    return raised
