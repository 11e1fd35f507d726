"""A model that was exported at fixed sizes."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.dependence import Dependence
from shapeir.analysis.shapes import Inference
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, numbered


class Frozen:
    """The shapes and the small values of a model, before any of its sizes is made dynamic."""

    def __init__(self, inference: Inference) -> None:
        self.inference, self.graph = inference, inference.graph
        self.flow, self.dims = inference.axis_flow, inference.axis_flow.dims
        self.value, self.traits = inference.value, inference.traits

    @property
    def dependence(self) -> Dependence:
        return self.inference.dependence

    def numbers(self, tensor: str) -> list[int] | None:
        """Return the elements of a small integer tensor, if all are known numbers."""
        elements = self.value(tensor).integers
        found = [element for element in elements or () if isinstance(element, int)]
        return found if elements is not None and len(found) == len(elements) else None

    def axes(self, node: Node) -> AxisMap | None:
        if self._is_noise_like(node):
            kept = numbered(len(self.dims(node.inputs[0])))
            return AxisMap([kept], [kept])
        return self.flow.axes(node)

    def data_slots(self, node: Node) -> list[int]:
        """Return the inputs from which a node takes the rows."""
        return [0] if self._is_noise_like(node) else self.inference.data_slots(node)

    def _is_noise_like(self, node: Node) -> bool:
        """Return whether a node draws numbers in the shape of its input, so each row gets some."""
        is_measured = 0 in self.inference.definitions.measured_slots(node)
        return is_measured and Trait.RANDOM in self.traits(node)

    def measures(self, node: Node) -> bool:
        """Return whether a node gives the sizes of its input, or their product."""
        if len(node.inputs) != 1 or node.bodies or self.data_slots(node):
            return False
        return len(self.dims(node.outputs[0])) < 2  # unlike a matrix in the shape of the input

    def is_elementwise(self, node: Node) -> bool:
        return Trait.ELEMENTWISE in self.traits(node)

    def only_moves(self, node: Node) -> bool:
        """Return whether each element of a result is an element of an input."""
        return bool(self.traits(node) & (Trait.COPIES | Trait.VIEW))

    def is_view(self, node: Node) -> bool:
        """Return whether a node only regroups elements, as `x[0]` does with an axis of size 1."""
        if operator_of(node) == "Gather" and (dims := self.dims(node.inputs[0])):
            picks = self.numbers(node.inputs[1])
            return dims[node.attribute("axis", 0)] == 1 and picks in ([0], [-1])
        return Trait.VIEW in self.traits(node) and not self.is_elementwise(node)


def operator_of(node: Node) -> str:
    """Return the type of a standard operator, and "" for any other node."""
    return "" if node.domain or node.is_function_call else node.op_type


def listed_axes(frozen: Frozen, node: Node) -> Sequence[int] | None:
    """Return the axes along which a node works, or None if they are not known."""
    name, slot, default = frozen.inference.definitions.axes_parameter(node)
    if slot is not None and any(node.inputs[slot : slot + 1]):
        listed: Sequence[int] | None = frozen.numbers(node.inputs[slot])
    else:
        given = node.attribute(name, default)
        listed = [given] if isinstance(given, int) else given or ()
    if listed is None or listed or node.attribute("noop_with_empty_axes"):
        return listed
    if node.op_type != "Slice":
        return range(len(frozen.dims(node.inputs[0])))
    count = frozen.dims(node.inputs[1])[0] if node.inputs[1:] else len(node.attribute("starts"))
    return range(count) if isinstance(count, int) else None
