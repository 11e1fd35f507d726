"""Where the batch is in a tensor of a model that runs at one batch size."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.dims import Dim, product
from shapeir.dims.division import exact_quotient
from shapeir.graph import Node
from shapeir.inference import AxisMap, Trait, Whole, numbered


class Place(NamedTuple):
    """An axis whose size has the factors `outer`, the batch and a rest, in that order."""

    axis: int
    outer: Dim = 1


DROPPED = Place(-1)
"""A batch of 1 that has no axis, as after a Squeeze. The tensor gets a new first axis for it."""


def refusal(node: Node, reason: str) -> RepairError:
    return RepairError(f"cannot make the batch dynamic: {node.op_type} '{node.key}' {reason}")


def quotient(whole: Dim, part: Dim) -> Dim | None:
    """Return how often `part` goes into `whole`, or None if it leaves a rest."""
    if isinstance(whole, int) and isinstance(part, int):
        return whole // part if part and not whole % part else None
    return exact_quotient(whole, part) if part != 0 else None


class Frozen:
    """The shapes of a model at its baked batch size, which is `step`."""

    def __init__(self, inference: Inference, step: int) -> None:
        self.inference, self.graph, self.step = inference, inference.graph, step
        self._dims: dict[str, tuple[Dim, ...]] = {}

    def dims(self, tensor: str) -> tuple[Dim, ...]:
        """Return the dims of a tensor, which are none if its rank is not known."""
        if tensor not in self._dims:
            shape = self.inference.value(tensor).shape
            dims = shape.dims if shape.has_rank else ()
            self._dims[tensor] = tuple(map(self.inference.facts.simplify, dims))
        return self._dims[tensor]

    def numbers(self, tensor: str) -> list[int] | None:
        """Return the elements of a small integer tensor, if all are known numbers."""
        elements = self.inference.value(tensor).integers
        found = [element for element in elements or () if isinstance(element, int)]
        return found if elements is not None and len(found) == len(elements) else None

    def axes(self, node: Node) -> AxisMap | None:
        if operator_of(node) == "Dropout":  # places decide only random numbers
            kept = numbered(len(self.dims(node.inputs[0])))
            return AxisMap([kept], [kept, kept])
        if operator_of(node) in ("RandomNormalLike", "RandomUniformLike", "Bernoulli"):
            kept = numbered(len(self.dims(node.inputs[0])))
            return AxisMap([kept], [kept])
        return self.inference.axes(node)

    def is_elementwise(self, node: Node) -> bool:
        return Trait.ELEMENTWISE in self.inference.traits(node)

    def is_view(self, node: Node) -> bool:
        """Return whether a node only regroups elements, as `x[0]` does with an axis of size 1."""
        if operator_of(node) == "Gather" and (dims := self.dims(node.inputs[0])):
            picks = self.numbers(node.inputs[1])
            return dims[node.attribute("axis", 0)] == 1 and picks in ([0], [-1])
        return Trait.VIEW in self.inference.traits(node) and not self.is_elementwise(node)

    def data_slots(self, node: Node) -> list[int]:
        """Return the slots of `node.reads` of which more than the shape is read."""
        if operator_of(node) in ("Shape", "Size"):
            return []
        axes = self.axes(node)
        return [
            slot
            for slot, name in enumerate(node.reads)
            if name and not (axes and axes.input(slot) is Whole.SHAPE)
        ]

    @cached_property
    def fed(self) -> set[str]:
        """The tensors that depend on the data of an input, of the model or of a subgraph."""
        found = {node.outputs[0] for body in self.graph.bodies for node in body.inputs}
        for node in self.graph.main.walk():
            if any(node.reads[slot] in found for slot in self.data_slots(node)):
                found.update(node.outputs)
        return found

    def before(self, tensor: str, place: Place) -> Dim:
        """Return how many elements stand before the batch. A view keeps that number."""
        return 1 if place == DROPPED else product(self.dims(tensor)[: place.axis]) * place.outer

    def inner(self, tensor: str, place: Place) -> Dim | None:
        """Return the factor of the axis that follows the batch, or None if it has no room."""
        return quotient(self.dims(tensor)[place.axis], place.outer * self.step)

    def places_after(self, before: Dim, tensor: str) -> list[Place]:
        """Return each place in a tensor that has `before` elements before it."""
        dims = self.dims(tensor)
        outers = (quotient(before, product(dims[:axis])) for axis in range(len(dims)))
        places = (Place(axis, outer) for axis, outer in enumerate(outers) if outer is not None)
        return [place for place in places if self.inner(tensor, place) is not None]

    def place_in_output(self, tensor: str, place: Place) -> Place:
        """Return where an output shows the batch: on an axis of its own, which may be a new one.

        The original of a larger batch has a layout for several rows, and that stays.
        """
        ones = [Place(axis) for axis, dim in enumerate(self.dims(tensor)) if dim == 1]
        return place if self.step > 1 or place in ones else next(iter(ones), DROPPED)

    def grown(self, tensor: str, place: Place | None, batch: Dim) -> Sequence[Dim]:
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
