"""A model that runs at one batch size, and the places that the batch can have in its tensors."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.axes import Factor, quotient
from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, numbered

DROPPED = Factor(-1, 1)
"""A batch of 1 that has no axis, as after a Squeeze. The tensor gets a new first axis for it."""


def refusal(node: Node, reason: str) -> RepairError:
    return RepairError(f"cannot make the batch dynamic: {node.op_type} '{node.key}' {reason}")


class Frozen:
    """The shapes of a model at its baked batch size, which is `step`."""

    def __init__(self, inference: Inference, step: int) -> None:
        self.inference, self.graph, self.step = inference, inference.graph, step
        self.flow, self.dims = inference.axis_flow, inference.axis_flow.dims

    def factor(self, axis: int, outer: Dim = 1) -> Factor:
        """Return the batch on an axis, with `outer` slices of that axis before it."""
        return Factor(axis, self.step, outer)

    def numbers(self, tensor: str) -> list[int] | None:
        """Return the elements of a small integer tensor, if all are known numbers."""
        elements = self.inference.value(tensor).integers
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
        return is_measured and Trait.RANDOM in self.inference.traits(node)

    def measures(self, node: Node) -> bool:
        """Return whether a node gives the sizes of its input, or their product."""
        if len(node.inputs) != 1 or node.bodies or self.data_slots(node):
            return False
        return len(self.dims(node.outputs[0])) < 2  # unlike a matrix in the shape of the input

    def is_elementwise(self, node: Node) -> bool:
        return Trait.ELEMENTWISE in self.inference.traits(node)

    def is_view(self, node: Node) -> bool:
        """Return whether a node only regroups elements, as `x[0]` does with an axis of size 1."""
        if operator_of(node) == "Gather" and (dims := self.dims(node.inputs[0])):
            picks = self.numbers(node.inputs[1])
            return dims[node.attribute("axis", 0)] == 1 and picks in ([0], [-1])
        return Trait.VIEW in self.inference.traits(node) and not self.is_elementwise(node)

    def before(self, tensor: str, place: Factor) -> Dim:
        """Return how many elements stand before the batch. A view keeps that number."""
        return 1 if place == DROPPED else self.flow.before(tensor, place)

    def inner(self, tensor: str, place: Factor) -> Dim | None:
        """Return the factor of the axis that follows the batch, or None if it has no room."""
        return quotient(self.dims(tensor)[place.axis], place.outer * self.step)

    def places_after(self, before: Dim, tensor: str) -> list[Factor]:
        """Return each place in a tensor that has `before` elements before it."""
        places = (
            place for place in self.flow.locate(tensor, before, self.step) if place.width == 1
        )
        return [place for place in places if self.inner(tensor, place) is not None]

    def place_in_output(self, tensor: str, place: Factor) -> Factor:
        """Return where an output shows the batch: on an axis of its own, which may be a new one.

        The original of a larger batch has a layout for several rows, and that stays.
        """
        ones = [self.factor(axis) for axis, dim in enumerate(self.dims(tensor)) if dim == 1]
        return place if self.step > 1 or place in ones else next(iter(ones), DROPPED)

    def grown(self, tensor: str, place: Factor | None, batch: Dim) -> Sequence[Dim]:
        """Return the dims that a tensor has with `batch` rows."""
        dims = [*self.dims(tensor)]
        if place == DROPPED:
            return [batch, *dims]
        if place is not None:
            dims[place.axis] = (quotient(dims[place.axis], self.step) or 0) * batch
        return dims


def operator_of(node: Node) -> str:
    """Return the type of a standard operator, and "" for any other node."""
    return "" if node.domain or node.is_function_call else node.op_type
