"""Raising the fill of a mask to a value that float16 holds."""

from collections.abc import Iterable, Iterator

import numpy as np
from onnx import numpy_helper

from shapeir.graph import Graph
from shapeir.graph.tensors import stored_value

FILL = -24576.0
"""Two of these and a score still add up to a finite float16."""


def raise_fills(graph: Graph, fills: Iterable[str]) -> Iterator[str]:
    """Raise the finite values of some constants to `FILL`, in the file. Yield those changed."""
    for name in fills:
        node = graph.producers[name]
        holder = node.proto.attribute[0] if node.is_operator else None
        tensor = holder.t if holder else node.proto
        if holder and not holder.HasField("t"):
            values = np.array(stored_value(node))
            holder.ClearField("f")
            holder.ClearField("floats")
            holder.name, holder.type = "value", holder.TENSOR
        else:
            values = np.array(graph.file.array(tensor, None))
        is_low = np.isfinite(values) & (values < FILL)
        values[is_low] = FILL
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        if is_low.any():
            yield name
