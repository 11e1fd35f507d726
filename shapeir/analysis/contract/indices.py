"""Following the elements of an input to the axes on which they pick positions."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from shapeir.analysis.shapes import Inference
from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.inference import Axis, Trait, Use, Whole

_MOST_VISITS = 8
"""How many different offsets of one input are followed through the same tensor."""


@dataclass(frozen=True)
class Route:
    """How an element `x` of an input arrives in a tensor: as `scale * x + offset`."""

    scale: int = 1
    offset: Dim = 0
    is_guarded: bool = False  # whether the model may hold back or change a value on the way
    # Once it is joined with other values: its places on the last axis, or none if they are unknown.
    columns: range | None = None


@dataclass(frozen=True)
class Lookup:
    """An axis of the input `table` of a node, on which the elements of an input pick positions."""

    node: Node
    table: int
    size: Dim
    route: Route
    is_strict: bool  # whether a value outside the axis makes the node fail
    is_write: bool


def input_axes(inference: Inference, node: Node) -> Iterator[tuple[int, int, Axis]]:
    """Yield each declared axis of a node's inputs, after its slot and its position."""
    axes = inference.axes(node)
    for slot, term in enumerate(axes.inputs if axes else ()):
        for index, axis in enumerate(() if isinstance(term, Whole) else term):
            yield slot, index, axis


class Flow:
    """Where the elements of one input go, through copies, casts and offsets."""

    def __init__(self, inference: Inference, name: str) -> None:
        self._inference, self._graph, self._name = inference, inference.graph, name

    @cached_property
    def uses(self) -> list[tuple[Node, int, Route]]:
        """Each node and slot that the elements reach."""
        found, start = [], (self._name, Route())
        seen, waiting, visits = {start}, deque([start]), Counter[str]()
        while waiting:
            tensor, route = waiting.popleft()
            for node, slot in self._graph.uses(tensor):
                if not self._inference.runs(node):
                    continue
                if node.is_function_call:
                    results = zip(node.bodies[""].outputs, node.outputs)
                    steps = [(outer, route) for inner, outer in results if inner == tensor]
                elif node.is_operator and not node.bodies:
                    found.append((node, slot, route))
                    onward = self._through(node, slot, route)
                    steps = [(output, onward) for output in node.outputs] if onward else []
                else:
                    continue
                for step in steps:
                    if step[0] and step not in seen and visits[step[0]] < _MOST_VISITS:
                        visits[step[0]] += 1
                        seen.add(step)
                        waiting.append(step)
        return found

    def lookups(self) -> Iterator[Lookup]:
        """Yield each axis that the elements index."""
        inference = self._inference
        for node, slot, route in self.uses:
            is_integer = inference.value(node.inputs[slot]).shape.dtype.is_integer
            if not is_integer or Trait.ELEMENTWISE in inference.traits(node):
                continue
            axes = inference.axes(node)
            for table, index, axis in input_axes(inference, node):
                if not axes or axis.by != slot:
                    continue
                is_ours = axis.column is None or route.columns is None
                if route.columns and not is_ours and axis.column not in route.columns:
                    continue
                # An axis without a label is cut from a start, and a start is clamped.
                is_strict = axis.use is Use.INDEXED and axis.label is not None
                is_strict &= is_ours or bool(route.columns)
                is_strict = is_strict and not route.is_guarded and not self._is_avoided(node)
                size = inference.value(node.inputs[table]).shape[index]
                yield Lookup(node, table, size, route, is_strict, bool(axes.targets(table, index)))

    def _through(self, node: Node, slot: int, route: Route) -> Route | None:
        """Return how the elements in a slot arrive in the outputs of a node, if they do."""
        inference = self._inference
        traits, source = inference.traits(node), inference.value(node.inputs[slot]).shape
        if not node.outputs:
            return None
        result = inference.value(node.outputs[0]).shape
        if Trait.VIEW in traits or Trait.COPIES in traits:
            return self._copied(node, slot, route)
        if node.domain:
            return None
        if node.op_type in ("Cast", "CastLike") and slot == 0:
            if not (result.dtype.is_integer or result.dtype.is_float):
                return None
            is_narrow = result.dtype.bits < min(source.dtype.bits, 32)
            return replace(route, is_guarded=True) if is_narrow else route
        if not source.dtype.is_integer:
            return None
        if node.op_type == "Where" and slot:
            is_free = inference.value(node.inputs[0]).span is None
            is_free = is_free and node.inputs[0] not in self._influenced
            return route if is_free else replace(route, is_guarded=True)
        if node.op_type in ("Clip", "ReduceMax") and slot == 0:
            return replace(route, is_guarded=True)
        if node.op_type in ("Add", "Sub", "Mul") and len(node.inputs) == 2:
            other = inference.value(node.inputs[1 - slot]).span
            if other and other.low == other.high:
                return _with_number(node.op_type, slot, route, other.low)
        return None

    def _copied(self, node: Node, slot: int, route: Route) -> Route | None:
        source = self._inference.value(node.inputs[slot]).shape
        # Of floats, only ids that are fed as floats and cast at once are of interest.
        if source.dtype.is_float and Trait.VIEW not in self._inference.traits(node):
            return None
        is_among_others = route.columns is not None
        if Trait.VIEW in self._inference.traits(node):
            return None if slot else replace(route, columns=range(0)) if is_among_others else route
        axes = self._inference.axes(node)
        if joined := [link for link in (axes.joined if axes else ()) if link.input == slot]:
            start, width = -joined[0].start, source[-1]
            is_placed = joined[0].axis == source.rank - 1 and not is_among_others
            if is_placed and isinstance(start, int) and isinstance(width, int):
                return replace(route, columns=range(start, start + width))
            return replace(route, columns=range(0))
        if slot or not is_among_others:
            return None if slot else route
        # A node that takes a part of joined tensors may leave out all of this input.
        term = axes.input(0) if axes else Whole.DATA
        links = [link for link in (axes.links if axes else ()) if link.input == 0]
        keeps_all = not isinstance(term, Whole) and len(links) >= len(term)
        keeps_all = keeps_all and all(link.use in (Use.KEPT, Use.REPEATED) for link in links)
        return replace(route, columns=range(0), is_guarded=route.is_guarded or not keeps_all)

    def _is_avoided(self, node: Node) -> bool:
        """Return whether the values themselves decide if the branch or loop of a node runs."""
        owner = node.owner
        while owner:
            if not owner.is_function_call and not self._influenced.isdisjoint(owner.inputs):
                return True
            owner = owner.owner
        return False

    @cached_property
    def _influenced(self) -> set[str]:
        """The tensors that may depend on the elements, and not just on their number."""
        found, waiting = {self._name}, [self._name]
        while waiting:
            for node in self._graph.readers(waiting.pop()):
                if node.domain or node.op_type not in ("Shape", "Size"):
                    waiting += (name for name in node.outputs if name and name not in found)
                    found.update(filter(None, node.outputs))
        return found


def _with_number(op_type: str, slot: int, route: Route, number: Dim) -> Route | None:
    if op_type == "Mul":
        if not isinstance(number, int) or not 0 < abs(route.scale * number) < 1 << 63:
            return None
        return replace(route, scale=route.scale * number, offset=route.offset * number)
    if op_type == "Sub" and slot:
        return replace(route, scale=-route.scale, offset=number - route.offset)
    return replace(route, offset=route.offset + (number if op_type == "Add" else -number))
