"""The bytes of a model's weights, and the node that each belongs to."""

from collections.abc import Iterable

from shapeir.analysis.schedule import Schedule
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node

_GENERATORS = ("ConstantOfShape", "Expand", "EyeLike", "Range", "Tile")
"""What these make of constants is held like a weight, though the file stores next to nothing."""

_ATTRIBUTE_BYTES = {float: 4, int: 8}


class Parameters:
    def __init__(self, inference: Inference, schedule: Schedule) -> None:
        graph, value = inference.graph, inference.value
        self._producers, self._schedule = graph.producers, schedule
        shapes = dict(graph.stored)
        for node in graph.operators("Constant", *_GENERATORS, domain=""):
            made = value(node.outputs[0]) if node.outputs and schedule.is_constant(node) else None
            if made and (node.op_type == "Constant" or made.elements is None):
                shapes[node] = made.shape
        sizes = {
            shape: shape.bytes() if shape.is_static and shape.dtype.bits else None
            for shape in set(shapes.values())
        }
        self.unsized = [node for node, shape in shapes.items() if sizes[shape] is None]
        self._bytes = {
            n: size for n, shape in shapes.items() if isinstance(size := sizes[shape], int)
        }
        if "ai.onnx.ml" in graph.main.opsets:
            for node in graph.by_key.values():
                if node.domain == "ai.onnx.ml":
                    self._bytes[node] = sum(map(_attribute_bytes, node.attributes.values()))
        self.total = sum(self._bytes.values())
        self._unclaimed = schedule.constants - {""}

    def claim(self, node: Node, reads: Iterable[str]) -> int:
        """Return the bytes behind what `node` reads that no earlier node has claimed."""
        found, pending = self._bytes.pop(node, 0), [*reads]
        while pending:
            if (tensor := pending.pop()) in self._unclaimed:
                self._unclaimed.remove(tensor)
                source = self._producers[tensor]
                found += self._bytes.pop(source, 0)
                pending += self._schedule.reads(source)
        return found


def _attribute_bytes(value: object) -> int:
    """Classical models keep their trees and coefficients in lists of numbers."""
    if isinstance(value, tuple) and value:
        return len(value) * _ATTRIBUTE_BYTES.get(type(value[0]), 0)
    return 0
