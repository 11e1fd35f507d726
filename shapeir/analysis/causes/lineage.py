"""Tracing a dim, a rank or a dtype back to the nodes that made it.

The sweep keeps no provenance. It is worked out here, only when a finding needs it: from the axes
that an operator declares, or else by probing its rule. That two numbers are equal links nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from itertools import accumulate, islice, product
from operator import mul

from shapeir.analysis.causes.probes import Place, Probes, numbers
from shapeir.dims import Dim
from shapeir.dims.facts import Facts
from shapeir.graph import Graph, Node
from shapeir.inference.axes import AxisMap, Trait, Use, Whole
from shapeir.inference.records import Fault, Requirement
from shapeir.inference.values import Value
from shapeir.tensor import DType
from shapeir.tensor.containers import innermost

_MAX_STEPS = 160
_MOST_TRACED = 8
_MOST_PROBED = 24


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
    takes: bool = False  # whether the node gets the dim from an operand, and does not compute it


class Lineage:
    def __init__(
        self,
        graph: Graph,
        value: Callable[[str], Value],
        facts: Facts,
        axes: Callable[[Node], AxisMap | None],
        traits: Callable[[Node], Trait],
        probes: Probes,
    ) -> None:
        self._graph, self._value, self._facts, self._probes = graph, value, facts, probes
        self._axes, self._traits = cache(axes), traits
        self.reach = _MAX_STEPS  # how many nodes a trace goes back
        self._steps: dict[Place, tuple[list[Step], Place | None]] = {}  # traces soon merge
        self._passes_rank, self._passes_dtype = cache(self._gives_rank), cache(self._gives_dtype)
        self._dims = cache(lambda name: [*map(facts.simplify, self._at(Place(name, 0)))])
        self._elements = cache(lambda name: [*map(facts.simplify, value(name).integers or ())])

    def of_dims(
        self, demand: Fault | Requirement, lined_up: bool = False, first: Sequence[str] = ()
    ) -> Iterator[tuple[Dim, list[Step]]]:
        """Yield each dim of a fault or a requirement, with the way back from where it enters.

        Dims that clash come in by different inputs, and on one axis if they are `lined_up`.
        Inputs that are known to be at fault are looked at `first`.
        """
        dims = demand.dims[:_MOST_TRACED]
        places = self._places([*dict.fromkeys((*first, *demand.node.inputs[:_MAX_STEPS]))])

        @cache
        def dims_from(place: Place) -> set[int]:
            # A rule keeps just one of several equal sizes, so they are changed together.
            twins = self._twins(demand.node, place) if lined_up else [place]
            return self._probes.dims_from(demand, twins)

        found = [self._entries(demand, index, places, dims_from) for index in range(len(dims))]
        if lined_up and len(found) == 2:
            pairs = (pair for pair in product(*found) if self._face_each_other(*pair))
            found = next(([[a], [b]] for a, b in pairs), found)
        used: set[str] = set()
        chosen: dict[int, Place] = {}
        for index in sorted(range(len(dims)), key=lambda i: len({p.tensor for p in found[i]})):
            if found[index]:
                chosen[index] = min(found[index], key=lambda place: place.tensor in used)
                used.add(chosen[index].tensor)
        return ((dims[index], self._follow(chosen[index])) for index in sorted(chosen))

    def _entries(
        self,
        demand: Fault | Requirement,
        index: int,
        places: Sequence[Place],
        dims_from: Callable[[Place], set[int]],
    ) -> list[Place]:
        """Return the places from which a rule took a dim, or else from which it computed it."""
        dim = self._facts.simplify(demand.dims[index])
        equal = [place for place in places if self._number(place) == dim][:_MOST_PROBED]
        return (
            [place for place in equal if index in dims_from(place)]
            or [place for place in places[:_MOST_PROBED] if index in dims_from(place)]
            or [place for place in equal if self._probes.is_needed(demand, place)]
        )

    def _twins(self, node: Node, place: Place) -> list[Place]:
        """Return `place`, and the axes of other inputs that face it and have its size."""
        if place.is_element:
            return [place]
        size = self._at(place)[place.position]
        facing = self._facing(node.inputs, len(self._at(place)) - place.position)
        return [other for other in facing if self._at(other)[other.position] == size]

    def _facing(self, tensors: Sequence[str], from_end: int) -> list[Place]:
        """Return the axis of each tensor that lines up with the others in a broadcast."""
        places = (Place(name, len(self._dims(name)) - from_end) for name in tensors)
        return [place for place in places if place.position >= 0]

    def _face_each_other(self, a: Place, b: Place) -> bool:
        from_end = [len(self._at(place)) - place.position for place in (a, b)]
        return a.tensor != b.tensor and from_end[0] == from_end[1]

    def _at(self, place: Place) -> Sequence[Dim]:
        """Return the dims or the elements among which `place` is, as the sweep left them."""
        return numbers(self._value(place.tensor), place.is_element)

    def _number(self, place: Place) -> Dim:
        return (self._elements if place.is_element else self._dims)(place.tensor)[place.position]

    def of_divisors(self, step: Step) -> Iterator[tuple[Dim, list[Step]]]:
        """Yield the numbers by which a Reshape divides to work out a -1, each with its way back."""
        if step.node.op_type != "Reshape" or not step.node.inputs[1:] or step.axis is None:
            return
        data, target = step.node.inputs[:2]
        sizes, factors = self._at(Place(target, 0, True)), [*self._at(Place(data, 0))]
        for axis, size in enumerate(sizes if -1 in sizes[step.axis : step.axis + 1] else ()):
            if size in factors:
                factors.remove(size)  # it cancels
            elif isinstance(size, int) and size > 0:
                yield size, self._follow(Place(step.tensor, axis))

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
        return self._trace(tensor, self._passes_rank, self.rearranges)

    def of_dtype(self, tensor: str) -> list[Step]:
        return self._trace(tensor, self._passes_dtype, lambda node: False)

    def _trace(
        self,
        tensor: str,
        gives: Callable[[Node, str, str], bool],
        is_suspect: Callable[[Node], bool],
    ) -> list[Step]:
        steps: list[Step] = []
        while len(steps) < self.reach and (node := self._graph.producers.get(tensor)):
            sources = self._sources(node, tensor)
            if not sources:
                return [*steps, Step(node, Role.HOLDS, tensor)]
            giver = next((x for x in sources[:_MOST_PROBED] if gives(node, x, tensor)), None)
            handing_on = Role.KEEPS if is_suspect(node) else Role.PASSES
            steps.append(Step(node, handing_on if giver else Role.MAKES, tensor))
            tensor = giver or sources[0]
        return steps

    def _gives_rank(self, node: Node, source: str, result: str) -> bool:
        """Return whether `result` has its rank because `source` has."""
        given, made = self._value(source).shape, self._value(result).shape
        if not (given.has_rank and made.has_rank) or given.rank != made.rank:
            return False
        if _returns_bodies(node) or self.joins(node):
            return True
        if self.rearranges(node) and source != node.inputs[0]:
            return False
        if axes := self._axes(node):
            slots = node.inputs.index(source), node.outputs.index(result)
            if any((link.input, link.output) == slots for link in axes.links):
                return Trait.VIEW not in self._traits(node) or given.dims == made.dims
        return not self._probes.without_rank(node, [source], result).has_rank

    def _gives_dtype(self, node: Node, source: str, result: str) -> bool:
        """Return whether `result` has its dtype because `source` has."""
        if self.dtype(source) != self.dtype(result):
            return False
        if _returns_bodies(node) or not all(self._value(x).shape.dtype for x in (source, result)):
            return True
        inputs = {name for name in node.inputs if name}
        blind, seeing = (
            self._probes.without_dtype(node, hidden, result).dtype
            for hidden in (inputs, inputs - {source})
        )
        return not blind and bool(seeing)

    def _follow(self, place: Place | None) -> list[Step]:
        steps: list[Step] = []
        while place and len(steps) < self.reach:
            if (found := self._steps.get(place)) is None:
                found = self._steps[place] = self._step_back(place)
            steps += found[0]
            place = found[1]
        return steps

    def _step_back(self, here: Place) -> tuple[list[Step], Place | None]:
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
        dim = found[here.position] if here.position < len(found) else None
        axis, element = (None, here.position) if here.is_element else (here.position, None)
        takes = bool(place and self._number(place) == self._number(here))
        steps = [Step(node, role, here.tensor, axis, dim, self._transposes(node), element, takes)]
        is_reshape = node.op_type == "Reshape" and len(sources) > 1
        target = self._graph.producers.get(sources[1]) if is_reshape else None
        if target and not here.is_element and not (place and place.is_element):
            steps.append(Step(target, Role.KEEPS, sources[1]))
        return steps, place

    def _sources(self, node: Node, tensor: str) -> list[str]:
        """Return what a node's output is made from: its inputs, or what its bodies return."""
        if _returns_bodies(node):
            slot = node.outputs.index(tensor)
            return [name for body in node.bodies.values() for name in body.outputs[slot : slot + 1]]
        return [name for name in node.inputs if name]

    def _axis_step(self, node: Node, sources: list[str], at: Place) -> tuple[Role, Place | None]:
        dims = self._dims(at.tensor)
        if at.position >= len(dims):
            return Role.MAKES, None
        dim, from_end = dims[at.position], len(dims) - at.position
        if node.op_type == "Reshape" and len(sources) > 1:
            return Role.MAKES, self._before_reshape(sources[0], sources[1], at)
        if axes := self._axes(node):
            links = axes.sources(node.outputs.index(at.tensor), at.position)
            lined_up = [Place(node.inputs[link.input], link.axis) for link in links]
        elif _returns_bodies(node) or self.joins(node) or Trait.ELEMENTWISE in self._traits(node):
            lined_up = self._facing(sources, from_end)
        else:
            lined_up = []
        if not lined_up:
            place, is_taken = self._operand_of(node, at, self._places(sources))
            if not place or place.is_element or not is_taken:
                return Role.MAKES, place
            lined_up = [place]
        if same := [place for place in lined_up if self._number(place) == dim]:
            # The earliest source is the skip connection, which is the shortest way back.
            place = min(same, key=self._distance_from_inputs) if same[1:] else same[0]
            is_weight = place.tensor != sources[0] and place.tensor in self._weights
            is_moved = len(self._dims(place.tensor)) - place.position != from_end
            if is_weight or is_moved or self._transposes(node):
                return Role.MAKES, place
            return Role.KEEPS if self.rearranges(node) else Role.PASSES, place
        given = [p for p in self._places(sources) if p.is_element and self._number(p) == dim]
        place, is_taken = self._operand_of(node, at, given)
        return Role.MAKES, place if is_taken else lined_up[0]

    def _before_reshape(self, data: str, target: str, at: Place) -> Place | None:
        """Return the element of the target that gives a size, or the input's axis for 0 and -1."""
        old, new, sizes = self._dims(data), self._dims(at.tensor), self._elements(target)
        size = sizes[at.position] if len(sizes) == len(new) else -1
        if size == 0 and at.position < len(old) and old[at.position] == new[at.position]:
            return Place(data, at.position)
        if size != -1:
            return Place(target, at.position, True)
        # Where both shapes have equally many elements before an axis, no axis is split or merged.
        starts, new_starts = ([*accumulate(dims, mul, initial=1)] for dims in (old, new))
        ends = (starts.index(count) for count in new_starts[at.position + 1 :] if count in starts)
        axes = range(next(ends, len(old)))
        return next((Place(data, axis) for axis in reversed(axes) if old[axis] != 1), None)

    def _element_step(self, node: Node, sources: list[str], at: Place) -> tuple[Role, Place | None]:
        count = len(self._elements(at.tensor))
        if at.position >= count:
            return Role.MAKES, None
        traits, axes = self._traits(node), self._axes(node)
        if _returns_bodies(node) or Trait.VIEW in traits:
            holders = sources if node.bodies else sources[:1]
            same = (Place(x, at.position, True) for x in holders if len(self._elements(x)) == count)
            place = next((p for p in same if self._number(p) == self._number(at)), None)
            return Role.PASSES if place else Role.MAKES, place
        if axes and axes.joined and len(self._dims(at.tensor)) == 1:
            places = (Place(s, i, True) for s in sources for i in range(len(self._elements(s))))
            return Role.MAKES, next(islice(places, at.position, None), None)
        place, is_taken = self._operand_of(node, at, self._places(sources))
        if not is_taken:
            return Role.MAKES, place
        return Role.KEEPS if traits == Trait.COPIES else Role.PASSES, place

    def _operand_of(
        self, node: Node, result: Place, places: Sequence[Place]
    ) -> tuple[Place | None, bool]:
        """Return which of `places` a number is made from, and whether it is taken unchanged."""
        size = self._number(result)
        formula = cache(lambda place: self._probes.formula(node, result, place))
        equal = [place for place in places if self._number(place) == size]
        for place in equal[:_MOST_PROBED]:
            if (made := formula(place)) and any(made(n) == n for n in (size + 1, size - 1)):
                return place, True
        others = [place for place in places if self._number(place) != size]
        return next(filter(formula, (*others[:_MOST_PROBED], *equal[:_MOST_PROBED])), None), False

    def _places(self, tensors: Sequence[str]) -> list[Place]:
        """Return the elements and then the axes of `tensors`, each from the last."""
        return [
            Place(name, position, is_element)
            for is_element, read in ((True, self._elements), (False, self._dims))
            for name in tensors
            for position in reversed(range(len(read(name))))
        ]

    def _distance_from_inputs(self, place: Place) -> tuple[bool, int]:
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


def _returns_bodies(node: Node) -> bool:
    return node.is_function_call or node.op_type == "If"
