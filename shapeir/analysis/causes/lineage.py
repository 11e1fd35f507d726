"""Tracing a dim, a rank or a dtype back to the nodes that made it.

The sweep keeps no provenance. It is worked out here from the values, only when a finding needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from itertools import islice, product

from shapeir.dims import Dim
from shapeir.dims.facts import Facts
from shapeir.graph import Graph, Node
from shapeir.inference.axes import AxisMap, Trait, Use, Whole
from shapeir.inference.values import Value
from shapeir.tensor import DType, TensorShape
from shapeir.tensor.containers import innermost

_MAX_STEPS = 160


class Role(IntEnum):
    PASSES = 0  # hands it on, and could do nothing else
    KEEPS = 1  # hands it on, but would not with other attributes
    MAKES = 2  # moves it, computes it, or takes it from an operand
    HOLDS = 3  # an input or a constant, where the trace ends


@dataclass(frozen=True)
class Step:
    node: Node
    role: Role
    tensor: str
    axis: int | None = None  # where the dim is in the tensor's shape, if it is not an element
    dim: Dim | None = None
    transposes: bool = False
    element: int | None = None  # where the dim is among the tensor's elements, if it is one


@dataclass(frozen=True)
class _Place:
    tensor: str
    index: int
    is_element: bool = False


class Lineage:
    def __init__(
        self,
        graph: Graph,
        value: Callable[[str], Value],
        facts: Facts,
        axes: Callable[[Node], AxisMap | None],
        traits: Callable[[Node], Trait],
    ) -> None:
        self._graph, self._value, self._facts = graph, value, facts
        self._axes, self._traits = cache(axes), traits
        self.reach = _MAX_STEPS  # how many nodes a trace goes back
        self._steps: dict[_Place, tuple[list[Step], _Place | None]] = {}  # traces soon merge
        self._dims = cache(lambda name: [*map(facts.simplify, self._at(_Place(name, 0)))])
        self._elements = cache(lambda name: [*map(facts.simplify, value(name).integers or ())])

    def of_dims(
        self, node: Node, dims: Sequence[Dim], lined_up: bool = False, first: Sequence[str] = ()
    ) -> Iterator[tuple[Dim, list[Step]]]:
        """Yield each dim with the way back from where it enters `node`.

        Dims that clash come in by different inputs, and on one axis if they are `lined_up`.
        Inputs that are known to be at fault are looked at `first`.
        """
        tensors = [name for name in dict.fromkeys((*first, *node.inputs[:_MAX_STEPS])) if name]
        found = [self._places(tensors, self._facts.simplify(dim)) for dim in dims]
        if lined_up and len(found) == 2:
            pairs = (pair for pair in product(*found) if self._face_each_other(*pair))
            found = next(([[a], [b]] for a, b in pairs), found)
        used: set[str] = set()
        chosen: dict[int, _Place] = {}
        for index in sorted(range(len(dims)), key=lambda i: len({p.tensor for p in found[i]})):
            if found[index]:
                chosen[index] = min(found[index], key=lambda place: place.tensor in used)
                used.add(chosen[index].tensor)
        return ((dims[index], self._follow(chosen[index])) for index in sorted(chosen))

    def _face_each_other(self, a: _Place, b: _Place) -> bool:
        from_end = [len(self._at(place)) - place.index for place in (a, b)]
        return a.tensor != b.tensor and from_end[0] == from_end[1]

    def _at(self, place: _Place) -> Sequence[Dim]:
        """Return the dims or the elements among which `place` is, as the sweep left them."""
        value = self._value(place.tensor)
        if place.is_element:
            return value.integers or ()
        return value.shape.dims if value.shape.has_rank else ()

    def is_settled(self, dim: Dim) -> bool:
        """Return whether requirements have left a formula just one value."""
        return isinstance(self._facts.simplify(dim), int)

    def dtype(self, tensor: str) -> DType:
        return innermost(self._value(tensor).type).dtype

    def rearranges(self, node: Node) -> bool:
        """Return whether a node's attributes or operands decide which dim is on which axis."""
        traits, axes = self._traits(node), self._axes(node)
        if traits & (Trait.ELEMENTWISE | Trait.COPIES):
            return Trait.ELEMENTWISE not in traits
        if not axes or traits or any(link.input or link.use for link in axes.links):
            return node.op_type == "Einsum"  # its equation is an axis map that the model gives
        return Whole.SHAPE not in axes.inputs  # it keeps some axes, and reduces the others

    def _transposes(self, node: Node) -> bool:
        """Return whether a node does nothing but put the axes in another order."""
        axes = self._axes(node) if self._traits(node) == Trait.COPIES else None
        kept = [link for link in axes.links if link.use is Use.KEPT] if axes else ()
        return len(node.inputs) == 1 and 0 < len(kept) == len(self._dims(node.inputs[0]))

    def joins(self, node: Node) -> bool:
        """Return whether a node copies from several inputs of one rank. It may have failed."""
        ranks = {len(self._dims(name)) for name in node.inputs}
        return self._traits(node) == Trait.COPIES and len(ranks) == 1

    def of_rank(self, tensor: str) -> list[Step]:
        return self._trace(tensor, lambda shape: shape.has_rank and shape.rank, self.rearranges)

    def of_dtype(self, tensor: str) -> list[Step]:
        return self._trace(tensor, lambda shape: shape.dtype, lambda node: node.op_type == "Cast")

    def _trace(
        self, tensor: str, read: Callable[[TensorShape], object], is_suspect: Callable[[Node], bool]
    ) -> list[Step]:
        steps: list[Step] = []
        while len(steps) < self.reach and (node := self._graph.producers.get(tensor)):
            sources = self._sources(node, tensor)
            if not sources:
                return [*steps, Step(node, Role.HOLDS, tensor)]
            wanted = read(self._value(tensor).shape)
            candidates = sources[:1] if self.rearranges(node) else sources
            same = [name for name in candidates if read(self._value(name).shape) == wanted]
            handing_on = Role.KEEPS if is_suspect(node) else Role.PASSES
            steps.append(Step(node, handing_on if same else Role.MAKES, tensor))
            tensor = (same or sources)[0]
        return steps

    def _follow(self, place: _Place | None) -> list[Step]:
        steps: list[Step] = []
        while place and len(steps) < self.reach:
            if (found := self._steps.get(place)) is None:
                found = self._steps[place] = self._step_back(place)
            steps += found[0]
            place = found[1]
        return steps

    def _step_back(self, here: _Place) -> tuple[list[Step], _Place | None]:
        """Return the steps at the node that makes `here`, and the place before it."""
        node = self._graph.producers.get(here.tensor)
        if node is None:
            return [], None
        if not (sources := self._sources(node, here.tensor)):
            role, place = Role.HOLDS, None
        elif here.is_element:
            role, place = self._element_step(node, sources, here)
        else:
            role, place = self._axis_step(node, sources, here)
        found = self._at(here)
        dim = found[here.index] if here.index < len(found) else None
        axis, element = (None, here.index) if here.is_element else (here.index, None)
        steps = [Step(node, role, here.tensor, axis, dim, self._transposes(node), element)]
        is_reshape = node.op_type == "Reshape" and len(sources) > 1
        target = self._graph.producers.get(sources[1]) if is_reshape else None
        if target and place and not place.is_element:
            steps.append(Step(target, Role.KEEPS, sources[1]))
        return steps, place

    def _sources(self, node: Node, tensor: str) -> list[str]:
        """Return what a node's output is made from: its inputs, or what its bodies return."""
        if node.is_function_call or node.op_type == "If":
            slot = node.outputs.index(tensor)
            return [name for body in node.bodies.values() for name in body.outputs[slot : slot + 1]]
        return [name for name in node.inputs if name]

    def _axis_step(self, node: Node, sources: list[str], at: _Place) -> tuple[Role, _Place | None]:
        dims = self._dims(at.tensor)
        if at.index >= len(dims):
            return Role.MAKES, None
        dim, from_end = dims[at.index], len(dims) - at.index
        if node.op_type == "Reshape" and len(sources) > 1:
            target = self._elements(sources[1])
            if from_end <= len(target) and target[-from_end] == dim:
                return Role.MAKES, _Place(sources[1], len(target) - from_end, True)
            # It is a 0 or a -1, so the size comes from the input.
            left = [i for i, size in enumerate(self._dims(sources[0])) if size not in dims]
            rest = _Place(sources[0], left[-1]) if left else None
            return Role.MAKES, self._locate(sources[:1], dim) or rest
        axes = self._axes(node)
        links = axes.sources(node.outputs.index(at.tensor), at.index) if axes else ()
        data = sources if not axes else [] if axes.input(0) is Whole.SIZES else sources[:1]
        lined_up = [_Place(node.inputs[link.input], link.axis) for link in links] or [
            _Place(name, index) for name in data if (index := len(self._dims(name)) - from_end) >= 0
        ]
        if same := [place for place in lined_up if self._dims(place.tensor)[place.index] == dim]:
            # The earliest source is the skip connection, which is the shortest way back.
            place = min(same, key=self._distance_from_inputs) if same[1:] else same[0]
            is_weight = place.tensor != sources[0] and place.tensor in self._weights
            is_moved = len(self._dims(place.tensor)) - place.index != from_end
            if is_weight or is_moved or self._transposes(node):
                return Role.MAKES, place
            return Role.KEEPS if self.rearranges(node) else Role.PASSES, place
        return Role.MAKES, self._locate(sources, dim) or next(iter(lined_up), None)

    def _element_step(
        self, node: Node, sources: list[str], at: _Place
    ) -> tuple[Role, _Place | None]:
        elements = self._elements(at.tensor)
        if at.index >= len(elements):
            return Role.MAKES, None
        dim = elements[at.index]
        if node.op_type == "Shape":
            dims = self._dims(sources[0])
            if len(dims) == len(elements):
                return Role.PASSES, _Place(sources[0], at.index)
            return Role.PASSES, _Place(sources[0], dims.index(dim) if dim in dims else 0)
        if (axes := self._axes(node)) and axes.joined:
            places = (_Place(s, i, True) for s in sources for i in range(len(self._elements(s))))
            return Role.MAKES, next(islice(places, at.index, None), None)
        carriers = sources[1:][::-1] if node.op_type == "Where" else sources
        for name in carriers:
            if dim in (found := self._elements(name)):
                picks = axes and self._traits(node) == Trait.COPIES
                return Role.KEEPS if picks else Role.PASSES, _Place(name, found.index(dim), True)
        first = _Place(sources[0], 0, True) if self._elements(sources[0]) else None
        return Role.MAKES, first

    def _locate(self, tensors: list[str], dim: Dim) -> _Place | None:
        return next(iter(self._places(tensors, dim)), None)

    def _places(self, tensors: list[str], dim: Dim) -> list[_Place]:
        """Return where `dim` is in `tensors`: as an element first, and last axes first."""
        return [
            _Place(name, index, is_element)
            for is_element, read in ((True, self._elements), (False, self._dims))
            for name in tensors
            for index, size in reversed(list(enumerate(read(name))))
            if size == dim
        ]

    def _distance_from_inputs(self, place: _Place) -> tuple[bool, int]:
        node = self._graph.producers.get(place.tensor)
        return place.tensor in self._weights, self._position[node] if node else 0

    @cached_property
    def _weights(self) -> set[str]:
        """The constants, and what is made from them element by element, as by a Cast."""
        found = {node.outputs[0] for node in self._graph.stored}
        for node in self._graph.operators():
            is_from_weights = found.issuperset(filter(None, node.inputs))
            if is_from_weights and (not node.inputs or Trait.ELEMENTWISE in self._traits(node)):
                found.update(node.outputs)
        return found

    @cached_property
    def _position(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self._graph.by_key.values())}
