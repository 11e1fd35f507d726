"""Changing types and names in the messages of a model."""

from typing import Any

import onnx

from shapeir.graph import Graph
from shapeir.graph.attributes import text
from shapeir.graph.editing.applying import set_names


def innermost_type(kind: Any) -> Any:
    """Return the message with the element type, also inside containers. None if there is none."""
    while which := kind.WhichOneof("value"):
        held = getattr(kind, which)
        if which in ("tensor_type", "sparse_tensor_type"):
            return held
        kind = held.value_type if which == "map_type" else held.elem_type
    return None


def keep_key(node: onnx.NodeProto) -> None:
    """Name a node before its first output is renamed, since one without a name goes by that."""
    if not node.name:
        set_names(node, "name", [f"{text(node.op_type)}:{text(node.output[0])}"])


def taken_names(graph: Graph) -> set[str]:
    return {*graph.producers, *graph.by_key}.union(*(body.names for body in graph.bodies))
