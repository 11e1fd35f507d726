"""What a function that counts an operator's multiply-accumulates sees of a node."""

from collections.abc import Callable, Sequence

from shapeir.graph import Node
from shapeir.tensor import TensorShape


class MacOp:
    """One node, with its finished shapes. The shape of an omitted tensor has no rank."""

    def __init__(self, node: Node, shape: Callable[[str], TensorShape]) -> None:
        self._node, self._shape = node, shape
        self.op_type, self.attribute = node.op_type, node.attribute

    def has_input(self, slot: int) -> bool:
        return bool(_name(self._node.inputs, slot))

    def input(self, slot: int) -> TensorShape:
        return self._shape(_name(self._node.inputs, slot))

    def output(self, slot: int = 0) -> TensorShape:
        return self._shape(_name(self._node.outputs, slot))


def _name(tensors: Sequence[str], slot: int) -> str:
    return tensors[slot] if slot < len(tensors) else ""
