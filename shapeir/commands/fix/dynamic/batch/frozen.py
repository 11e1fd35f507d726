"""A model that runs at one batch size, and the places that the batch can have in its tensors."""

from __future__ import annotations

from collections.abc import Sequence

from shapeir.analysis.axes import Factor, quotient
from shapeir.analysis.shapes import Inference
from shapeir.commands.fix.changes import RepairError
from shapeir.commands.fix.dynamic.frozen import Frozen
from shapeir.dims import Dim
from shapeir.graph import Node

DROPPED = Factor(-1, 1)
"""A batch of 1 that has no axis, as after a Squeeze. The tensor gets a new first axis for it."""


def refusal(node: Node, reason: str) -> RepairError:
    return RepairError(f"cannot make the batch dynamic: {node.op_type} '{node.key}' {reason}")


class FrozenBatch(Frozen):
    """The shapes of a model at its baked batch size, which is `step`."""

    def __init__(self, inference: Inference, step: int) -> None:
        super().__init__(inference)
        self.step = step

    def factor(self, axis: int, outer: Dim = 1) -> Factor:
        """Return the batch on an axis, with `outer` slices of that axis before it."""
        return Factor(axis, self.step, outer)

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
