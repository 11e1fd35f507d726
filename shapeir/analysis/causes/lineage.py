"""What each tensor is made from, and the steps of a trace back through its makers.

The sweep keeps no provenance. It is worked out only when a finding needs it: from the axes that an
operator declares, or else by probing its rule.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property

from shapeir.analysis.axes import AxisFlow
from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.inference.axes import Trait, Use, Whole
from shapeir.inference.control import Transfer
from shapeir.inference.definitions import Definitions

MAX_STEPS = 160
MOST_PROBED = 24


class Role(IntEnum):
    PASSES = 0  # hands it on, and could do nothing else
    KEEPS = 1  # hands it on, but would not with other attributes
    MAKES = 2  # moves it, computes it, or takes it from an operand
    HOLDS = 3  # an input or a constant, where the trace ends


@dataclass(frozen=True)
class TraceStep:
    node: Node
    role: Role
    tensor: str
    axis: int | None = None  # where the dim is in the tensor's shape, if it is not an element
    dim: Dim | None = None
    transposes: bool = False
    element: int | None = None  # where the dim is among the tensor's elements, if it is one
    takes: bool = False  # whether the node gets the dim from an operand, and does not compute it
    applies_weight: bool = False  # whether that operand is constant, and the result is not


class Lineage:
    """What the traces of dims, ranks and dtypes share."""

    def __init__(self, model: Definitions, axis_flow: AxisFlow) -> None:
        self._graph, self._control, self._traits = model.graph, model.control, model.traits
        self._dims = axis_flow.dims
        self.axes = cache(model.axes)
        self.reach = MAX_STEPS  # how many nodes a trace goes back

    def sources(self, node: Node, tensor: str) -> list[str]:
        """Return what a tensor is made from: what crosses a border, or else its node's inputs."""
        crossing = [transfer.source for transfer in self.transfers(tensor)]
        return crossing or [name for name in node.inputs if name]

    def transfers(self, tensor: str) -> Sequence[Transfer]:
        """Return how a tensor crosses a border. What a loop carries counts as in its first trip."""
        node, control = self._graph.producers[tensor], self._control
        found = control.into(tensor)
        if node.bodies and not found:  # faults are also traced in a branch that cannot run
            return [transfer for transfer in control.of(node).exits if transfer.target == tensor]
        return found if node.bodies else found[:1]

    def crosses(self, source: str, result: str) -> bool:
        return any(transfer.source == source for transfer in self.transfers(result))

    def rearranges(self, node: Node) -> bool:
        """Return whether a node's attributes or operands decide which dim is on which axis."""
        traits, axes = self._traits(node), self.axes(node)
        if traits & (Trait.ELEMENTWISE | Trait.COPIES):
            return Trait.ELEMENTWISE not in traits
        if not axes or traits or any(link.input or link.use for link in axes.links):
            return node.op_type == "Einsum"  # its equation is an axis map that the model gives
        return Whole.SHAPE not in axes.inputs  # it keeps some axes, and reduces the others

    def transposes(self, node: Node) -> bool:
        """Return whether a node does nothing but put the axes in another order."""
        axes = self.axes(node) if self._traits(node) == Trait.COPIES else None
        kept = [link for link in axes.links if link.use is Use.KEPT] if axes else ()
        return len(node.inputs) == 1 and 0 < len(kept) == len(self._dims(node.inputs[0]))

    def joins(self, node: Node) -> bool:
        """Return whether a node copies from several inputs of one rank. It may have failed."""
        ranks = {len(self._dims(name)) for name in node.inputs}
        return self._traits(node) == Trait.COPIES and len(ranks) == 1

    def count_alike(self, node: Node) -> int:
        """Return how many nodes have this one's operator and attributes."""
        return self._operations[node.operation]

    @cached_property
    def _operations(self) -> Counter[object]:
        return Counter(node.operation for node in self._graph.by_key.values())
