"""Tracing a dim back to the nodes that made it. That two numbers are equal links nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from itertools import islice, product

from shapeir.analysis.axes import AxisFlow
from shapeir.analysis.causes.lineage import MAX_STEPS, MOST_PROBED, Lineage, Role, TraceStep
from shapeir.analysis.causes.probes import DimSite, Probes, numbers
from shapeir.analysis.dependence import Dependence
from shapeir.dims import Dim
from shapeir.graph import Node
from shapeir.inference.axes import Trait
from shapeir.inference.definitions import Definitions
from shapeir.inference.records import Fault, Requirement

_MOST_TRACED = 8


class DimTracer:
    def __init__(
        self,
        model: Definitions,
        lineage: Lineage,
        axis_flow: AxisFlow,
        dependence: Dependence,
        probes: Probes,
    ) -> None:
        self._graph, self._value, self._facts = model.graph, model.value, model.facts
        self._lineage, self._traits = lineage, model.traits
        self._axis_flow, self._dims = axis_flow, axis_flow.dims
        self._is_weight, self._probes = dependence.is_constant, probes
        self._steps: dict[DimSite, tuple[list[TraceStep], DimSite | None]] = {}  # traces soon merge
        self._elements = cache(
            lambda name: [*map(model.facts.simplify, model.value(name).integers or ())]
        )

    def of_dims(
        self, demand: Fault | Requirement, lined_up: bool = False, first: Sequence[str] = ()
    ) -> Iterator[tuple[Dim, list[TraceStep]]]:
        """Yield each dim of a fault or a requirement, with the way back from where it enters.

        Dims that clash come in by different inputs, and on one axis if they are `lined_up`.
        Inputs that are known to be at fault are looked at `first`.
        """
        dims = demand.dims[:_MOST_TRACED]
        places = self._places([*dict.fromkeys((*first, *demand.node.inputs[:MAX_STEPS]))])

        @cache
        def dims_from(place: DimSite) -> set[int]:
            # A rule keeps just one of several equal sizes, so they are changed together.
            twins = self._twins(demand.node, place) if lined_up else [place]
            return self._probes.dims_from(demand, twins)

        found = [self._entries(demand, index, places, dims_from) for index in range(len(dims))]
        if lined_up and len(found) == 2:
            pairs = (pair for pair in product(*found) if self._face_each_other(*pair))
            found = next(([[a], [b]] for a, b in pairs), found)
        used: set[str] = set()
        chosen: dict[int, DimSite] = {}
        for index in sorted(range(len(dims)), key=lambda i: len({p.tensor for p in found[i]})):
            if found[index]:
                chosen[index] = min(found[index], key=lambda place: place.tensor in used)
                used.add(chosen[index].tensor)
        return ((dims[index], self._follow(chosen[index])) for index in sorted(chosen))

    def _entries(
        self,
        demand: Fault | Requirement,
        index: int,
        places: Sequence[DimSite],
        dims_from: Callable[[DimSite], set[int]],
    ) -> list[DimSite]:
        """Return the places from which a rule took a dim, or else from which it computed it."""
        dim = self._facts.simplify(demand.dims[index])
        equal = [place for place in places if self._number(place) == dim][:MOST_PROBED]
        return (
            [place for place in equal if index in dims_from(place)]
            or [place for place in places[:MOST_PROBED] if index in dims_from(place)]
            or [place for place in equal if self._probes.is_needed(demand, place)]
        )

    def _twins(self, node: Node, place: DimSite) -> list[DimSite]:
        """Return `place`, and the axes of other inputs that face it and have its size."""
        if place.is_element:
            return [place]
        size = self._at(place)[place.position]
        facing = self._facing(node.inputs, len(self._at(place)) - place.position)
        return [other for other in facing if self._at(other)[other.position] == size]

    def _facing(self, tensors: Sequence[str], from_end: int) -> list[DimSite]:
        """Return the axis of each tensor that lines up with the others in a broadcast."""
        places = (DimSite(name, len(self._dims(name)) - from_end) for name in tensors)
        return [place for place in places if place.position >= 0]

    def _face_each_other(self, a: DimSite, b: DimSite) -> bool:
        from_end = [len(self._at(place)) - place.position for place in (a, b)]
        return a.tensor != b.tensor and from_end[0] == from_end[1]

    def _at(self, place: DimSite) -> Sequence[Dim]:
        """Return the dims or the elements among which `place` is, as the sweep left them."""
        return numbers(self._value(place.tensor), place.is_element)

    def _number(self, place: DimSite) -> Dim:
        return (self._elements if place.is_element else self._dims)(place.tensor)[place.position]

    def of_divisors(self, step: TraceStep) -> Iterator[tuple[Dim, list[TraceStep]]]:
        """Yield the numbers by which a Reshape divides to work out a -1, each with its way back."""
        for axis, size in self._divisors(step.node, step.axis):
            yield size, self._follow(DimSite(step.tensor, axis))

    def _divisors(self, node: Node, free: int | None) -> Iterator[tuple[int, int]]:
        """Yield each axis and number of a target that decides its -1, if that is on axis `free`."""
        if not _is_reshape(node) or free is None:
            return
        sizes, old = (
            self._at(DimSite(node.inputs[1], 0, True)),
            self._at(DimSite(node.inputs[0], 0)),
        )
        factors = [size for size in old if size != 1]
        for axis, size in enumerate(sizes if -1 in sizes[free : free + 1] else ()):
            same_place = axis if axis < free else axis - len(sizes)
            if size in factors:
                factors.remove(size)  # it cancels
            elif size == 1 and 1 in old[same_place:][:1]:
                continue  # a 1 elsewhere cancels nothing, as in [N, C, 1, 1] to [1, -1]
            elif isinstance(size, int) and size > 0:
                yield axis, size

    def is_settled(self, dim: Dim) -> bool:
        """Return whether requirements have left a formula just one value."""
        return isinstance(self._facts.simplify(dim), int)

    def _follow(self, place: DimSite | None) -> list[TraceStep]:
        steps: list[TraceStep] = []
        while place and len(steps) < self._lineage.reach:
            if (found := self._steps.get(place)) is None:
                found = self._steps[place] = self._step_back(place)
            steps += found[0]
            place = found[1]
        return steps

    def _step_back(self, here: DimSite) -> tuple[list[TraceStep], DimSite | None]:
        """Return the steps at the node that makes `here`, and the place before it."""
        node = self._graph.producers.get(here.tensor)
        if node is None:
            return [], None
        if not (sources := self._lineage.sources(node, here.tensor)):
            role, place = Role.HOLDS, None
        elif here.is_element:
            role, place = self._element_step(node, sources, here)
        else:
            role, place = self._axis_step(node, sources, here)
        found = self._at(here)
        dim = found[here.position] if here.position < len(found) else None
        axis, element = (None, here.position) if here.is_element else (here.position, None)
        takes = bool(place and self._number(place) == self._number(here))
        from_weight = bool(place and takes and self._is_weight(place.tensor))
        applies_weight = from_weight and not self._is_weight(here.tensor)
        details = (axis, dim, self._lineage.transposes(node), element, takes, applies_weight)
        steps = [TraceStep(node, role, here.tensor, *details)]
        if _is_reshape(node) and not here.is_element and not (place and place.is_element):
            steps += self._behind_target(node, here.position)
        return steps, place

    def _behind_target(self, reshape: Node, free: int) -> list[TraceStep]:
        """Return the constants that decide a Reshape's -1, or else what makes its target."""
        target = reshape.inputs[1]
        trails = (
            self._follow(DimSite(target, at, True)) for at, _ in self._divisors(reshape, free)
        )
        ends = [trail[-1] for trail in trails if trail and trail[-1].role is Role.HOLDS]
        tensors = dict.fromkeys(end.tensor for end in ends if end.element is not None) or [target]
        producers = self._graph.producers
        return [
            TraceStep(producers[name], Role.KEEPS, name) for name in tensors if name in producers
        ]

    def _axis_step(
        self, node: Node, sources: list[str], at: DimSite
    ) -> tuple[Role, DimSite | None]:
        dims = self._dims(at.tensor)
        if at.position >= len(dims):
            return Role.MAKES, None
        dim, from_end = dims[at.position], len(dims) - at.position
        if _is_reshape(node):
            return Role.MAKES, self._before_reshape(sources[0], sources[1], at)
        if axes := self._lineage.axes(node):
            links = axes.sources(node.outputs.index(at.tensor), at.position)
            lined_up = [DimSite(node.inputs[link.input], link.axis) for link in links]
        elif transfers := self._lineage.transfers(at.tensor):
            moved = ((step.source, step.axis_in_source(at.position)) for step in transfers)
            lined_up = [DimSite(x, i) for x, i in moved if i is not None and i < len(self._dims(x))]
        elif self._lineage.joins(node) or Trait.ELEMENTWISE in self._traits(node):
            lined_up = self._facing(sources, from_end)
        else:
            lined_up = []
        if not lined_up:
            place, is_taken = self._operand_of(node, at, self._places(node.inputs))
            if not place or place.is_element or not is_taken:
                return Role.MAKES, place
            lined_up = [place]
        if same := [place for place in lined_up if self._number(place) == dim]:
            # The earliest source is the skip connection, which is the shortest way back.
            place = min(same, key=self._distance_from_inputs) if same[1:] else same[0]
            is_weight = place.tensor != sources[0] and self._is_weight(place.tensor)
            is_moved = len(self._dims(place.tensor)) - place.position != from_end
            if is_weight or is_moved or self._lineage.transposes(node):
                return Role.MAKES, place
            return Role.KEEPS if self._lineage.rearranges(node) else Role.PASSES, place
        given = [p for p in self._places(sources) if p.is_element and self._number(p) == dim]
        place, is_taken = self._operand_of(node, at, given)
        return Role.MAKES, place if is_taken else lined_up[0]

    def _before_reshape(self, data: str, target: str, at: DimSite) -> DimSite | None:
        """Return the element of the target that gives a size, or the input's axis for 0 and -1."""
        old, new, sizes = self._dims(data), self._dims(at.tensor), self._elements(target)
        size = sizes[at.position] if len(sizes) == len(new) else -1
        if size == 0 and at.position < len(old) and old[at.position] == new[at.position]:
            return DimSite(data, at.position)
        if size != -1:
            return DimSite(target, at.position, True)
        axes = self._axis_flow.overlapping(at.tensor, at.position, data)
        return next((DimSite(data, axis) for axis in reversed(axes) if old[axis] != 1), None)

    def _element_step(
        self, node: Node, sources: list[str], at: DimSite
    ) -> tuple[Role, DimSite | None]:
        count = len(self._elements(at.tensor))
        if at.position >= count:
            return Role.MAKES, None
        traits, axes = self._traits(node), self._lineage.axes(node)
        if (is_view := Trait.VIEW in traits) or self._lineage.transfers(at.tensor):
            holders = sources[:1] if is_view else sources
            same = (
                DimSite(x, at.position, True) for x in holders if len(self._elements(x)) == count
            )
            place = next((p for p in same if self._number(p) == self._number(at)), None)
            return Role.PASSES if place else Role.MAKES, place
        if axes and axes.joined and len(self._dims(at.tensor)) == 1:
            places = (DimSite(s, i, True) for s in sources for i in range(len(self._elements(s))))
            return Role.MAKES, next(islice(places, at.position, None), None)
        place, is_taken = self._operand_of(node, at, self._places(sources))
        if not is_taken:
            return Role.MAKES, place
        return Role.KEEPS if traits == Trait.COPIES else Role.PASSES, place

    def _operand_of(
        self, node: Node, result: DimSite, places: Sequence[DimSite]
    ) -> tuple[DimSite | None, bool]:
        """Return which of `places` a number is made from, and whether it is taken unchanged."""
        size = self._number(result)
        formula = cache(lambda place: self._probes.formula(node, result, place))
        equal = [place for place in places if self._number(place) == size]
        for place in equal[:MOST_PROBED]:
            if (made := formula(place)) and any(made(n) == n for n in (size + 1, size - 1)):
                return place, True
        others = [place for place in places if self._number(place) != size]
        return next(filter(formula, (*others[:MOST_PROBED], *equal[:MOST_PROBED])), None), False

    def _places(self, tensors: Sequence[str]) -> list[DimSite]:
        """Return the elements and then the axes of `tensors`, each from the last."""
        return [
            DimSite(name, position, is_element)
            for is_element, read in ((True, self._elements), (False, self._dims))
            for name in tensors
            for position in reversed(range(len(read(name))))
        ]

    def _distance_from_inputs(self, place: DimSite) -> tuple[bool, int]:
        node = self._graph.producers.get(place.tensor)
        return self._is_weight(place.tensor), self._position[node] if node else 0

    @cached_property
    def _position(self) -> dict[Node, int]:
        return {node: index for index, node in enumerate(self._graph.by_key.values())}


def _is_reshape(node: Node) -> bool:
    return node.op_type == "Reshape" and len(node.inputs) > 1 and all(node.inputs[:2])
